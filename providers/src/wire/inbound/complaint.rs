//! An error in each protocol's shape, so that each SDK raises its own exception.

use serde_json::{Value, json};

use super::{Frames, Object};
use crate::Api;

/// What a client is told in place of a reply.
#[derive(Clone, Debug)]
pub struct Complaint {
    /// The HTTP status.
    pub status: u16,
    /// OpenAI's code for it, if that says more than the status.
    pub code: Option<&'static str>,
    /// The cause.
    pub message: String,
}

impl Complaint {
    /// The code by which OpenAI's clients know to compact.
    pub const OVERFLOW: &str = "context_length_exceeded";
    const STATEFUL: &str = "unsupported_parameter";

    /// For a request whose `field` relies on state that one provider keeps.
    pub(super) fn of_state(field: &str) -> Self {
        Self {
            status: 400,
            code: Some(Self::STATEFUL),
            message: format!(
                "`{field}` is not served, since a fallback would not have that state: send the \
                 whole conversation with each request, and wait for the reply"
            ),
        }
    }

    /// The body of an error response.
    pub fn body(&self, api: Api) -> String {
        match api {
            Api::Chat | Api::Responses => json!({"error": self.as_openais()}),
            Api::Messages => json!({"type": "error", "error": self.as_anthropics()}),
        }
        .to_string()
    }

    pub(super) fn write_events(&self, api: Api, out: &mut Frames) {
        match api {
            Api::Chat => out.data(self.body(api)),
            Api::Messages => {
                out.event(&Object::of_type("error").with("error", self.as_anthropics()))
            }
            // The SDKs raise on the first of these, and Codex reads the second.
            Api::Responses => {
                let error = self.as_openais();
                let event = Object::of_type("error")
                    .with("code", &error["code"])
                    .with("message", &self.message)
                    .with("param", ())
                    .with("error", &error);
                out.event(&event.with("sequence_number", out.count));
                let response =
                    json!({"object": "response", "status": "failed", "output": [], "error": error});
                let event = Object::of_type("response.failed").with("response", response);
                out.event(&event.with("sequence_number", out.count));
            }
        }
    }

    fn as_openais(&self) -> Value {
        let (kind, usual_code) = match self.status {
            401 => ("authentication_error", "invalid_api_key"),
            403 => ("permission_error", "permission_denied"),
            429 => ("rate_limit_error", "rate_limit_exceeded"),
            500.. => ("server_error", "server_error"),
            _ => ("invalid_request_error", "invalid_request"),
        };
        let code = self.code.unwrap_or(usual_code);
        json!({"message": self.message, "type": kind, "code": code, "param": null})
    }

    fn as_anthropics(&self) -> Value {
        let kind = match self.status {
            401 => "authentication_error",
            403 => "permission_error",
            404 => "not_found_error",
            413 => "request_too_large",
            429 => "rate_limit_error",
            500.. => "api_error",
            _ => "invalid_request_error",
        };
        // Anthropic's clients know to compact by these words.
        let opening = match self.code {
            Some(Self::OVERFLOW) => "prompt is too long: ",
            _ => "",
        };
        let mut error = json!({"type": kind, "message": format!("{opening}{}", self.message)});
        // On this code, Anthropic's tool runner goes on without a thread.
        if self.code == Some(Self::STATEFUL) {
            error["details"] = json!({"error_code": "thread_unsupported_request"});
        }
        error
    }
}
