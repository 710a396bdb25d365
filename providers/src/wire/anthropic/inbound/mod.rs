//! Messages, as a client speaks it.

mod forward;
mod pass;
mod read;
mod write;

use super::Messages;
use crate::wire::inbound::{Inbound, Pass};

impl Inbound for Messages {
    fn pass(&self) -> Box<dyn Pass> {
        Box::<pass::Events>::default()
    }
}
