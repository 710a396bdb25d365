//! The arguments of `bench`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;

use super::{Caller, Json};

/// Measure each tier by itself with real requests, and suggest timeouts
#[derive(Args)]
#[command(after_help = "\
Examples:
  tierline bench --requests 100 --concurrency 4 --html bench.html
  tierline bench --prompts jobs.jsonl --grant refunds")]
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
    /// Also write a report with plots
    #[arg(long, value_name = "FILE")]
    pub(crate) html: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) caller: Caller,
    #[command(flatten)]
    pub(crate) json: Json,
}
