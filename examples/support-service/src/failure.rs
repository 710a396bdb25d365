//! Why a request was turned away, as an HTTP status.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use tierline::store::StoreError;
use tierline::{Advice, Error, ErrorKind};

#[derive(Debug)]
pub(crate) enum Failure {
    /// It does not exist, or is someone else's.
    NotFound,
    Turn(Error),
    Shop(sqlx::Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Turn(error)
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::Turn(error.into())
    }
}

impl From<sqlx::Error> for Failure {
    fn from(error: sqlx::Error) -> Self {
        Self::Shop(error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        match self {
            Self::NotFound => return StatusCode::NOT_FOUND.into_response(),
            Self::Turn(error) if error.kind() == ErrorKind::Conflict => {
                return (StatusCode::CONFLICT, error.to_string()).into_response();
            }
            Self::Turn(error) if error.advice() == Advice::FixInput => {
                return (StatusCode::BAD_REQUEST, error.to_string()).into_response();
            }
            Self::Turn(error) => eprintln!("{error}"),
            Self::Shop(error) => eprintln!("{error}"),
        }
        StatusCode::SERVICE_UNAVAILABLE.into_response()
    }
}
