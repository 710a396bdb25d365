//! A running Studio.

use std::io::{BufRead as _, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use reqwest::{Client, Method, RequestBuilder, Url};
use serde_json::Value;
use tempfile::TempDir;
use tierline::store::{self, Store};

pub(crate) struct Studio {
    pub(crate) process: Child,
    pub(crate) url: Url,
    folder: Arc<TempDir>,
}

pub(crate) fn tierline(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tierline"));
    command.current_dir(folder).env_remove("TIERLINE_STORE");
    command
}

impl Studio {
    /// In a folder of its own, which has no configuration file.
    pub(crate) fn start() -> Self {
        Self::start_in(Arc::new(TempDir::new().unwrap()), &["--port", "0"])
    }

    pub(crate) fn start_in(folder: Arc<TempDir>, flags: &[&str]) -> Self {
        let mut command = tierline(folder.path());
        command.arg("studio").args(flags);
        command.stdout(Stdio::piped()).stderr(Stdio::null());
        let mut process = command.spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        Self {
            url: lines.next().unwrap().unwrap().parse().unwrap(),
            process,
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
