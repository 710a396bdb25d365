//! A support desk: a folder with a configuration file, whose tiers are simulated providers.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use serde_json::{Value, json};
use tempfile::TempDir;
use tierline::store::{self, Store};
use tierline::testing::{Say, Script, Server};

use crate::studio::{Studio, tierline};

/// The slow tools run for as long as the file `busy` exists.
const TOOLS: &str = r#"
[[tool]]
id = "look_up"
description = "Look an order up."
effect = "read"
input = { type = "object" }
command = ["cat"]

[[tool]]
id = "refund"
description = "Refund an order."
effect = "consequential"
input = { type = "object", required = ["order"], properties = { order = { type = "string" } } }
command = ["sh", "-c", "cat >> refunds; echo Refunded."]

[[tool]]
id = "hold_seat"
description = "Hold a seat, if someone agrees at once."
effect = "consequential"
approval_expires_after = "3s"
input = { type = "object" }
command = ["true"]

[[tool]]
id = "ask"
description = "Ask the customer."
effect = "read"
supplied = true
input = { type = "object" }

[[tool]]
id = "slow_read"
description = "Read slowly."
effect = "read"
timeout = "10m"
input = { type = "object" }
command = ["sh", "-c", "while [ -e busy ]; do sleep 0.2; done"]

[[tool]]
id = "slow_write"
description = "Write slowly."
effect = "write"
timeout = "10m"
input = { type = "object" }
command = ["sh", "-c", "while [ -e busy ]; do sleep 0.2; done"]
"#;

pub(super) struct Desk {
    folder: Arc<TempDir>,
    servers: Vec<Server>,
}

/// A turn in a process of its own, which crashes when this is dropped.
pub(super) struct Owner(Child);

/// A model that makes the call in a message such as `Call refund {"order": "A-1"}`, and otherwise
/// says the message back.
pub(super) fn obliging() -> Script {
    Script::from_fn(|seen| {
        assert_eq!(seen.body["stream"], true);
        let last = seen.body["messages"].as_array().unwrap().last().unwrap();
        if last["role"] == "tool" {
            return Say::text(format!("The tool said: {}", seen.results.last().unwrap()));
        }
        let message = seen.user.last().unwrap();
        match message
            .strip_prefix("Call ")
            .and_then(|call| call.split_once(' '))
        {
            Some((tool, arguments)) => Say::call(tool, arguments),
            None => Say::text(message),
        }
    })
}

impl Desk {
    pub(super) async fn new() -> Self {
        Self::with("", &[("primary", &obliging())]).await
    }

    /// `settings` are further tables of the file.
    pub(super) async fn with(settings: &str, tiers: &[(&str, &Script)]) -> Self {
        let mut desk = Self {
            folder: Arc::new(TempDir::new().unwrap()),
            servers: Vec::new(),
        };
        let mut file = format!("{settings}\n{TOOLS}");
        for (id, script) in tiers {
            let url = desk.servers.push_mut(script.serve().await.unwrap()).url();
            file += &format!(
                "[[tier]]\nid = '{id}'\nprovider = 'openai-chat'\nmodel = 'm'\nbase_url = '{url}'\n\
                supports_tools = true\ncan_force_tool = true\nsupports_images = true\n\
                window_tokens = 100000\nmax_output_tokens = 100\n\
                price = {{ input = 1000, output = 2000 }}\n"
            );
        }
        fs::write(desk.path("tierline.toml"), file).unwrap();
        fs::write(desk.path("busy"), "").unwrap();
        desk
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(super) fn edit_file(&self, from: &str, to: &str) {
        let file = fs::read_to_string(self.path("tierline.toml")).unwrap();
        assert!(file.contains(from));
        fs::write(self.path("tierline.toml"), file.replace(from, to)).unwrap();
    }

    pub(super) async fn store(&self) -> Arc<dyn Store> {
        store::sqlite(self.path(".tierline/record.db"))
            .await
            .unwrap()
    }

    pub(super) fn studio(&self, flags: &[&str]) -> Studio {
        self.studio_on(0, flags)
    }

    pub(super) fn studio_on(&self, port: u16, flags: &[&str]) -> Studio {
        let port = port.to_string();
        Studio::start_in(self.folder.clone(), &[&["--port", &port], flags].concat())
    }

    pub(super) fn command(&self, words: &[&str]) -> Command {
        let mut command = tierline(self.folder.path());
        command.args(words);
        command
    }

    /// What a command prints with `--json`.
    pub(super) fn json(&self, words: &[&str]) -> Value {
        let output = self.command(words).arg("--json").output().unwrap();
        assert_ne!(output.status.code(), Some(2), "{output:?}");
        serde_json::from_slice(&output.stdout).unwrap()
    }

    pub(super) fn run(&self, id: &str, input: &str) -> Value {
        self.json(&["run", input, "--id", id])
    }

    /// Runs a turn that pauses to refund an order of the same id, and gives the call's id.
    pub(super) fn ask_for_refund(&self, id: &str) -> String {
        let paused = self.run(id, &format!("Call refund {}", json!({"order": id})));
        paused["actions"][0]["call"].as_str().unwrap().to_owned()
    }

    pub(super) fn start(&self, id: &str, input: &str) -> Owner {
        let mut command = self.command(&["run", input, "--id", id]);
        command.stdout(Stdio::null()).stderr(Stdio::null());
        Owner(command.spawn().unwrap())
    }

    /// Runs the turns one after another.
    pub(super) fn batch(&self, turns: usize, input: impl Fn(usize) -> String) {
        let line = |number| json!({"id": number, "prompt": input(number)});
        let lines: String = (0..turns).map(|at| format!("{}\n", line(at))).collect();
        fs::write(self.path("batch"), lines).unwrap();
        let mut command = self.command(&["batch", "--concurrency", "1"]);
        command.stdin(fs::File::open(self.path("batch")).unwrap());
        let output = command.output().unwrap();
        let results = String::from_utf8_lossy(&output.stdout).lines().count();
        assert_eq!(results, turns, "{output:?}");
    }

    /// The arguments of each refund that was paid.
    pub(super) fn refunds(&self) -> Value {
        let paid = fs::read_to_string(self.path("refunds")).unwrap_or_default();
        let values = serde_json::Deserializer::from_str(&paid).into_iter::<Value>();
        values.map(Result::unwrap).collect()
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
