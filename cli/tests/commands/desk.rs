//! A folder with a configuration, in which to run the command.

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;
use tierline::testing::{Say, Script, Server};
use tokio::io::AsyncWriteExt as _;
use tokio::process::{Child, Command};

/// A tool that appends its arguments to the file `ran`.
pub(crate) const REFUND: &str = r#"
[[tool]]
id = "refund"
effect = "consequential"
command = ["sh", "-c", "cat >> ran; echo Refunded"]
"#;

/// Shell commands that wait for the file `go`, or for the end of the test.
pub(crate) const UNTIL_GO: &str = "until [ -e go ] || [ ! -e tierline.toml ]; do sleep 0.01; done";

/// The table of a write named `note`, which is this shell script.
pub(crate) fn note_tool(script: &str) -> String {
    format!("[[tool]]\nid = 'note'\neffect = 'write'\ncommand = ['sh', '-c', '{script}']\n")
}

/// A model that calls `note` with its prompt, and then ends the turn.
pub(crate) fn note_taker() -> Script {
    Script::from_fn(|seen| {
        if seen.results.is_empty() {
            Say::call("note", json!({"text": seen.user[0]}))
        } else {
            Say::text("Done.")
        }
    })
}

/// A batch's input.
pub(crate) fn jobs<S: AsRef<str>>(prompts: impl IntoIterator<Item = S>) -> Vec<u8> {
    let mut lines = String::new();
    for (id, prompt) in prompts.into_iter().enumerate() {
        lines += &format!("{}\n", json!({"id": id, "prompt": prompt.as_ref()}));
    }
    lines.into_bytes()
}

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
        let mut config = "[chain]\nretries = 0\n".to_owned();
        let mut servers = Vec::new();
        for (at, script) in scripts.iter().enumerate() {
            let server = script.serve().await.unwrap();
            config += &format!(
                "[[tier]]\nid = 't{at}'\nprovider = 'openai'\nmodel = 'gpt-6-luna'\n\
                 base_url = '{}'\n",
                server.url()
            );
            servers.push(server);
        }
        let desk = Self {
            _servers: servers,
            ..Self::empty()
        };
        desk.write("tierline.toml", config + rest);
        desk
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        self.command_after("", arguments)
    }

    /// The command, started by a shell that has run `setup`, such as a `ulimit`.
    pub(crate) fn command_after(&self, setup: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", &format!("{setup}\nexec \"$0\" \"$@\"")])
            .arg(env!("CARGO_BIN_EXE_tierline"))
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

    pub(crate) fn write(&self, file: &str, content: impl AsRef<[u8]>) {
        fs::write(self.folder.path().join(file), content).unwrap();
    }

    pub(crate) fn read(&self, file: &str) -> String {
        fs::read_to_string(self.folder.path().join(file)).unwrap_or_default()
    }
}

impl Ran {
    pub(crate) async fn of(command: &mut Command, input: &[u8]) -> Self {
        let mut child = command.spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        // A command that refuses to start does not read its input.
        let feed = async move { drop(stdin.write_all(input).await) };
        tokio::join!(feed, Self::to_the_end(child)).1
    }

    pub(crate) async fn to_the_end(child: Child) -> Self {
        let output = soon(child.wait_with_output()).await.unwrap();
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

/// Starts the command, and gives it all of an input that fits in a pipe.
pub(crate) async fn start(command: &mut Command, input: &[u8]) -> Child {
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).await.unwrap();
    child
}

pub(crate) fn send(signal: Signal, child: &Child) {
    let pid = Pid::from_raw(child.id().unwrap().cast_signed());
    kill_process(pid.unwrap(), signal).unwrap();
}

pub(crate) async fn until(holds: impl Fn() -> bool) {
    soon(async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    })
    .await;
}

/// Fails a test that would otherwise hang.
pub(crate) async fn soon<T>(work: impl Future<Output = T>) -> T {
    let limit = Duration::from_mins(1);
    tokio::time::timeout(limit, work).await.unwrap()
}
