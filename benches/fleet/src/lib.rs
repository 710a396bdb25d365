//! Worker processes on one Postgres. The soak here is also run through Temporal, by that crate.

mod audit;
mod crew;
mod desk;
mod ledger;
mod soak;
mod throughput;

pub use crew::assignment;
pub use desk::Desk;
pub use soak::{Scheduler, Setback, Soak};
pub use throughput::throughput;

/// Anything that ends a run.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Reads one of the variables that `.ci/postgres` exports.
pub fn postgres_setting(name: &str) -> Result<String, Failure> {
    std::env::var(name).map_err(|_| format!("{name} is not set: source .ci/postgres first").into())
}
