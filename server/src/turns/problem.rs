//! The error of a request that changed nothing.

use axum::response::{IntoResponse, Response};
use serde_json::json;
use tierline::relay::RelayError;
use tierline::{Error, ErrorKind};

use crate::headers::error_response;

/// The `kind` of each status.
pub(crate) const KINDS: [(u16, &str); 10] = [
    (400, "config"),
    (401, "unauthorized"),
    (403, "forbidden"),
    (404, "not-found"),
    (405, "wrong-method"),
    (408, "timeout"),
    (409, "conflict"),
    (413, "too-large"),
    (429, "rate-limited"),
    (503, "store"),
];

pub(crate) struct Problem(RelayError);

impl Problem {
    pub(super) fn new(status: u16, message: impl Into<String>) -> Self {
        Self(RelayError::new(status, message))
    }
}

impl From<RelayError> for Problem {
    fn from(refusal: RelayError) -> Self {
        Self(refusal)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::Config => 400,
            ErrorKind::Store => 503,
            _ => 409,
        };
        Self::new(status, error.to_string())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let known = KINDS.iter().find(|(status, _)| *status == self.0.status());
        let kind = known.map_or("internal", |(_, kind)| kind);
        let body = json!({"error": {"kind": kind, "message": self.0.to_string()}});
        error_response(&self.0, body.to_string())
    }
}
