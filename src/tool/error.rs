//! How a tool or a check says no.

use std::error::Error;
use std::fmt;

/// Why a tool or a check did not succeed. The model reads the message.
///
/// Any error or string converts into it, so `?` and `Err("…".into())` work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolError {
    pub(super) message: String,
    pub(super) in_doubt: bool,
}

impl ToolError {
    /// For a write that may or may not have taken effect, as when a connection drops. Its outcome
    /// is `unknown`.
    pub fn unknown(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            in_doubt: true,
        }
    }
}

impl<E: Into<Box<dyn Error + Send + Sync>>> From<E> for ToolError {
    fn from(error: E) -> Self {
        Self {
            message: error.into().to_string(),
            in_doubt: false,
        }
    }
}

impl fmt::Display for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
