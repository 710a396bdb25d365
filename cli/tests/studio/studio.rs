//! A running Studio, in a folder of its own that has no configuration file.

use std::io::{BufRead as _, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use reqwest::{Client, Method, RequestBuilder, Url};
use serde_json::Value;
use tempfile::TempDir;
use tierline::store::{self, Store};

pub(crate) struct Studio {
    process: Child,
    pub(crate) url: Url,
    folder: TempDir,
}

pub(crate) fn tierline(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tierline"));
    command.current_dir(folder).env_remove("TIERLINE_STORE");
    command
}

impl Studio {
    pub(crate) fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let mut command = tierline(folder.path());
        command
            .args(["studio", "--port", "0"])
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut process = command.spawn().unwrap();
        let address = BufReader::new(process.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap();
        Self {
            process,
            url: address.parse().unwrap(),
            folder,
        }
    }

    pub(crate) fn store_folder(&self) -> PathBuf {
        self.folder.path().join(".tierline")
    }

    pub(crate) async fn create_store(&self) -> Arc<dyn Store> {
        store::sqlite(self.store_folder().join("record.db"))
            .await
            .unwrap()
    }

    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        Client::builder()
            .no_proxy()
            .build()
            .unwrap()
            .request(method, self.url.join(path).unwrap())
    }

    pub(crate) async fn api(&self, name: &str, params: &[(&str, &str)]) -> Value {
        let response = self
            .request(Method::GET, &format!("api/{name}?{}", self.encode(params)))
            .send()
            .await;
        serde_json::from_slice(&response.unwrap().bytes().await.unwrap()).unwrap()
    }

    /// The address of a view, for a browser.
    pub(crate) fn page(&self, view: &str, params: &[(&str, &str)]) -> String {
        format!("{}#{view}?{}", self.url, self.encode(params))
    }

    fn encode(&self, params: &[(&str, &str)]) -> String {
        Url::parse_with_params(self.url.as_str(), params)
            .unwrap()
            .query()
            .unwrap_or_default()
            .to_owned()
    }
}

impl Drop for Studio {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// One field of each element of an array.
pub(crate) fn column(rows: &Value, field: &str) -> Value {
    rows.as_array()
        .unwrap()
        .iter()
        .map(|row| row[field].clone())
        .collect()
}
