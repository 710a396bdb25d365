//! What is read from a request's headers, and said in a response's.

use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse as _, Response};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use tierline::relay::{Api, RelayError, Served, Trace};

pub(crate) fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// The protocol of a request whose path does not tell.
pub(crate) fn api_of(headers: &HeaderMap) -> Api {
    if headers.contains_key("anthropic-version") {
        Api::Messages
    } else {
        Api::Chat
    }
}

pub(crate) fn trace(headers: &HeaderMap) -> Trace {
    match text(headers, "traceparent") {
        Some(parent) => Trace::new(parent, joined(headers, "tracestate").as_deref()),
        None => Trace::default(),
    }
}

/// A list that may be spread over several headers of one name.
pub(crate) fn joined(headers: &HeaderMap, name: &str) -> Option<String> {
    let values = headers.get_all(name).iter();
    let values: Vec<&str> = values.filter_map(|value| value.to_str().ok()).collect();
    (!values.is_empty()).then(|| values.join(","))
}

pub(crate) fn refuse(api: Api, refusal: &RelayError) -> Response {
    error_response(refusal, refusal.body(api))
}

pub(crate) fn error_response(refusal: &RelayError, body: String) -> Response {
    let status = StatusCode::from_u16(refusal.status());
    let mut response = with_json(status.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), body);
    if let Some(wait) = refusal.retry_after() {
        let seconds = wait.as_secs_f64().ceil().max(1.0) as u64;
        response.headers_mut().insert(RETRY_AFTER, seconds.into());
    }
    if refusal.is_final() {
        add_header(&mut response, "x-should-retry", "false");
    }
    response
}

pub(crate) fn with_json(status: StatusCode, body: String) -> Response {
    let kind = [(CONTENT_TYPE, HeaderValue::from_static("application/json"))];
    (status, kind, body).into_response()
}

pub(crate) fn event_stream(body: Body) -> Response {
    let mut response = Response::new(body);
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    // Otherwise nginx holds the events back.
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

/// The headers that say who served, with values that are fit for one.
pub(crate) fn served_headers(served: &Served) -> impl Iterator<Item = (&'static str, String)> {
    const SEPARATORS: &AsciiSet = &CONTROLS.add(b',').add(b'=').add(b'%');
    let escape = |name: &str| utf8_percent_encode(name, SEPARATORS).to_string();
    let fallbacks = served.fallbacks.iter();
    let fallbacks = fallbacks.map(|it| format!("{}={}", escape(&it.tier), it.reason));
    let omitted = served.omitted.iter().map(|name| escape(name));
    let headers = [
        ("x-tierline-tier", escape(&served.tier)),
        ("x-tierline-fallbacks", Vec::from_iter(fallbacks).join(", ")),
        ("x-tierline-omitted", Vec::from_iter(omitted).join(", ")),
    ];
    headers.into_iter().filter(|(_, value)| !value.is_empty())
}

pub(crate) fn add_served(response: &mut Response, served: &Served) {
    for (name, value) in served_headers(served) {
        add_header(response, name, &value);
    }
}

pub(crate) fn add_header(response: &mut Response, name: &'static str, value: &str) {
    if let Ok(value) = HeaderValue::from_str(value) {
        response.headers_mut().insert(name, value);
    }
}
