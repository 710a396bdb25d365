//! Replaying stored turns on each tier.

mod calls;
mod choosing;
mod conversations;
mod deliverables;
mod figures;
mod trial;
