//! Anthropic Messages.

mod decode;
mod encode;
#[cfg(feature = "inbound")]
mod inbound;

use super::{Kind, Protocol, RequestPath, Target, claude, output, segment};
use crate::{SetupError, ToolSpec};

pub(crate) struct Messages;

impl Protocol for Messages {
    fn kind(&self) -> Kind {
        Kind::Messages
    }

    fn path(&self, target: &Target) -> RequestPath {
        if !target.host.is_on_vertex() {
            return RequestPath::of("messages");
        }
        let verb = if target.options.stream {
            "streamRawPredict"
        } else {
            "rawPredict"
        };
        RequestPath::of(&format!("models/{}:{verb}", segment(target.name())))
    }

    fn headers(&self, target: &Target) -> &'static [(&'static str, &'static str)] {
        // Vertex takes the version in the body.
        if target.host.is_on_vertex() {
            &[]
        } else {
            &[("anthropic-version", "2023-06-01")]
        }
    }

    fn history_needs_tools(&self) -> bool {
        true
    }

    fn check(&self, target: &Target, tools: &[ToolSpec]) -> Result<(), SetupError> {
        claude::check(target, target.options.body.get("thinking"), tools)?;
        if let Some(schema) = &target.options.output_schema {
            output::for_claude(schema.schema()).map_err(SetupError::new)?;
        }
        Ok(())
    }
}
