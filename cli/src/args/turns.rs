//! The arguments of `turns`, whose filters `bench --replay` shares.

use std::time::{Duration, SystemTime};

use clap::Args;
use tierline::store::{Condition, Filter, Search};

use super::Json;

#[derive(Args)]
pub(crate) struct Turns {
    #[command(flatten)]
    pub(crate) filters: Filters,
    /// Only turns that ran on this actor's instruction
    #[arg(long, value_name = "NAME")]
    pub(crate) actor: Option<String>,
    /// Print those turns' decision log: every call that is not a read
    #[arg(long)]
    pub(crate) decisions: bool,
    #[command(flatten)]
    pub(crate) json: Json,
}

// `--actor` is not among these, since `bench` has that flag for its prompts too.
#[derive(Args)]
#[group(id = "filters")]
pub(crate) struct Filters {
    /// Only turns with a call that waits for a person
    #[arg(long, group = "filter")]
    pending: bool,
    /// Only failed turns
    #[arg(long, group = "filter")]
    failed: bool,
    /// Only turns that moved past a tier
    #[arg(long, group = "filter")]
    fell_back: bool,
    /// Only turns that failed for want of a deliverable
    #[arg(long, group = "filter")]
    undelivered: bool,
    /// Only turns that are running, or whose process crashed
    #[arg(long, group = "filter")]
    running: bool,
    /// Only turns with a write whose outcome is unknown
    #[arg(long)]
    unknown: bool,
    /// Only turns that have work to do and no live owner
    #[arg(long)]
    orphaned: bool,
    /// Only this agent's turns
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
    /// Only turns that began within this long, as in 30m, 12h or 7d
    #[arg(long, value_name = "AGE", value_parser = humantime::parse_duration)]
    since: Option<Duration>,
    /// Only turns whose own input has all these words, or whose id starts with this
    #[arg(long, value_name = "WORDS", allow_hyphen_values = true)]
    search: Option<String>,
    /// Only the turns of the conversation that this turn is in
    #[arg(long, value_name = "TURN")]
    conversation: Option<String>,
    /// The most turns to take
    #[arg(long, value_name = "N", default_value_t = 100)]
    limit: u32,
    /// Only turns older than this one
    #[arg(long, value_name = "TURN")]
    before: Option<String>,
}

impl Filters {
    pub(crate) fn to_search(&self, actor: Option<&str>) -> Search {
        let ago = |age| {
            SystemTime::now()
                .checked_sub(age)
                .unwrap_or(SystemTime::UNIX_EPOCH)
        };
        let conditions = [
            self.pending.then_some(Filter::Waiting.into()),
            self.failed.then_some(Filter::Failed.into()),
            self.fell_back.then_some(Filter::FellBack.into()),
            self.undelivered.then_some(Filter::Undelivered.into()),
            self.running.then_some(Filter::Running.into()),
            self.unknown.then_some(Condition::UnknownWrite),
            self.orphaned.then_some(Condition::Orphaned),
            actor.map(str::to_owned).map(Condition::Actor),
            self.agent.clone().map(Condition::Agent),
            self.since.map(ago).map(Condition::Since),
            self.search.clone().map(Condition::Words),
            self.conversation.clone().map(Condition::Conversation),
        ];
        let mut search = Search::newest(self.limit);
        search.conditions.extend(conditions.into_iter().flatten());
        search.before.clone_from(&self.before);
        search
    }
}
