//! The routes under `/v1/turns`: the file's agent, with its tools, approvals and record.

pub(crate) mod bodies;
mod events;
mod feed;
mod problem;
mod run;
mod visit;

use axum::Json;
use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{IntoResponse as _, Response};
use serde_json::{Value, json};
use tierline::agent::{Fresh, Resumed, Turn};

use self::bodies::{Answer, AnswerBody, NewTurn};
pub(crate) use self::events::events;
pub(crate) use self::feed::Feeds;
pub(crate) use self::problem::{KINDS, Problem};
use self::run::Run;
use self::visit::Ids;
pub(crate) use self::visit::Visit;

pub(crate) async fn start(visit: Visit, body: Body) -> Result<Response, Problem> {
    let caller = &visit.caller;
    caller.spend_request()?;
    let new: NewTurn = bodies::read(body).await?;
    let mut turn = visit.setup.agent.turn((), new.input.into_input()?);
    turn = turn.grants(caller.grants());
    if let Some(after) = new.after {
        visit.find(&after).await?;
        turn = turn.after(after);
    }
    if let Some(id) = new.id {
        turn = turn.id(id);
    }
    if let Some(actor) = new.actor {
        turn = turn.actor(actor);
    }
    if let Some(instructions) = new.instructions {
        turn = turn.instructions(instructions);
    }
    if let Some(client) = caller.id() {
        turn = turn.client(client);
    }
    if let Some(budget) = &caller.budget {
        turn = turn.budget(budget);
    }

    let run = Run::start(visit, turn, Turn::<(), Value, Fresh>::stream);
    if new.wait == Some(false) {
        let accepted = json!({"turn": run.stored().await?});
        return Ok((StatusCode::ACCEPTED, Json(accepted)).into_response());
    }
    Ok(Json(run.result().await?).into_response())
}

pub(crate) async fn show(visit: Visit, Ids(turn): Ids<String>) -> Result<Json<Value>, Problem> {
    Ok(Json(visit.find(&turn).await?.summary()))
}

pub(crate) async fn answer(
    visit: Visit,
    Ids((id, call)): Ids<(String, String)>,
    body: Body,
) -> Result<Json<Value>, Problem> {
    let record = visit.find(&id).await?;
    let body: AnswerBody = bodies::read(body).await?;
    let agent = &visit.setup.agent;
    let mut turn = match body.into_answer(visit.caller.id())? {
        Answer::Decision(_) if !visit.caller.may_decide() => {
            return Err(Problem::new(403, "this key lacks `may_decide`"));
        }
        Answer::Decision(decision) => agent.decide((), id, call, decision),
        Answer::Result(result) => agent.supply((), id, call, result),
    };
    if let Some(grants) = visit.setup.callers.grants_now(&record) {
        turn = turn.still_granted(grants);
    }
    let run = Run::start(visit, turn, Turn::<(), Value, Resumed>::stream);
    run.result().await.map(Json)
}

pub(crate) async fn cancel(visit: Visit, Ids(turn): Ids<String>) -> Result<Json<Value>, Problem> {
    visit.find(&turn).await?;
    // Through the store, even this process would hear of it only when it renews its lease.
    if let Some(feed) = visit.shared.feeds.of(&turn) {
        feed.cancel_turn().await;
    }
    let record = tierline::cancel(&visit.shared.store, &turn).await?;
    Ok(Json(record.summary()))
}
