//! What a person says to a held call.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

/// A person's answer to a held call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Decision {
    /// Whether the call may run.
    pub approved: bool,
    /// Who decided.
    pub by: String,
    /// Why it was denied.
    pub reason: Option<String>,
    /// The JSON that runs in the place of the model's arguments.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<String>,
}

impl Decision {
    /// Lets the call run once, with exactly the arguments that were held.
    pub fn approve(by: impl Into<String>) -> Self {
        Self {
            approved: true,
            by: by.into(),
            reason: None,
            arguments: None,
        }
    }

    /// Lets the call run once with other arguments: a `serde_json::Value`, or JSON text.
    ///
    /// They pass the gates as the model's did, and the model is told of them. If they fail the
    /// schema, deciding is an error and the call stays held.
    pub fn approve_with(by: impl Into<String>, arguments: impl Display) -> Self {
        Self {
            arguments: Some(arguments.to_string()),
            ..Self::approve(by)
        }
    }

    /// Declines the call. The model is told the reason.
    pub fn deny(by: impl Into<String>, reason: impl Into<String>) -> Self {
        Self {
            approved: false,
            by: by.into(),
            reason: Some(reason.into()),
            arguments: None,
        }
    }
}
