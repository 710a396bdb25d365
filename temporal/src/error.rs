//! The one error type.

use std::fmt::Write as _;
use std::sync::Arc;

/// Why a client or a worker did not do what was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The turn failed, or the agent or its store refused.
    #[error(transparent)]
    Turn(#[from] tierline::Error),
    /// The store has what was sent, and Temporal could not be told. Waiting for the turn tells it.
    #[error("turn `{turn}` is stored, but Temporal could not be told of it: {cause}")]
    #[non_exhaustive]
    Unscheduled {
        /// The turn's id.
        turn: Arc<str>,
        /// What went wrong.
        cause: String,
    },
    /// Temporal cannot be reached, or has refused.
    #[error("Temporal: {0}")]
    Temporal(String),
}

impl Error {
    pub(crate) fn temporal(error: impl std::error::Error) -> Self {
        Self::Temporal(with_causes(&error))
    }
}

/// The SDK's errors often say what happened only in their sources.
pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    let mut source = error.source();
    while let Some(cause) = source {
        if !text.contains(&cause.to_string()) {
            let _ = write!(text, ": {cause}");
        }
        source = cause.source();
    }
    text
}
