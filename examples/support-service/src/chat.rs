//! What a customer can do. A real service takes the tenant and the name from its authentication.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::{delete, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use tierline::store::Subject;

use crate::desk::Desk;
use crate::failure::Failure;
use crate::relay::relay;
use crate::service::Service;

#[derive(Deserialize)]
struct Place {
    tenant: String,
    name: String,
    turn: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Message {
    text: String,
    /// The turn before, unless this one begins a conversation.
    after: Option<String>,
}

#[derive(Deserialize)]
struct Answer {
    call: String,
    text: String,
}

pub(crate) fn routes() -> Router<Service> {
    let routes = Router::new()
        .route("/", delete(erase))
        .route("/turns/{turn}", post(say))
        .route("/turns/{turn}/answer", post(answer))
        .route("/turns/{turn}/cancel", post(cancel));
    Router::new().nest("/{tenant}/customers/{name}", routes)
}

/// The client chooses the turn's id, so a message that is sent twice runs once.
async fn say(
    State(service): State<Service>,
    Path(place): Path<Place>,
    Json(message): Json<Message>,
) -> Result<Response, Failure> {
    let desk = service.desks.open(&place.tenant, &place.name).await?;
    let mut turn = desk
        .begin(&service.agent, message.text)
        .id(place.turn)
        .actor(desk.customer)
        .budget(&desk.tenant.budget);
    if let Some(before) = message.after {
        turn = turn.after_own(before);
    }
    // Buffered, so that the customer sees no text that the guardrail has not passed.
    relay(turn.buffered().stream()).await
}

async fn answer(
    State(service): State<Service>,
    Path(place): Path<Place>,
    Json(Answer { call, text }): Json<Answer>,
) -> Result<Response, Failure> {
    let desk = own_desk(&service, &place).await?;
    let turn = service
        .agent
        .supply(desk.clone(), place.turn, call, Ok(text.into()));
    relay(desk.carry_on(turn).buffered().stream()).await
}

async fn cancel(
    State(service): State<Service>,
    Path(place): Path<Place>,
) -> Result<StatusCode, Failure> {
    own_desk(&service, &place).await?;
    tierline::cancel(&service.store, &place.turn).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Erases all that the customer said, billing's turns included. The shop keeps its orders.
async fn erase(
    State(service): State<Service>,
    Path((tenant, name)): Path<(String, String)>,
) -> Result<Json<Value>, Failure> {
    let desk = service.desks.open(&tenant, &name).await?;
    let erased = tierline::forget(&service.store, &Subject::Actor(desk.customer)).await?;
    Ok(Json(json!({
        "erased": erased.turns,
        "still_held_by": erased.still_held_by,
        "unreadable": erased.unreadable.len(),
    })))
}

/// `supply` and `cancel` act on anyone's turn, so its owner is checked here.
async fn own_desk(service: &Service, place: &Place) -> Result<Desk, Failure> {
    let stored = service.load(&place.turn).await?;
    if stored.tenant != place.tenant || stored.name != place.name {
        return Err(Failure::NotFound);
    }
    service.desks.open(&place.tenant, &place.name).await
}
