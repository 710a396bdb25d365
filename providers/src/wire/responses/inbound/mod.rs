//! Responses, as a client speaks it.

mod forward;
mod pass;
mod read;
mod write;

use super::Responses;
use crate::wire::inbound::{Inbound, Pass};

impl Inbound for Responses {
    fn pass(&self) -> Box<dyn Pass> {
        Box::<pass::Events>::default()
    }
}
