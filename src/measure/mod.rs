//! Measuring tiers, to choose their order and timeouts from evidence.
//!
//! A [`Bench`] sends requests to each tier by itself. A [`Replay`] runs stored turns again on each,
//! and compares what it does with the record. [`Report::from_records`] gives a bench's figures for
//! turns that have already run.
//!
//! ```
//! use tierline::Chain;
//! use tierline::measure::Bench;
//! use tierline::testing::{Say, Script};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tierline::Error> {
//! let chain = Chain::new("support", Script::new([Say::text("Hello.")]).forced("primary"));
//! let report = Bench::new().requests(100).concurrency(4).run(&chain).await?;
//!
//! assert_eq!((report.tiers[0].requests, report.tiers[0].errors), (100, 0));
//! assert!(report.tiers[0].first_output.percentile(99.0).is_some());
//! # Ok(()) }
//! ```

mod advice;
mod bench;
mod latency;
mod lone_tier;
mod replay;
mod report;
mod tally;
#[cfg(test)]
mod tests;

pub use advice::Timeouts;
pub use bench::{Bench, Progress};
pub use latency::Latency;
pub use replay::{Agreement, Comparison, LeftOut, Replay, Scores, Traffic};
pub use report::{Conduct, Failures, Report, TierReport};
