//! Why a request gets no answer, as the page is told it.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;
use tierline::store::StoreError;
use tierline::{Error, ErrorKind};

pub(super) enum Problem {
    NoStore(String),
    NotFound(String),
    Forbidden(&'static str),
    Failed(Error),
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        Self::Failed(error.into())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let (status, problem, message) = match self {
            Self::NoStore(message) => (StatusCode::NOT_FOUND, "no-store", message),
            Self::NotFound(message) => (StatusCode::NOT_FOUND, "not-found", message),
            Self::Forbidden(message) => (StatusCode::FORBIDDEN, "forbidden", message.to_owned()),
            Self::Failed(error) => {
                let (status, problem) = match error.kind() {
                    ErrorKind::Config => (StatusCode::UNPROCESSABLE_ENTITY, "config"),
                    ErrorKind::Conflict => (StatusCode::CONFLICT, "conflict"),
                    _ => (StatusCode::SERVICE_UNAVAILABLE, "broken"),
                };
                (status, problem, error.to_string())
            }
        };
        let body = json!({"problem": problem, "message": message});
        (status, Json(body)).into_response()
    }
}
