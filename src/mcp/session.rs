//! One run of a server's process, or one session at its address.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use rmcp::model::{
    self, CallToolRequestParams, CallToolResult, ClientConfig, PaginatedRequestParams,
};
use rmcp::service::RunningService;
use rmcp::transport::IntoTransport;
use rmcp::{ClientCacheConfig, Peer, RoleClient, ServiceError, ServiceExt as _};
use tokio::process::Command;
use tokio::time::timeout;

use super::fault::Fault;
use super::process::Process;
use super::{MAX_MESSAGE_BYTES, http};
use crate::lock;

/// How long a server that hung up gets to exit, so that the error can give its status.
const EXIT_WAIT: Duration = Duration::from_millis(500);
const MAX_PAGES: usize = 1000;
const STOPPED: &str = "it has stopped";

/// The way to a server.
pub(super) enum Route {
    Stdio(Box<Mutex<Command>>),
    Http(http::Client),
}

impl Route {
    pub(super) fn mask(&self, text: &mut String) {
        if let Self::Http(client) = self {
            client.access.mask(text);
        }
    }

    pub(super) fn mask_error(&self, text: &mut String) {
        if let Self::Http(client) = self {
            client.access.mask_error(text);
        }
    }

    fn masked(&self, fault: impl Into<Fault>) -> Fault {
        let mut fault = fault.into();
        self.mask_error(fault.message_mut());
        fault
    }
}

pub(super) struct Session {
    route: Arc<Route>,
    client: RunningService<RoleClient, ClientConfig>,
    process: Mutex<Option<Process>>,
    /// What the server listed last.
    tools: Mutex<Arc<[model::Tool]>>,
    /// Whether a call has gone wrong since then.
    is_suspect: AtomicBool,
    why_it_ended: OnceLock<String>,
}

impl Session {
    /// Starts or reaches the server and lists its tools, all within `limit`. An error continues a
    /// sentence about the server.
    pub(super) async fn open(route: Arc<Route>, limit: Duration) -> Result<Self, String> {
        let mut process = None;
        let greeted = match &*route {
            Route::Stdio(command) => {
                let started = Process::spawn(&mut lock(command))
                    .map_err(|error| format!("could not start: {error}"))?;
                let pipes = process.insert(started).pipes();
                timeout(limit, Self::greet(&route, pipes)).await
            }
            Route::Http(client) => timeout(limit, Self::greet(&route, client.transport())).await,
        };
        match greeted {
            Ok(Ok(session)) => {
                *lock(&session.process) = process;
                Ok(session)
            }
            Ok(Err(fault)) => {
                if let Some(process) = &mut process
                    && let Ok(Some(status)) = timeout(EXIT_WAIT, process.exited()).await
                    && !status.success()
                {
                    return Err(format!("ended before it listed its tools ({status})"));
                }
                Err(format!("did not list its tools: {fault}"))
            }
            Err(_elapsed) => Err(format!("did not list its tools within {limit:?}")),
        }
    }

    async fn greet<E: std::error::Error + Send + Sync + 'static, A>(
        route: &Arc<Route>,
        transport: impl IntoTransport<RoleClient, E, A>,
    ) -> Result<Self, Fault> {
        let mut introduction = ClientConfig::default();
        introduction.client_info =
            model::Implementation::new("tierline", env!("CARGO_PKG_VERSION"));
        let greeting = introduction.serve(transport);
        let client = greeting.await.map_err(|error| route.masked(error))?;
        // A list from the cache would say nothing of the server as it is now.
        let no_cache = ClientCacheConfig::disabled();
        client.set_response_cache_config(no_cache).await;
        Ok(Self {
            tools: Mutex::new(list_tools(&client, route).await?),
            route: route.clone(),
            client,
            process: Mutex::new(None),
            is_suspect: AtomicBool::new(false),
            why_it_ended: OnceLock::new(),
        })
    }

    pub(super) fn tools(&self) -> Arc<[model::Tool]> {
        lock(&self.tools).clone()
    }

    /// `None` while calls can be sent to it.
    pub(super) fn why_it_ended(&self) -> Option<String> {
        let has_crashed = lock(&self.process)
            .as_ref()
            .is_some_and(Process::has_crashed);
        if has_crashed || self.client.is_transport_closed() {
            self.end(STOPPED);
        }
        self.why_it_ended.get().cloned()
    }

    /// Lists the tools again where a restart could have gone unseen and would matter.
    ///
    /// An HTTP server without sessions gives no sign of a restart, and others answer a stale
    /// session with an error that would leave a write in doubt. A list is safe to lose.
    pub(super) async fn confirm(&self, is_write: bool) -> Result<(), Fault> {
        let is_remote = matches!(*self.route, Route::Http(_));
        if !is_remote || !(is_write || self.is_suspect.load(Ordering::Relaxed)) {
            return Ok(());
        }
        match list_tools(&self.client, &self.route).await {
            Ok(tools) => {
                *lock(&self.tools) = tools;
                self.is_suspect.store(false, Ordering::Relaxed);
                Ok(())
            }
            Err(refused @ Fault::Refused(_)) => Err(refused),
            Err(Fault::Undelivered(why) | Fault::Answered(why) | Fault::InDoubt(why)) => {
                self.end(&why);
                Err(Fault::Undelivered(why))
            }
        }
    }

    pub(super) async fn call(
        &self,
        request: CallToolRequestParams,
    ) -> Result<CallToolResult, Fault> {
        // The peer sends exactly one request. The client's own `call_tool` sends more if the server
        // asks.
        let error = match self.client.peer().call_tool(request).await {
            Ok(result) => return Ok(result),
            Err(error) => error,
        };
        self.is_suspect.store(true, Ordering::Relaxed);
        // Over HTTP, this means only that one answer has ended.
        if let (Route::Stdio(_), ServiceError::TransportClosed) = (&*self.route, &error) {
            self.end(STOPPED);
        }
        let fault = self.route.masked(error);
        if let Fault::Undelivered(why) = &fault {
            self.end(why);
        }
        Err(fault)
    }

    /// Waits until nothing is left of its process, which may hold what the next one needs.
    pub(super) async fn stop_process(&self) {
        let process = lock(&self.process).take();
        if let Some(process) = process {
            process.stop().await;
        }
    }

    fn end(&self, why: &str) {
        self.why_it_ended.get_or_init(|| why.to_owned());
    }
}

async fn list_tools(peer: &Peer<RoleClient>, route: &Route) -> Result<Arc<[model::Tool]>, Fault> {
    let unreadable = |error: serde_json::Error| Fault::InDoubt(error.to_string());
    let mut tools = Vec::new();
    let mut bytes = 0;
    let mut cursor = None;
    for _ in 0..MAX_PAGES {
        let request = PaginatedRequestParams::default().with_cursor(cursor);
        let listing = peer.list_tools(Some(request));
        let page = listing.await.map_err(|error| route.masked(error))?;
        let mut json = serde_json::to_string(&page.tools).map_err(unreadable)?;
        bytes += json.len();
        if bytes > MAX_MESSAGE_BYTES {
            return Err(Fault::too_large());
        }
        // Descriptions and schemas go to models and into records.
        route.mask(&mut json);
        tools.append(&mut serde_json::from_str(&json).map_err(unreadable)?);
        cursor = page.next_cursor;
        if cursor.is_none() {
            return Ok(tools.into());
        }
    }
    let endless = format!("its list has more than {MAX_PAGES} pages");
    Err(Fault::InDoubt(endless))
}
