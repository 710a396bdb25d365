#[path = "../common.rs"]
mod common;
use common::*;

struct Forged;

impl Level for Forged {
    const CAPABILITY: Option<Capability> = Some(Capability::TextOnly);
    type Weakest<Next: Level> = ForcedTools;
    type WithoutForcing<M: 'static> = Self;
}

fn main() {
    let _ = Forged;
}
