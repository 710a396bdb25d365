//! What the tests share.

use std::cell::RefCell;
use std::fmt::{Debug, Write as _};
use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr};
use std::process::Command;
use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;
use tierline::config::Config;
use tierline::mcp::Server;
use tierline::providers::{Capability, ModelSpec};
use tierline::record::CallOutcome;
use tierline::testing::{Say, Script};
use tierline::{Agent, Chain, Error, Record, Tool};
use tokio::net::{TcpListener, TcpSocket};
use tracing::field::Field;
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt as _};
use tracing_subscriber::util::SubscriberInitExt as _;

pub(crate) const SERVER: &str = env!("CARGO_BIN_EXE_notes-mcp-server");
pub(crate) const AMPLE: Duration = Duration::from_mins(1);

/// The folder that a server runs in.
pub(crate) struct Folder(TempDir);

impl Folder {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&self.0);
        command
    }

    pub(crate) async fn server(&self) -> Server {
        Server::start("notes", self.command(SERVER, &[]), AMPLE)
            .await
            .unwrap()
    }

    /// A file whose `[[mcp]]` table starts the server, and ends with `keys`.
    pub(crate) fn config(&self, keys: &str) -> Result<Config, Error> {
        self.config_of(&format!("command = ['{SERVER}']\n{keys}"))
    }

    /// A file whose `[[mcp]]` table is on line 11 and has an id and `keys`. `HOME` stands in for a
    /// tier's key.
    pub(crate) fn config_of(&self, keys: &str) -> Result<Config, Error> {
        let text = format!(
            "[[tier]]\nid = 'unused'\nprovider = 'openai-chat'\nmodel = 'none'\n\
            api_key_env = 'HOME'\nbase_url = 'http://127.0.0.1:1/v1'\n\
            supports_tools = true\ncan_force_tool = true\n\
            window_tokens = 9000\nmax_output_tokens = 100\n\
            [[mcp]]\nid = 'notes'\n{keys}"
        );
        Config::parse(&text, self.0.path().join("tierline.toml"))
    }

    pub(crate) fn notes(&self) -> String {
        self.read("notes.txt")
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap_or_default()
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    pub(crate) fn starts(&self) -> usize {
        self.read("pids").lines().count()
    }

    /// Kills the process that was started last.
    pub(crate) fn kill_server(&self) {
        let pids = self.read("pids");
        let kill = format!("kill -KILL {}", pids.lines().last().unwrap());
        assert!(
            self.command("sh", &["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
        self.assert_server_ends();
    }

    pub(crate) fn server_is_alive(&self) -> bool {
        File::open(self.0.path().join("alive")).is_ok_and(|file| file.try_lock().is_err())
    }

    /// Blocks the runtime, as a process that is exiting does: no task gets to clean up.
    pub(crate) fn assert_server_ends(&self) {
        let has_ended = |_| {
            std::thread::sleep(Duration::from_millis(10));
            !self.server_is_alive()
        };
        assert!((0..3000).any(has_ended), "the server is still running");
    }
}

pub(crate) fn agent(tools: Vec<Tool>, replies: impl IntoIterator<Item = Say>) -> Agent {
    let script = Script::new(replies.into_iter().chain([Say::text("Done.")]));
    let spec = ModelSpec::new("model", 100_000, 1000)
        .with_capability(Capability::ForcedTools)
        .with_images(true)
        .with_pdfs(true);
    Agent::builder("notary", Chain::new("test", script.dynamic(spec)))
        .dynamic_tools(tools)
        .build()
        .unwrap()
}

pub(crate) async fn run(tools: Vec<Tool>, replies: impl IntoIterator<Item = Say>) -> Record {
    agent(tools, replies)
        .turn((), "Go")
        .actor("clerk")
        .await
        .unwrap()
        .record()
        .clone()
}

/// Calls `tool` with `text` in a turn of its own, and gives what became of the call.
pub(crate) async fn call(tool: &Tool, text: &str) -> (CallOutcome, String) {
    let say = Say::call(tool.info().spec.name(), json!({"text": text}));
    let action = run(vec![tool.clone()], [say]).await.actions().remove(0);
    (action.outcome(), action.result().unwrap().to_owned())
}

#[track_caller]
pub(crate) fn assert_ends_as(call: (CallOutcome, String), expected: CallOutcome, words: &str) {
    let (outcome, result) = call;
    assert!(
        outcome == expected && result.contains(words),
        "{outcome:?}: {result}"
    );
}

/// A loopback port that stays the test's own while no server listens on it.
pub(crate) struct Port(TcpSocket);

impl Port {
    pub(crate) fn new() -> Self {
        Self(bind(0))
    }

    pub(crate) fn number(&self) -> u16 {
        self.0.local_addr().unwrap().port()
    }

    pub(crate) fn url(&self) -> String {
        format!("http://127.0.0.1:{}/mcp", self.number())
    }

    pub(crate) fn listen(&self) -> TcpListener {
        bind(self.number()).listen(128).unwrap()
    }
}

fn bind(port: u16) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket
        .bind(SocketAddr::from((Ipv4Addr::LOCALHOST, port)))
        .unwrap();
    socket
}

thread_local! {
    static LOGGED: RefCell<String> = const { RefCell::new(String::new()) };
}

/// What tierline and its dependencies log on this test's thread.
pub(crate) struct Log;

impl Log {
    pub(crate) fn start() -> Self {
        let layer = Self.with_filter(LevelFilter::DEBUG);
        let _ = tracing_subscriber::registry().with(layer).try_init();
        LOGGED.take();
        Self
    }

    pub(crate) fn text(&self) -> String {
        LOGGED.with_borrow(String::clone)
    }

    /// tierline's own warnings.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let text = self.text();
        let warnings = text
            .lines()
            .filter_map(|line| line.strip_prefix("WARN tierline "));
        warnings.map(str::to_owned).collect()
    }
}

impl<S: Subscriber> Layer<S> for Log {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let source = event.metadata().target().split("::").next().unwrap();
        let mut line = format!("{} {source}", event.metadata().level());
        event.record(&mut |_: &Field, value: &dyn Debug| write!(line, " {value:?}").unwrap());
        LOGGED.with_borrow_mut(|logged| writeln!(logged, "{line}").unwrap());
    }
}
