#[path = "../common.rs"]
mod common;

use common::Tiny;
use tierline::providers::{Capability, ForcedTools, SupportsTools, UnforcedTools};

fn supports_tools<L: SupportsTools>() -> bool {
    L::CAPABILITY.is_some_and(Capability::supports_tools)
}

fn main() {
    assert!(supports_tools::<ForcedTools>() && supports_tools::<UnforcedTools<Tiny>>());
}
