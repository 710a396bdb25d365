use tierline::providers::{Capability, ForcedTools, Level};

struct Forged;

impl Level for Forged {
    const CAPABILITY: Option<Capability> = Some(Capability::TextOnly);
    type Weakest<Next: Level> = ForcedTools;
    type WithoutForcing<M: 'static> = ForcedTools;
    type AtMostSchema<M: 'static> = ForcedTools;
}

fn main() {
    let _ = Forged;
}
