//! A server, a desk and a client, and Temporal's command to look at them with.

use std::fmt::Display;
use std::fs;
use std::future::pending;
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;
use tierline::agent::Turn;
use tierline::{Agent, Record};
use tierline_temporal::{Client, Queue, Worker};
use tokio::time::{sleep, timeout};

use crate::desk::{Desk, Tenant};
use crate::server::{Server, queue, temporal};

/// Only a test that hangs gets this far.
pub(crate) const PATIENCE: Duration = Duration::from_mins(3);

pub(crate) struct World {
    pub(crate) server: Server,
    pub(crate) queue: Queue,
    pub(crate) desk: Desk,
    pub(crate) agent: Agent<Tenant>,
    pub(crate) client: Client<Tenant>,
    _folder: TempDir,
}

/// The context that a client gives. No tool ever runs with it.
pub(crate) fn caller() -> Tenant {
    Tenant("the client".to_owned())
}

impl World {
    pub(crate) async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let server = Server::start().await.unwrap();
        let queue = queue(&server.address()).await.unwrap();
        let desk = Desk::new(folder.path());
        let agent = desk.agent().await;
        Self {
            client: Client::new(agent.clone(), queue.clone()),
            server,
            queue,
            desk,
            agent,
            _folder: folder,
        }
    }

    /// Runs `test` while one worker works.
    pub(crate) async fn working(&self, test: impl Future<Output = ()>) {
        self.with(self.desk.worker().await, test).await;
    }

    pub(crate) async fn with(&self, worker: Worker<Tenant>, test: impl Future<Output = ()>) {
        tokio::select! {
            ended = worker.run_until(&self.queue, pending::<()>()) => unreachable!("{ended:?}"),
            tested = timeout(PATIENCE, test) => tested.unwrap(),
        }
    }

    pub(crate) fn turn(&self, id: &str, input: &str) -> Turn<Tenant> {
        self.agent.turn(caller(), input).id(id).actor("acme")
    }

    /// Waits until the turn pauses, and gives the first call that it holds.
    pub(crate) async fn held_call(&self, turn: &str) -> String {
        let paused = self.client.wait(turn).await.unwrap();
        paused.record().pending()[0].call().to_owned()
    }

    pub(crate) async fn output(&self, turn: &str) -> String {
        let outcome = self.client.wait(turn).await.unwrap();
        outcome.completed().unwrap().output
    }

    pub(crate) async fn stored(&self, turn: &str) -> Record {
        let store = self.agent.store().unwrap();
        store.load(turn).await.unwrap().unwrap()
    }

    /// Runs `temporal workflow COMMAND`, and gives the JSON that it prints, or else its complaint.
    pub(crate) async fn command(
        &self,
        command: &str,
        workflow: &str,
        input: Option<Value>,
    ) -> Result<Value, String> {
        let mut program = temporal();
        program.arg("workflow").args(command.split(' '));
        program.args(["--workflow-id", workflow, "--output", "json"]);
        program.args(["--address", &self.server.address()]);
        if let Some(input) = input {
            program.args(["--input", &input.to_string()]);
        }
        let output = program.output().await.unwrap();
        serde_json::from_slice(&output.stdout)
            .map_err(|_| String::from_utf8_lossy(&output.stderr).into_owned())
    }

    /// Waits until the turn's workflow closes, and gives its `status` and its `result` or `failure`.
    pub(crate) async fn closed(&self, turn: &str) -> Value {
        let workflow = format!("tierline:{turn}");
        self.end_of(&workflow).await
    }

    pub(crate) async fn end_of(&self, workflow: &str) -> Value {
        let mut end = self.command("result", workflow, None).await.unwrap();
        let failed = &mut end["closeEvent"]["workflowExecutionFailedEventAttributes"];
        end["failure"] = failed["failure"].take();
        end
    }

    pub(crate) fn temporal_has_stored(&self, text: &str) -> bool {
        let mut files = fs::read_dir(self.server.folder.path()).unwrap();
        files.any(|file| {
            let bytes = fs::read(file.unwrap().path()).unwrap_or_default();
            String::from_utf8_lossy(&bytes).contains(text)
        })
    }
}

pub(crate) async fn until(condition: impl Fn() -> bool) {
    let wait = async {
        while !condition() {
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(PATIENCE, wait).await.unwrap();
}

#[track_caller]
pub(crate) fn assert_says(text: impl Display, expected: &str) {
    let text = text.to_string();
    assert!(text.contains(expected), "{expected:?} is not in {text:?}");
}
