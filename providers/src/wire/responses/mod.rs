//! OpenAI Responses.

mod decode;
mod encode;

use super::{Kind, Protocol, Route, Target};

pub(crate) struct Responses;

impl Protocol for Responses {
    fn kind(&self) -> Kind {
        Kind::Responses
    }

    fn route(&self, _: &Target) -> Route {
        Route::to("responses")
    }
}
