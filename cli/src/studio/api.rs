//! The JSON that the page reads. A turn's id can hold anything, so it travels in the query and
//! never the path.

use std::sync::Arc;

use axum::extract::{Query as Params, State};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::middleware::from_fn;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};

use super::budgets::Budgets;
use super::decide::{self, Decider};
use super::guard;
use super::problem::Problem;
use super::read::{self, ConversationPage, ListPage, LogPage, Period};
use super::source::Source;
use super::view::{self, Commands};

pub(super) struct App {
    pub(super) source: Source,
    pub(super) commands: Commands,
    pub(super) budgets: Budgets,
    /// `None` without `--decide`.
    pub(super) decider: Option<Decider>,
}

type Shared = State<Arc<App>>;
type Answer = Result<Json<Value>, Problem>;

#[derive(Deserialize)]
struct Turn {
    turn: String,
}

#[derive(Deserialize)]
struct MaybeTurn {
    turn: Option<String>,
}

#[derive(Deserialize)]
struct Step {
    turn: String,
    step: u64,
}

#[derive(Deserialize)]
struct Call {
    turn: String,
    call: String,
}

#[derive(Deserialize)]
struct File {
    turn: String,
    file: String,
}

#[derive(Deserialize)]
struct Tiers {
    #[serde(default)]
    period: Period,
}

pub(super) fn routes(app: App) -> Router {
    let from_own_page = from_fn(guard::refuse_other_pages);
    Router::new()
        .route("/api/store", get(store))
        .route("/api/turns", get(turns))
        .route("/api/turn", get(turn))
        .route("/api/step", get(step))
        .route("/api/call", get(call))
        .route("/api/file", get(file))
        .route("/api/conversation", get(conversation))
        .route("/api/tiers", get(tiers))
        .route("/api/decisions", get(decisions))
        .route("/api/approvals", get(approvals))
        .route("/api/budgets", get(budgets))
        .route("/api/decide", post(decide).route_layer(from_own_page))
        .with_state(Arc::new(app))
}

async fn store(State(app): Shared) -> Json<Value> {
    let decider = app.decider.as_ref();
    let decider = decider.map(|it| json!({"agent": it.agent.id(), "actor": it.actor}));
    Json(json!({"name": app.source.name(), "decider": decider}))
}

async fn turns(State(app): Shared, Params(page): Params<ListPage>) -> Answer {
    let store = app.source.store().await?;
    Ok(Json(page.turns(&*store).await?))
}

async fn decisions(State(app): Shared, Params(page): Params<LogPage>) -> Answer {
    let store = app.source.store().await?;
    Ok(Json(page.read(&*store).await?))
}

async fn approvals(
    State(app): Shared,
    Params(MaybeTurn { turn }): Params<MaybeTurn>,
    Params(page): Params<ListPage>,
) -> Answer {
    let store = app.source.store().await?;
    let Some(turn) = turn else {
        return Ok(Json(page.approvals(&*store, &app.commands).await?));
    };
    let record = read::deciding_turn(&*store, app.source.load(&turn).await?).await?;
    let standing = read::standing(&*store, &record).await?;
    let rows = view::Calls::of(&record, standing).approvals(&app.commands);
    Ok(Json(json!({"rows": rows, "next": null, "unreadable": []})))
}

async fn turn(State(app): Shared, Params(Turn { turn }): Params<Turn>) -> Answer {
    let store = app.source.store().await?;
    let record = app.source.load(&turn).await?;
    let standing = read::standing(&*store, &record).await?;
    let mut view = view::turn(&record, standing, &app.commands);
    view["followers"] = json!(read::followers(&*store, &turn).await?);
    Ok(Json(view))
}

async fn step(State(app): Shared, Params(Step { turn, step }): Params<Step>) -> Answer {
    let store = app.source.store().await?;
    let record = app.source.load(&turn).await?;
    let detail = view::step(&record, read::standing(&*store, &record).await?, step);
    let absent = || Problem::NotFound(format!("The turn has no step {step}."));
    detail.map(Json).ok_or_else(absent)
}

async fn call(State(app): Shared, Params(Call { turn, call }): Params<Call>) -> Answer {
    let store = app.source.store().await?;
    let record = app.source.load(&turn).await?;
    let absent = || Problem::NotFound(format!("The turn has no call `{call}`."));
    let record = read::turn_of_call(&*store, record, &call).await?;
    let record = record.ok_or_else(absent)?;
    let standing = read::standing(&*store, &record).await?;
    let detail = view::Calls::of(&record, standing).detail(&call);
    detail.map(Json).ok_or_else(absent)
}

async fn file(
    State(app): Shared,
    Params(File { turn, file }): Params<File>,
) -> Result<impl IntoResponse, Problem> {
    let download = view::download(&app.source.load(&turn).await?, &file);
    let absent = || Problem::NotFound("The turn has no such file.".to_owned());
    let download = download.ok_or_else(absent)?;
    let headers = [
        (CONTENT_TYPE, download.media_type),
        (CONTENT_DISPOSITION, download.disposition),
    ];
    Ok((headers, download.bytes))
}

async fn conversation(State(app): Shared, Params(page): Params<ConversationPage>) -> Answer {
    let store = app.source.store().await?;
    let absent = || Problem::NotFound(format!("{} has no such conversation.", app.source.name()));
    page.read(&*store).await?.map(Json).ok_or_else(absent)
}

async fn tiers(State(app): Shared, Params(Tiers { period }): Params<Tiers>) -> Answer {
    let store = app.source.store().await?;
    Ok(Json(period.read(&*store).await?))
}

async fn budgets(State(app): Shared) -> Answer {
    let store = app.source.store().await?;
    Ok(Json(app.budgets.view(&app.source.places, &store).await?))
}

async fn decide(State(app): Shared, Json(answer): Json<decide::Answer>) -> Answer {
    let only_reads = Problem::Forbidden("This Studio only reads. Start it with `--decide`.");
    app.decider
        .as_ref()
        .ok_or(only_reads)?
        .answer(answer)
        .await?;
    Ok(Json(json!({})))
}
