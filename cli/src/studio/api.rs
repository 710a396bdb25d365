//! The JSON that the page reads. A turn's id can hold anything, so it travels in the query and
//! never the path.

use std::sync::Arc;

use axum::extract::{Query as Params, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use tierline::measure::Report;
use tierline::record::Outline;
use tierline::store::{Filter, Search, Store, Unreadable};
use tierline::{Error, Record};

use super::source::Source;
use super::view;

const TURNS_PER_PAGE: u32 = 50;
/// Most turns hold no decision, so a page of the log looks through more of them.
const TURNS_PER_LOG_PAGE: u32 = 200;
const TURNS_IN_CHARTS: u32 = 500;

type Shared = State<Arc<Source>>;
type Answer = Result<Json<Value>, Problem>;

#[derive(Deserialize)]
struct Page {
    #[serde(default)]
    filter: Filter,
    before: Option<String>,
}

#[derive(Deserialize)]
struct Turn {
    turn: String,
}

#[derive(Deserialize)]
struct Step {
    turn: String,
    step: u64,
}

enum Problem {
    NoStore(String),
    NotFound(String),
    Broken(Error),
}

pub(super) fn routes(source: Source) -> Router {
    Router::new()
        .route(
            "/api/store",
            get(async |State(source): Shared| Json(json!({"name": source.name()}))),
        )
        .route("/api/turns", get(turns))
        .route("/api/turn", get(turn))
        .route("/api/step", get(step))
        .route("/api/tiers", get(tiers))
        .route("/api/decisions", get(decisions))
        .route("/api/approvals", get(approvals))
        .with_state(Arc::new(source))
}

async fn turns(State(source): Shared, Params(page): Params<Page>) -> Answer {
    page.of(&source, TURNS_PER_PAGE, |record| {
        vec![view::summary(record)]
    })
    .await
}

async fn decisions(State(source): Shared, Params(page): Params<Page>) -> Answer {
    page.of(&source, TURNS_PER_LOG_PAGE, view::decisions).await
}

async fn approvals(State(source): Shared, Params(page): Params<Page>) -> Answer {
    Page {
        filter: Filter::Waiting,
        ..page
    }
    .of(&source, TURNS_PER_PAGE, view::approvals)
    .await
}

async fn turn(State(source): Shared, Params(Turn { turn }): Params<Turn>) -> Answer {
    Ok(Json(view::turn(&load(&source, &turn).await?)))
}

async fn step(State(source): Shared, Params(Step { turn, step }): Params<Step>) -> Answer {
    let detail = view::step(&load(&source, &turn).await?, step);
    detail
        .map(Json)
        .ok_or_else(|| Problem::NotFound(format!("The turn has no step {step}.")))
}

async fn tiers(State(source): Shared) -> Answer {
    let search = Search::newest(TURNS_IN_CHARTS);
    let found = store(&source).await?.search(&search).await?;
    Ok(Json(json!({
        "turns": found.turns.len(),
        "report": Report::from_records(found.turns.iter().map(Outline::abridged)),
        "unreadable": messages(&found.unreadable),
    })))
}

fn messages(unreadable: &[Unreadable]) -> Vec<&str> {
    unreadable.iter().map(|turn| &*turn.message).collect()
}

async fn store(source: &Source) -> Result<Arc<dyn Store>, Problem> {
    source
        .store()
        .await?
        .ok_or_else(|| Problem::NoStore(format!("{} does not exist yet.", source.name())))
}

async fn load(source: &Source, turn: &str) -> Result<Record, Problem> {
    let record = store(source).await?.load(turn).await?;
    record.ok_or_else(|| Problem::NotFound(format!("{} has no turn `{turn}`.", source.name())))
}

impl Page {
    /// The rows of up to `turns` turns, and where the next page begins if there is one.
    async fn of(self, source: &Source, turns: u32, rows: fn(&Record) -> Vec<Value>) -> Answer {
        let store = store(source).await?;
        let mut search = Search::newest(turns).only(self.filter);
        search.before = self.before;
        let found = store.search(&search).await?;

        let mut next = None;
        if let Some(last) = &found.next {
            let one_more = Search::newest(1).only(self.filter).before(&**last);
            next = store.search(&one_more).await?.next.map(|_| last);
        }
        let records = found.turns.iter().map(Outline::abridged);
        Ok(Json(json!({
            "rows": records.flat_map(rows).collect::<Value>(),
            "next": next,
            "unreadable": messages(&found.unreadable),
        })))
    }
}

impl<E: Into<Error>> From<E> for Problem {
    fn from(error: E) -> Self {
        Self::Broken(error.into())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let (status, problem, message) = match self {
            Self::NoStore(message) => (StatusCode::NOT_FOUND, "no-store", message),
            Self::NotFound(message) => (StatusCode::NOT_FOUND, "not-found", message),
            Self::Broken(error) => (StatusCode::SERVICE_UNAVAILABLE, "broken", error.to_string()),
        };
        (
            status,
            Json(json!({"problem": problem, "message": message})),
        )
            .into_response()
    }
}
