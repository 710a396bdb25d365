//! Which path does what.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, Method, Uri};
use axum::response::{IntoResponse as _, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use tierline::relay::{Api, RelayError};

use crate::headers::{api_of, refuse};
use crate::server::Shared;
use crate::turns::{Problem, Visit};
use crate::{models, openapi, turns};

pub(crate) fn router(shared: Arc<Shared>) -> Router {
    let relay = |api| post(move |State(shared), request| models::relay(api, shared, request));
    Router::new()
        .route("/v1/chat/completions", relay(Api::Chat))
        .route("/v1/responses", relay(Api::Responses))
        .route("/v1/messages", relay(Api::Messages))
        .route("/v1/messages/count_tokens", post(models::count_tokens))
        .route("/v1/models", get(models::list))
        .route("/v1/models/{*model}", get(models::show))
        .route("/v1/turns", post(turns::start))
        .route("/v1/turns/{turn}", get(turns::show))
        .route("/v1/turns/{turn}/events", get(turns::events))
        .route("/v1/turns/{turn}/calls/{call}", post(turns::answer))
        .route("/v1/turns/{turn}/cancel", post(turns::cancel))
        .route("/healthz", get("ok\n"))
        .route("/metrics", get(metrics))
        .route(
            "/openapi.json",
            get(async |_: Visit| Json(openapi::document())),
        )
        .method_not_allowed_fallback(async |shared, method, uri, headers| {
            unknown(405, &shared, &method, &uri, &headers)
        })
        .fallback(async |shared, method, uri, headers| {
            unknown(404, &shared, &method, &uri, &headers)
        })
        .with_state(shared)
}

async fn metrics(visit: Visit) -> Response {
    let text = visit.shared.metrics.encode(visit.setup.config.chain());
    (
        [(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")],
        text,
    )
        .into_response()
}

/// The usual cause is a base URL with one `/v1` too many or too few.
fn unknown(
    status: u16,
    State(shared): &State<Arc<Shared>>,
    method: &Method,
    uri: &Uri,
    headers: &HeaderMap,
) -> Response {
    let unidentified = shared.setup().callers.identify(headers).err();
    let refusal = |advice: &str| {
        let why = format!("{method} {:.200} is not served. {advice}", uri.path());
        unidentified.unwrap_or(RelayError::new(status, why))
    };
    if uri.path().starts_with("/v1/turns") {
        return Problem::from(refusal("/openapi.json has the turn routes")).into_response();
    }
    let advice = "Model requests go to POST /v1/chat/completions, /v1/responses or /v1/messages";
    refuse(api_of(headers), &refusal(advice))
}
