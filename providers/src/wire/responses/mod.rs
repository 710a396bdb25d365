//! OpenAI Responses.

mod decode;
mod encode;
#[cfg(feature = "inbound")]
mod inbound;

use super::{Kind, Protocol, RequestPath, Target};

pub(crate) struct Responses;

impl Protocol for Responses {
    fn kind(&self) -> Kind {
        Kind::Responses
    }

    fn path(&self, _: &Target) -> RequestPath {
        RequestPath::of("responses")
    }
}
