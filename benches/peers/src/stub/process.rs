//! Starts the stub's process and talks to it.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use reqwest::Method;

use super::Route;

/// A running stub, which stops when this is dropped.
#[derive(Debug)]
pub struct Stub {
    child: Child,
    address: SocketAddr,
    http: reqwest::Client,
}

impl Stub {
    /// Runs `program`, this package's binary, as the stub and waits until it listens.
    pub fn spawn(program: &Path) -> Result<Self> {
        let http = reqwest::Client::builder().no_proxy().build()?;
        let mut child = Command::new(program)
            .arg("stub")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let mut line = String::new();
        BufReader::new(child.stdout.take().context("the stub has no output")?)
            .read_line(&mut line)?;
        let address = line
            .trim_end()
            .parse()
            .context("the stub did not print its address")?;
        Ok(Self {
            child,
            address,
            http,
        })
    }

    /// The URL to which a client appends `/chat/completions`.
    pub fn base_url(&self, route: Route) -> String {
        format!("http://{}{route}", self.address)
    }

    /// How many connections the stub has accepted, apart from this handle's own.
    pub async fn connections(&self) -> Result<usize> {
        self.control(Method::GET, "connections").await
    }

    /// How many streams the stub is holding open.
    pub async fn held(&self) -> Result<usize> {
        self.control(Method::GET, "held").await
    }

    /// Lets the streams that are held now finish, and returns how many they were.
    pub async fn release(&self) -> Result<usize> {
        self.control(Method::POST, "release").await
    }

    async fn control(&self, method: Method, path: &str) -> Result<usize> {
        let response = self
            .http
            .request(method, format!("http://{}/{path}", self.address))
            .send()
            .await?;
        Ok(response.error_for_status()?.text().await?.parse()?)
    }
}

impl Drop for Stub {
    fn drop(&mut self) {
        // Waiting closes the stub's standard input, which is its signal to exit.
        let _ = self.child.wait();
    }
}
