//! The arguments of `turns`.

use std::time::Duration;

use clap::Args;

use super::Json;

#[derive(Args)]
pub(crate) struct Turns {
    /// Only turns with a call that waits for a person
    #[arg(long, group = "filter")]
    pub(crate) pending: bool,
    /// Only failed turns
    #[arg(long, group = "filter")]
    pub(crate) failed: bool,
    /// Only turns that moved past a tier
    #[arg(long, group = "filter")]
    pub(crate) fell_back: bool,
    /// Only turns that failed for want of a deliverable
    #[arg(long, group = "filter")]
    pub(crate) undelivered: bool,
    /// Only turns that are running, or whose process crashed
    #[arg(long, group = "filter")]
    pub(crate) running: bool,
    /// Only turns with a write whose outcome is unknown
    #[arg(long)]
    pub(crate) unknown: bool,
    /// Only turns that have work to do and no live owner
    #[arg(long)]
    pub(crate) orphaned: bool,
    /// Only turns that ran on this actor's instruction
    #[arg(long, value_name = "NAME")]
    pub(crate) actor: Option<String>,
    /// Only this agent's turns
    #[arg(long, value_name = "ID")]
    pub(crate) agent: Option<String>,
    /// Only turns that began within this long, as in 30m, 12h or 7d
    #[arg(long, value_name = "AGE", value_parser = humantime::parse_duration)]
    pub(crate) since: Option<Duration>,
    /// Only turns whose own input has all these words, or whose id starts with this
    #[arg(long, value_name = "WORDS", allow_hyphen_values = true)]
    pub(crate) search: Option<String>,
    /// Only the turns of the conversation that this turn is in
    #[arg(long, value_name = "TURN")]
    pub(crate) conversation: Option<String>,
    /// Print those turns' decision log: every call that is not a read
    #[arg(long)]
    pub(crate) decisions: bool,
    /// The most turns to list
    #[arg(long, value_name = "N", default_value_t = 100)]
    pub(crate) limit: u32,
    /// List the turns older than this one
    #[arg(long, value_name = "TURN")]
    pub(crate) before: Option<String>,
    #[command(flatten)]
    pub(crate) json: Json,
}
