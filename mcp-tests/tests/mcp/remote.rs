//! A scripted MCP server over streamable HTTP. Its one tool, `add`, keeps a note.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use http_body_util::{BodyExt as _, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::support::Port;

pub(crate) type Response = hyper::Response<Full<Bytes>>;

/// What is sent in place of an answer, given that answer. `None` hangs up.
type Mishap = Box<dyn FnOnce(Value) -> Option<Response> + Send>;

pub(crate) struct Remote {
    port: Port,
    state: Arc<Mutex<State>>,
    serving: JoinSet<()>,
}

pub(crate) struct State {
    pub(crate) token: Option<String>,
    /// The one session that it knows, or `None` if it has no sessions.
    pub(crate) session: Option<&'static str>,
    pub(crate) status_of_a_stale_session: u16,
    pub(crate) streams: bool,
    /// The result of `tools/list`.
    pub(crate) listing: Value,
    /// Where `/mcp` leads, and with which status.
    pub(crate) redirect: Option<(u16, String)>,
    /// Whether a GET is given the last answer, and not a 404.
    pub(crate) resumes: bool,
    pub(crate) requests: usize,
    pub(crate) greetings: usize,
    last_answer: Value,
    mishaps: VecDeque<Mishap>,
    notes: Vec<String>,
}

impl Remote {
    pub(crate) fn start() -> Self {
        let state = State {
            token: None,
            session: Some("first"),
            status_of_a_stale_session: 404,
            streams: false,
            listing: json!({"tools": [{"name": "add", "inputSchema": {"type": "object"}}]}),
            redirect: None,
            resumes: false,
            requests: 0,
            greetings: 0,
            last_answer: Value::Null,
            mishaps: VecDeque::new(),
            notes: Vec::new(),
        };
        let mut remote = Self {
            port: Port::new(),
            state: Arc::new(Mutex::new(state)),
            serving: JoinSet::new(),
        };
        remote.listen();
        remote
    }

    pub(crate) fn listen(&mut self) {
        let (listener, state) = (self.port.listen(), self.state.clone());
        self.serving.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let state = state.clone();
                let service = service_fn(move |request| respond(state.clone(), request));
                // No connection outlives `stop`.
                let mut once = http1::Builder::new();
                once.keep_alive(false);
                tokio::spawn(once.serve_connection(TokioIo::new(stream), service));
            }
        });
    }

    pub(crate) async fn stop(&mut self) {
        self.serving.shutdown().await;
    }

    pub(crate) fn url(&self) -> String {
        self.port.url()
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub(crate) fn notes(&self) -> Vec<String> {
        self.state().notes.clone()
    }

    /// The next call keeps its note, and then meets `mishap`.
    pub(crate) fn after_next_call(
        &self,
        mishap: impl FnOnce(Value) -> Option<Response> + Send + 'static,
    ) {
        self.state().mishaps.push_back(Box::new(mishap));
    }
}

pub(crate) fn response(status: u16, media_type: &str, body: impl Into<Bytes>) -> Response {
    let head = hyper::Response::builder()
        .status(status)
        .header("content-type", media_type);
    head.body(Full::new(body.into())).unwrap()
}

pub(crate) fn json_response(status: u16, body: &Value) -> Response {
    response(status, "application/json", body.to_string())
}

pub(crate) fn events(body: impl Into<Bytes>) -> Response {
    response(200, "text/event-stream", body)
}

/// As servers send for a request that they did not parse.
pub(crate) fn error_without_id(status: u16, message: &str) -> Response {
    let error = json!({"code": -32000, "message": message});
    json_response(
        status,
        &json!({"jsonrpc": "2.0", "id": null, "error": error}),
    )
}

async fn respond(state: Arc<Mutex<State>>, request: Request<Incoming>) -> io::Result<Response> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
    let request = Request::from_parts(head, serde_json::from_slice(&body).unwrap_or_default());
    let mut state = state.lock().unwrap();
    state.requests += 1;
    let response = state.turn_away(&request).or_else(|| state.answer(&request));
    response.ok_or_else(|| io::Error::other("hanging up"))
}

impl State {
    fn turn_away(&self, request: &Request<Value>) -> Option<Response> {
        let header = |name| {
            request
                .headers()
                .get(name)
                .map(|value| value.to_str().unwrap())
        };
        if let Some((status, location)) = &self.redirect
            && request.uri().path() == "/mcp"
        {
            let mut redirect = response(*status, "text/plain", "");
            redirect
                .headers_mut()
                .insert("location", location.parse().unwrap());
            return Some(redirect);
        }
        let bearer = self.token.as_ref().map(|token| format!("Bearer {token}"));
        if header("authorization") != bearer.as_deref() {
            let quoted = header("authorization").unwrap_or("no token");
            return Some(response(401, "text/plain", format!("wrong: {quoted}")));
        }
        let is_stale =
            request.body()["method"] != "initialize" && header("mcp-session-id") != self.session;
        is_stale.then(|| error_without_id(self.status_of_a_stale_session, "no such session"))
    }

    fn answer(&mut self, request: &Request<Value>) -> Option<Response> {
        if request.method() == Method::GET {
            return Some(if self.resumes {
                events(format!("id: 2\ndata: {}\n\n", self.last_answer))
            } else {
                response(404, "text/plain", "")
            });
        }
        let message = request.body();
        let method = message["method"].as_str().unwrap_or_default();
        let result = match method {
            "initialize" => {
                self.greetings += 1;
                let info = json!({"name": "notes", "version": "1"});
                json!({"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": info})
            }
            "tools/list" => self.listing.clone(),
            "tools/call" => {
                let note = message["params"]["arguments"]["text"].as_str().unwrap();
                self.notes.push(note.to_owned());
                json!({"content": [{"type": "text", "text": format!("added {note}")}]})
            }
            _ => return Some(response(202, "text/plain", "")),
        };
        let answer = json!({"jsonrpc": "2.0", "id": message["id"], "result": result});
        self.last_answer = answer.clone();
        if let Some(mishap) = self.mishaps.pop_front_if(|_| method == "tools/call") {
            return mishap(answer);
        }
        let mut response = if self.streams {
            events(format!("data: {answer}\n\n"))
        } else {
            json_response(200, &answer)
        };
        if let Some(session) = self.session {
            response
                .headers_mut()
                .insert("mcp-session-id", session.parse().unwrap());
        }
        Some(response)
    }
}
