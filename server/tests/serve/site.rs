//! A running server, its providers, and a client for it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use reqwest::{Client, RequestBuilder, Response};
use serde_json::{Value, json};
use tempfile::TempDir;
use tierline::config::Config;
use tierline::store::{self, Store};
use tierline::testing::{self, Say, Script};
use tierline_server::Server;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

pub(crate) const CHAT: &str = "/v1/chat/completions";
pub(crate) const PATHS: [&str; 3] = [CHAT, "/v1/responses", "/v1/messages"];

/// A test cannot set a variable, so these clients' keys are in some that cargo sets.
pub(crate) const DESK: (&str, &str) = ("desk", "CARGO_PKG_NAME");
pub(crate) const OTHER: (&str, &str) = ("other", "CARGO_PKG_VERSION");
pub(crate) const BOSS: (&str, &str) = ("boss", "CARGO_PKG_RUST_VERSION");

pub(crate) fn client((id, variable): (&str, &str), more: &str) -> String {
    format!("[[client]]\nid = '{id}'\nkey_env = '{variable}'\n{more}\n")
}

pub(crate) fn key((_, variable): (&str, &str)) -> String {
    std::env::var(variable).unwrap()
}

pub(crate) fn says(text: &str) -> Script {
    Script::new([Say::text(text)])
}

/// A body that all three protocols take.
pub(crate) fn question(path: &str, model: &str, stream: bool) -> Value {
    let field = if path.ends_with("responses") {
        "input"
    } else {
        "messages"
    };
    json!({"model": model, "stream": stream, field: [{"role": "user", "content": "Hi"}]})
}

pub(crate) struct Site {
    pub(crate) server: Server,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) address: SocketAddr,
    pub(crate) providers: Arc<Vec<testing::Server>>,
    pub(crate) folder: Arc<TempDir>,
    stop: CancellationToken,
    running: JoinHandle<()>,
    http: Client,
}

impl Site {
    /// The tiers `t0`, `t1` and so on, which speak Messages, followed by `rest` of the file.
    pub(crate) async fn new(scripts: &[&Script], rest: &str) -> Self {
        let mut providers = Vec::new();
        for script in scripts {
            providers.push(script.serve().await.unwrap());
        }
        let folder = Arc::new(TempDir::new().unwrap());
        Self::start(Arc::new(providers), folder, store::memory(), rest).await
    }

    /// Another server on the same providers and store.
    pub(crate) async fn replica(&self, rest: &str) -> Self {
        Self::start(
            self.providers.clone(),
            self.folder.clone(),
            self.store.clone(),
            rest,
        )
        .await
    }

    pub(crate) async fn start(
        providers: Arc<Vec<testing::Server>>,
        folder: Arc<TempDir>,
        store: Arc<dyn Store>,
        rest: &str,
    ) -> Self {
        let server = Server::new(config(&providers, &folder, rest), store.clone())
            .await
            .unwrap();
        let listener = server.listen(([127, 0, 0, 1], 0).into()).await.unwrap();
        let stop = CancellationToken::new();
        Self {
            address: listener.address(),
            running: tokio::spawn(listener.run_until(stop.clone().cancelled_owned())),
            http: Client::builder().no_proxy().build().unwrap(),
            server,
            store,
            providers,
            folder,
            stop,
        }
    }

    pub(crate) async fn reload(&self, rest: &str) -> Result<(), tierline::Error> {
        self.server
            .reload(config(&self.providers, &self.folder, rest))
            .await
    }

    pub(crate) async fn stop(&mut self) {
        self.stop.cancel();
        (&mut self.running).await.unwrap();
    }

    pub(crate) fn get(&self, path: &str) -> RequestBuilder {
        self.http.get(format!("http://{}{path}", self.address))
    }

    pub(crate) fn post(&self, path: &str, body: &Value) -> RequestBuilder {
        self.http
            .post(format!("http://{}{path}", self.address))
            .body(body.to_string())
    }

    pub(crate) fn ask(&self, path: &str, model: &str) -> RequestBuilder {
        self.post(path, &question(path, model, false))
    }
}

fn config(providers: &[testing::Server], folder: &TempDir, rest: &str) -> Config {
    let mut file = "[chain]\nretries = 0\n".to_owned();
    for (at, provider) in providers.iter().enumerate() {
        file += &format!(
            "[[tier]]\nid = 't{at}'\nprovider = 'anthropic'\nmodel = 'claude-haiku-4-5'\nbase_url = '{}'\n",
            provider.url()
        );
    }
    Config::parse(&(file + rest), folder.path().join("tierline.toml")).unwrap()
}

/// Shorter ways to send a request and read its response.
pub(crate) trait Sending: Sized {
    fn by(self, client: (&str, &str)) -> Self;

    async fn response(self) -> Response;

    async fn status(self) -> u16 {
        self.response().await.status().as_u16()
    }

    async fn text(self) -> String {
        self.response().await.text().await.unwrap()
    }

    async fn value(self) -> Value {
        self.text().await.parse().unwrap()
    }
}

impl Sending for RequestBuilder {
    fn by(self, client: (&str, &str)) -> Self {
        self.bearer_auth(key(client))
    }

    async fn response(self) -> Response {
        self.send().await.unwrap()
    }
}

pub(crate) fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// Reads a stream until it has had `words`, and gives all of that.
pub(crate) async fn read_until(response: &mut Response, words: &str) -> String {
    let mut text = String::new();
    while !text.contains(words) {
        text += str::from_utf8(&response.chunk().await.unwrap().unwrap()).unwrap();
    }
    text
}

/// Fails a test that would otherwise hang.
pub(crate) async fn until(holds: impl AsyncFn() -> bool) {
    let wait = async {
        while !holds().await {
            sleep(Duration::from_millis(5)).await;
        }
    };
    timeout(Duration::from_mins(1), wait).await.unwrap();
}

#[track_caller]
pub(crate) fn assert_mentions(text: impl std::fmt::Display, words: &[&str]) {
    let text = text.to_string();
    for word in words {
        assert!(text.contains(word), "{word:?} is not in {text:?}");
    }
}
