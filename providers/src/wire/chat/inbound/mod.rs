//! Chat Completions, as a client speaks it.

mod forward;
mod pass;
mod read;
mod write;

use super::Chat;
use crate::wire::inbound::{Inbound, Pass};

impl Inbound for Chat {
    fn pass(&self) -> Box<dyn Pass> {
        Box::<pass::Chunks>::default()
    }
}
