//! The arguments of `bench`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;

use super::turns::Filters;
use super::{Caller, Json};

/// A stored turn has its own input and grants, and `--limit` says how many are replayed.
const NOT_FOR_STORED_TURNS: [&str; 3] = ["prompts", "requests", "grants"];

/// Measure each tier by itself with real requests, or compare the tiers on stored turns
#[derive(Args)]
#[command(mut_group("filters", |filters| {
    filters.requires("replay").conflicts_with_all(NOT_FOR_STORED_TURNS)
}))]
#[command(mut_arg("actor", |actor| {
    actor.help("On whose instruction the prompts run. With --replay, only this actor's turns")
}))]
#[command(after_help = "\
Examples:
  tierline bench --requests 100 --concurrency 4 --html bench.html
  tierline bench --prompts jobs.jsonl --grant refunds
  tierline bench --replay --since 1d --limit 200 --html replay.html")]
pub(crate) struct Bench {
    /// How many requests each tier gets, or turns with --prompts [default: 30, or one for each
    /// prompt]
    #[arg(long, value_name = "N")]
    pub(crate) requests: Option<NonZeroUsize>,
    /// How many are in flight at once
    #[arg(long, value_name = "N", default_value = "1")]
    pub(crate) concurrency: NonZeroUsize,
    /// Run this file's {"prompt"} lines through the agent. Reads run, and all other tools are
    /// stubbed
    #[arg(long, value_name = "FILE")]
    pub(crate) prompts: Option<PathBuf>,
    /// Run the agent's stored turns again, and compare each tier with the record. Recorded results
    /// answer the calls, and no tool runs
    #[arg(long, conflicts_with_all = NOT_FOR_STORED_TURNS)]
    pub(crate) replay: bool,
    /// Also write a report with plots
    #[arg(long, value_name = "FILE")]
    pub(crate) html: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) caller: Caller,
    #[command(flatten)]
    pub(crate) json: Json,
    #[command(flatten, next_help_heading = "Which turns to replay")]
    pub(crate) filters: Filters,
}
