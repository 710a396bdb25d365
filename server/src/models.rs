//! The routes that OpenAI's and Anthropic's SDKs use.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse as _, Response};
use futures_util::StreamExt as _;
use serde_json::{Value, json};
use tierline::config::Recording;
use tierline::relay::{Api, ModelRequest, Relay, RelayError};
use tokio::time::{Instant, timeout};

use crate::body;
use crate::headers::{
    add_header, add_served, api_of, event_stream, joined, refuse, trace, with_json,
};
use crate::server::Shared;
use crate::streaming::{LONGEST_WAIT_FOR_STATUS, Streaming};

pub(crate) async fn relay(api: Api, shared: Arc<Shared>, request: Request) -> Response {
    let (id, answered) = match prepare(api, &shared, request).await {
        Ok((relay, true)) => (relay.id().to_owned(), stream(api, relay).await),
        Ok((relay, false)) => (relay.id().to_owned(), whole(relay).await),
        Err(refusal) => {
            shared.metrics.refused(refusal.status());
            (uuid::Uuid::now_v7().to_string(), Err(refusal))
        }
    };
    let mut response = answered.unwrap_or_else(|refusal| refuse(api, &refusal));
    add_header(&mut response, "x-tierline-turn", &id);
    response
}

/// The request ready to go, and whether it asks for a stream.
async fn prepare(
    api: Api,
    shared: &Arc<Shared>,
    request: Request,
) -> Result<(Relay, bool), RelayError> {
    let started = Instant::now();
    let (head, body) = request.into_parts();
    let setup = shared.setup();
    let caller = setup.callers.identify(&head.headers)?;
    caller.spend_request()?;
    let request = ModelRequest::read(api, &body::read(body).await?, &caller.items)?;
    let route = setup.route(request.model(), &caller)?;
    let is_streamed = request.is_streamed();

    let request = request.with_headers(|name| joined(&head.headers, name));
    let mut relay = route.relay(request).trace(trace(&head.headers));
    if let Some(id) = caller.id() {
        relay = relay.client(id);
    }
    if let Some(budget) = &caller.budget {
        relay = relay.budget(budget);
    }
    let recording = setup.config.recording();
    if recording == Recording::Full {
        relay = relay.record_content();
    }
    if recording != Recording::Off {
        shared.recorder.wait_for_room().await;
    }

    let (shared, model) = (shared.clone(), route.model().to_owned());
    let in_flight = shared.tasks.token();
    let relay = relay.on_end(move |record| {
        shared
            .metrics
            .relayed(&model, api, &record, started.elapsed());
        if recording != Recording::Off {
            shared.record(record);
        }
        drop(in_flight);
    });
    Ok((relay, is_streamed))
}

async fn whole(relay: Relay) -> Result<Response, RelayError> {
    let (served, body) = relay.whole().await?;
    let mut response = with_json(StatusCode::OK, body);
    add_served(&mut response, &served);
    Ok(response)
}

/// The status line waits for the first output, so that a failure can still be an HTTP error.
async fn stream(api: Api, relay: Relay) -> Result<Response, RelayError> {
    let mut frames = relay.stream();
    let first = timeout(LONGEST_WAIT_FOR_STATUS, frames.next()).await;
    let first = first.ok().flatten().transpose()?;
    let served = frames.served().cloned();
    let mut response = event_stream(Body::from_stream(Streaming::new(api, frames, first)));
    if let Some(served) = served {
        add_served(&mut response, &served);
    }
    Ok(response)
}

pub(crate) async fn count_tokens(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let count = async {
        let setup = shared.setup();
        let caller = setup.callers.identify(&head.headers)?;
        let request = ModelRequest::read(Api::Messages, &body::read(body).await?, &caller.items)?;
        setup.route(request.model(), &caller)?;
        Ok(request.estimated_tokens())
    };
    match count.await {
        Ok(tokens) => Json(json!({"input_tokens": tokens})).into_response(),
        Err(refusal) => refuse(Api::Messages, &refusal),
    }
}

pub(crate) async fn list(State(shared): State<Arc<Shared>>, headers: HeaderMap) -> Response {
    let setup = shared.setup();
    let caller = match setup.callers.identify(&headers) {
        Ok(caller) => caller,
        Err(refusal) => return refuse(api_of(&headers), &refusal),
    };
    let models: Vec<&str> = setup.routes_of(&caller).map(|it| it.model()).collect();
    Json(json!({
        "object": "list",
        "data": models.iter().copied().map(describe).collect::<Value>(),
        "has_more": false,
        "first_id": models.first(),
        "last_id": models.last(),
    }))
    .into_response()
}

pub(crate) async fn show(
    State(shared): State<Arc<Shared>>,
    Path(model): Path<String>,
    headers: HeaderMap,
) -> Response {
    let setup = shared.setup();
    let caller = setup.callers.identify(&headers);
    match caller.and_then(|caller| setup.route(&model, &caller)) {
        Ok(_) => Json(describe(&model)).into_response(),
        Err(refusal) => refuse(api_of(&headers), &refusal),
    }
}

/// It has the fields of both OpenAI's and Anthropic's, since they share the path.
fn describe(model: &str) -> Value {
    json!({
        "id": model,
        "display_name": model,
        "object": "model",
        "type": "model",
        "created": 0,
        "created_at": "1970-01-01T00:00:00Z",
        "owned_by": "tierline",
    })
}
