//! The HTTP side. A real service takes the customer and the supervisor from its own authentication.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::{StreamExt as _, stream};
use serde::Deserialize;
use serde_json::{Value, json};
use sqlx::PgPool;
use tierline::store::{Filter, Query, Store, StoreError};
use tierline::{Advice, Agent, Decision, Error, ErrorKind, Event, Events, Outcome, Record};

use crate::tools::Desk;

#[derive(Clone)]
pub(crate) struct Service {
    pub(crate) agent: Agent<Desk>,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) shop: PgPool,
}

#[derive(Deserialize)]
struct Question {
    customer: String,
    text: String,
}

#[derive(Deserialize)]
#[serde(tag = "decision", rename_all = "kebab-case")]
enum Verdict {
    Approve { supervisor: String },
    Deny { supervisor: String, reason: String },
}

struct Failure(Error);

pub(crate) fn router(service: Service) -> Router {
    Router::new()
        .route("/tickets/{ticket}", post(ask).get(decision_log))
        .route("/tickets/{ticket}/calls/{call}", post(decide))
        .route("/approvals", get(approvals))
        .with_state(service)
}

/// The ticket is the turn's id, so sending it again gives its result, or carries it on after a
/// crash.
async fn ask(
    State(Service { agent, shop, .. }): State<Service>,
    Path(ticket): Path<String>,
    Json(Question { customer, text }): Json<Question>,
) -> Result<Response, Failure> {
    let desk = Desk {
        shop,
        customer: customer.clone(),
    };
    relay(agent.turn(desk, text).id(ticket).actor(customer).stream()).await
}

async fn decide(
    State(service): State<Service>,
    Path((ticket, call)): Path<(String, String)>,
    Json(verdict): Json<Verdict>,
) -> Result<Response, Failure> {
    // The call runs with the authority of the customer who asked, not that of the supervisor.
    let record = service.load(&ticket).await?;
    let customer = record
        .start()
        .and_then(|start| start.actor.as_deref())
        .unwrap_or_default()
        .to_owned();
    let decision = match verdict {
        Verdict::Approve { supervisor } => Decision::approve(supervisor),
        Verdict::Deny { supervisor, reason } => Decision::deny(supervisor, reason),
    };
    relay(
        service
            .agent
            .decide(
                Desk {
                    shop: service.shop,
                    customer,
                },
                ticket,
                call,
                decision,
            )
            .stream(),
    )
    .await
}

async fn approvals(State(service): State<Service>) -> Result<Json<Value>, Failure> {
    let waiting = service
        .store
        .list(&Query::new(Filter::Waiting, 100))
        .await?;
    Ok(Json(
        waiting
            .iter()
            .map(|turn| json!({"ticket": turn.turn(), "calls": turn.pending()}))
            .collect(),
    ))
}

async fn decision_log(
    State(service): State<Service>,
    Path(ticket): Path<String>,
) -> Result<Json<Value>, Failure> {
    Ok(Json(json!(service.load(&ticket).await?.decision_log())))
}

impl Service {
    async fn load(&self, ticket: &str) -> Result<Record, Failure> {
        self.store
            .load(ticket)
            .await?
            .ok_or_else(|| Failure(Error::bad_input("there is no such ticket")))
    }
}

/// Streams a turn. If the client goes away the turn is dropped, and a payment that has started
/// still finishes.
async fn relay(mut events: Events<Outcome>) -> Result<Response, Failure> {
    // A turn that is turned away has no events, and can still get a status of its own.
    let Some(first) = events.next().await else {
        let result = stream::iter([result(&Ok(events.finish().await.map_err(Failure)?))]);
        return Ok(Sse::new(result).into_response());
    };
    let rest = stream::unfold(Some(events), async |events| {
        let mut events = events?;
        Some(match events.next().await {
            Some(event) => (progress(&event), Some(events)),
            None => (Some(result(&events.finish().await)), None),
        })
    });
    let messages = stream::iter([progress(&first)])
        .chain(rest)
        .flat_map(stream::iter);
    Ok(Sse::new(messages)
        .keep_alive(KeepAlive::default())
        .into_response())
}

type Message = Result<sse::Event, axum::Error>;

/// The other events hold the prompt and the providers' messages, which are not for customers.
fn progress(event: &Event) -> Option<Message> {
    let is_public = matches!(
        event,
        Event::Text { .. } | Event::Discard | Event::Held { .. }
    );
    is_public.then(|| sse::Event::default().json_data(event))
}

fn result(ended: &Result<Outcome, Error>) -> Message {
    sse::Event::default().json_data(match ended {
        Ok(Outcome::Completed(done)) => {
            json!({"type": "result", "status": "completed", "text": done.output})
        }
        Ok(Outcome::Paused(_)) => json!({"type": "result", "status": "paused"}),
        Err(error) => json!({"type": "result", "status": "failed", "kind": error.kind()}),
    })
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let Self(error) = self;
        match (error.kind(), error.advice()) {
            (ErrorKind::Conflict, _) => (StatusCode::CONFLICT, error.to_string()).into_response(),
            (_, Advice::FixInput) => (StatusCode::BAD_REQUEST, error.to_string()).into_response(),
            _ => {
                eprintln!("{error}");
                StatusCode::SERVICE_UNAVAILABLE.into_response()
            }
        }
    }
}
