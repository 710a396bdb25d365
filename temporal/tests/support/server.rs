//! A throw-away Temporal server: the `temporal` on the PATH, on loopback, with no outside contact.

use std::error::Error;
use std::net::TcpListener;
use std::process::Stdio;
use std::time::Duration;

use tempfile::TempDir;
use tierline_temporal::Queue;
use tokio::process::{Child, Command};

type Failure = Box<dyn Error + Send + Sync>;

pub(crate) struct Server {
    process: Child,
    port: u16,
    /// Its database is here, and outlasts a restart.
    pub(crate) folder: TempDir,
}

impl Server {
    pub(crate) async fn start() -> Result<Self, Failure> {
        let folder = tempfile::tempdir()?;
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let mut server = Self {
            process: spawn(port, &folder)?,
            port,
            folder,
        };
        server.wait_until_ready().await?;
        Ok(server)
    }

    pub(crate) fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// Sends the server SIGKILL, and starts it again after `outage`.
    #[allow(dead_code, reason = "the example does not restart its server")]
    pub(crate) async fn restart(&mut self, outage: Duration) -> Result<(), Failure> {
        self.process.kill().await?;
        tokio::time::sleep(outage).await;
        self.process = spawn(self.port, &self.folder)?;
        self.wait_until_ready().await
    }

    async fn wait_until_ready(&mut self) -> Result<(), Failure> {
        for _ in 0..600 {
            if let Some(status) = self.process.try_wait()? {
                return Err(format!("the Temporal server ended with {status}").into());
            }
            let mut describe = temporal();
            describe.args([
                "operator",
                "namespace",
                "describe",
                "--namespace",
                "default",
            ]);
            describe.args(["--address", &self.address()]);
            if describe.output().await?.status.success() {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        Err("the Temporal server did not start".into())
    }
}

/// The queue `turns` of the server at `address`.
pub(crate) async fn queue(address: &str) -> Result<Queue, tierline_temporal::Error> {
    Queue::connect(&format!("http://{address}"), "default", "turns").await
}

/// Temporal's command, without the user's own settings, which may name a real server and its key.
pub(crate) fn temporal() -> Command {
    let mut command = Command::new("temporal");
    command
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .env("TEMPORAL_VERSION_CHECK_DISABLED", "1")
        .args(["--disable-config-file", "--disable-config-env"])
        .kill_on_drop(true);
    command
}

fn spawn(port: u16, folder: &TempDir) -> Result<Child, Failure> {
    let server = temporal()
        .args(["server", "start-dev", "--headless", "--ip", "127.0.0.1"])
        .args([
            "--dynamic-config-value",
            "frontend.enableServerVersionCheck=false",
        ])
        .args(["--port", &port.to_string(), "--db-filename"])
        .arg(folder.path().join("temporal.db"))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
    server.map_err(|error| format!("`temporal` must be on the PATH: {error}").into())
}
