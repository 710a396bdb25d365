//! A folder with a configuration, in which to run the command.

use std::fs;
use std::process::Stdio;

use serde_json::Value;
use tempfile::TempDir;
use tierline::testing::{Script, Server};
use tokio::io::AsyncWriteExt as _;
use tokio::process::Command;

/// A tool that appends its arguments to the file `ran`.
pub(crate) const REFUND: &str = r#"
[[tool]]
id = "refund"
effect = "consequential"
command = ["sh", "-c", "cat >> ran; echo Refunded"]
"#;

pub(crate) struct Desk {
    pub(crate) folder: TempDir,
    _servers: Vec<Server>,
}

pub(crate) struct Ran {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Desk {
    pub(crate) fn empty() -> Self {
        Self {
            folder: TempDir::new().unwrap(),
            _servers: Vec::new(),
        }
    }

    /// The tiers `t0`, `t1` and so on, followed by `rest` of the file.
    pub(crate) async fn new(scripts: &[&Script], rest: &str) -> Self {
        let (mut config, mut servers) = ("[chain]\nretries = 0\n".to_owned(), Vec::new());
        for (at, script) in scripts.iter().enumerate() {
            let server = script.serve().await.unwrap();
            config += &format!(
                "[[tier]]\nid = 't{at}'\nprovider = 'openai'\nmodel = 'gpt-6-luna'\nbase_url = '{}'\n",
                server.url()
            );
            servers.push(server);
        }
        let desk = Self {
            _servers: servers,
            ..Self::empty()
        };
        fs::write(desk.folder.path().join("tierline.toml"), config + rest).unwrap();
        desk
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tierline"));
        command
            .args(arguments)
            .current_dir(&self.folder)
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .kill_on_drop(true);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub(crate) async fn run(&self, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.command(arguments), b"").await
    }

    pub(crate) fn read(&self, file: &str) -> String {
        fs::read_to_string(self.folder.path().join(file)).unwrap_or_default()
    }
}

impl Ran {
    pub(crate) async fn of(command: &mut Command, input: &[u8]) -> Self {
        let mut child = command.spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let feed = async move { stdin.write_all(input).await.unwrap() };
        let output = tokio::join!(feed, child.wait_with_output()).1.unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self {
            code: output.status.code().unwrap(),
            stdout,
            stderr,
        }
    }

    pub(crate) fn json(&self) -> Value {
        self.stdout.parse().unwrap()
    }

    pub(crate) fn lines(&self) -> Vec<Value> {
        self.stdout
            .lines()
            .map(|line| line.parse().unwrap())
            .collect()
    }
}

pub(crate) async fn until(holds: impl Fn() -> bool) {
    let poll = async {
        while !holds() {
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(std::time::Duration::from_mins(1), poll)
        .await
        .unwrap();
}
