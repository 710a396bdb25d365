//! `tierline batch` at scale: its memory under faults, and the turns that it stores in a second.
//!
//! `cargo bench --bench batch`, with `-- faults` or `-- throughput` for one part.

mod faults;
#[expect(dead_code, reason = "the tests use the rest")]
#[expect(clippy::unwrap_used, reason = "a benchmark that fails should stop")]
#[path = "../../../tests/support/place.rs"]
mod place;
mod throughput;

use std::env;
use std::error::Error;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

#[tokio::main]
async fn main() -> Result<()> {
    let parts = Vec::from_iter(env::args().skip(1).filter(|it| !it.starts_with('-')));
    let wants = |part: &str| parts.is_empty() || parts.iter().any(|wanted| wanted == part);
    if wants("faults") {
        faults::report().await?;
    }
    if wants("throughput") {
        throughput::report().await?;
    }
    Ok(())
}
