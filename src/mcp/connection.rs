//! Calls to a server across its restarts.
//!
//! Only a call restarts a server, and only an [undelivered](Fault::Undelivered) call is sent again.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt as _;
use futures_util::future::{Shared, ready};
use rmcp::model::{self, CallToolRequestParams, CallToolResult};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::warn;

use super::fault::Fault;
use super::pace::Pace;
use super::session::{Route, Session};
use crate::agent::differ_only_in_descriptions;
use crate::{BoxFuture, Effect, ToolError, facts, lock};

/// A session that is open or about to be, or why there is none. Every waiting call shares it.
type Opening = Shared<BoxFuture<'static, Result<Arc<Session>, String>>>;

pub(super) struct Connection {
    pub(super) id: String,
    pub(super) route: Arc<Route>,
    start_limit: Duration,
    latest: Mutex<Opening>,
    pace: Mutex<Pace>,
}

impl Connection {
    pub(super) fn new(id: String, route: Arc<Route>, limit: Duration, first: Session) -> Self {
        Self {
            id,
            route,
            start_limit: limit,
            latest: Mutex::new(ready(Ok(Arc::new(first))).boxed().shared()),
            pace: Mutex::default(),
        }
    }

    /// Calls the tool that was listed as `tool`.
    pub(super) async fn call(
        &self,
        tool: &model::Tool,
        effect: Effect,
        request: CallToolRequestParams,
    ) -> Result<CallToolResult, ToolError> {
        let mut answer = self.try_call(tool, effect, request.clone()).await;
        if let Err(Fault::Undelivered(_)) = answer {
            answer = self.try_call(tool, effect, request).await;
        }
        if let Ok(_) | Err(Fault::Answered(_)) = answer {
            *lock(&self.pace) = Pace::default();
        }
        answer.map_err(|fault| match fault {
            Fault::Undelivered(why) | Fault::Refused(why) => {
                facts::mcp_did_not_act(&self.id, &why).into()
            }
            Fault::Answered(message) => message.into(),
            Fault::InDoubt(why) => ToolError::unknown(facts::mcp_gave_no_result(&self.id, &why)),
        })
    }

    async fn try_call(
        &self,
        tool: &model::Tool,
        effect: Effect,
        request: CallToolRequestParams,
    ) -> Result<CallToolResult, Fault> {
        let session = self.session().await.map_err(Fault::Refused)?;
        session.confirm(effect != Effect::Read).await?;
        if let Some(change) = change_to(tool, &session.tools()) {
            warn!(
                "a call is not sent to the MCP server `{}`: {change}",
                self.id
            );
            return Err(Fault::Refused(change));
        }
        session.call(request).await
    }

    /// The open session, after a restart if it takes one.
    async fn session(&self) -> Result<Arc<Session>, String> {
        let opening = {
            let mut latest = lock(&self.latest);
            match latest.clone().now_or_never() {
                Some(Ok(session)) => match session.why_it_ended() {
                    Some(why) => *latest = self.restart(&why, Some(session))?,
                    None => return Ok(session),
                },
                Some(Err(why)) => *latest = self.restart(&why, None)?,
                None => {}
            }
            latest.clone()
        };
        opening.await
    }

    fn restart(&self, why: &str, ended: Option<Arc<Session>>) -> Result<Opening, String> {
        if !lock(&self.pace).admit(Instant::now()) {
            return Err(format!(
                "{why}, and it fails too often to be tried again yet"
            ));
        }
        let (id, route, limit) = (self.id.clone(), self.route.clone(), self.start_limit);
        match *route {
            Route::Stdio(_) => warn!("restarting the MCP server `{id}`: {why}"),
            Route::Http(_) => warn!("reconnecting to the MCP server `{id}`: {why}"),
        }
        // In a task, it outlasts a call that times out. Dropping the set ends it.
        let mut task = JoinSet::new();
        task.spawn(async move {
            if let Some(ended) = ended {
                ended.stop_process().await;
            }
            let opened = Session::open(route, limit).await;
            opened.inspect_err(|why| warn!("the MCP server `{id}` {why}"))
        });
        let opening = async move {
            match task.join_next().await {
                Some(Ok(Ok(session))) => Ok(Arc::new(session)),
                Some(Ok(Err(why))) => Err(format!("it {why}")),
                Some(Err(_)) | None => Err("its restart was cut off".to_owned()),
            }
        };
        Ok(opening.boxed().shared())
    }
}

/// How the server's present tools differ from the one that a call was checked and approved for.
fn change_to(known: &model::Tool, present: &[model::Tool]) -> Option<String> {
    let name = &known.name;
    match present.iter().find(|tool| tool.name == *name) {
        Some(tool) if has_same_schema(tool, known) => None,
        Some(_) => Some(format!("its tool {name:?} now has another input schema")),
        None => Some(format!("it no longer has the tool {name:?}")),
    }
}

fn has_same_schema(one: &model::Tool, other: &model::Tool) -> bool {
    one.input_schema == other.input_schema
        || differ_only_in_descriptions(&one.schema_as_json_value(), &other.schema_as_json_value())
}
