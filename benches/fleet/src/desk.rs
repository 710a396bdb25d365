//! The agent that every process runs, on two scripted models.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tierline::providers::Reason;
use tierline::store::{self, Store, StoreError};
use tierline::testing::{Say, Script, Seen};
use tierline::{Agent, Chain, Context, Effect, Tool, ToolError};
use tokio::time::sleep;

use crate::ledger::{self, Line};
use crate::{Failure, postgres_setting};

/// A turn's input is the name of the tool that it calls after a read and a write, or else this.
pub(crate) const NOTHING_MORE: &str = "nothing more";
/// It waits for a person.
pub(crate) const REFUND: &str = "refund";
/// It waits for a person who never comes, and expires.
pub(crate) const WAIVE: &str = "waive";

/// All that a process needs to make the agent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Desk {
    /// The agent's id, which is new in each run.
    pub(crate) agent: String,
    pub(crate) ledger: PathBuf,
    pub(crate) seed: u64,
    /// The share of requests that fail.
    pub(crate) faults: f64,
    pub(crate) reply_time: Duration,
    pub(crate) write_time: Duration,
    pub(crate) lease: Duration,
    /// Whether a worker exits once it finds no turn.
    pub stops_when_idle: bool,
    /// The address of the server that hands out the turns, if that is not the store.
    pub scheduler: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Amount {
    cents: u32,
}

impl Desk {
    /// How many turns each worker runs at once.
    pub const CONCURRENCY: usize = 32;

    /// A new agent with its ledger in `folder`, on which nothing is slow and nothing fails.
    pub(crate) fn new(folder: &Path) -> Self {
        Self {
            agent: format!("desk-{:08x}", fastrand::u32(..)),
            ledger: folder.join("ledger"),
            seed: 0,
            faults: 0.0,
            reply_time: Duration::ZERO,
            write_time: Duration::ZERO,
            lease: Duration::from_secs(30),
            stops_when_idle: true,
            scheduler: None,
        }
    }

    /// The agent on Postgres. A worker that starts while that is down waits for it.
    pub async fn open(&self) -> Result<Agent, Failure> {
        let url = postgres_setting("TIERLINE_TEST_POSTGRES")?;
        for _ in 0..120 {
            match store::postgres(&url).await {
                Err(StoreError::Unavailable(_)) => sleep(Duration::from_millis(500)).await,
                opened => return self.agent_on(opened?),
            }
        }
        self.agent_on(store::postgres(&url).await?)
    }

    pub(crate) fn agent_on(&self, store: Arc<dyn Store>) -> Result<Agent, Failure> {
        let model = self.model();
        let chain = Chain::new("chain", model.forced("primary")).fallback(model.forced("backup"));
        let lookup = async |_: Context, _: Amount| Ok("The order has shipped.");
        let waive = self.write(WAIVE, Effect::Consequential);
        let agent = Agent::builder(self.agent.as_str(), chain)
            .tool(Tool::new(
                "lookup",
                "Looks up an order.",
                Effect::Read,
                lookup,
            ))
            .tool(self.write("note", Effect::Write))
            .tool(self.write(REFUND, Effect::Consequential))
            .tool(waive.approval_expires_after(Duration::from_secs(1)))
            .store(store)
            .lease(self.lease);
        Ok(agent.build()?)
    }

    /// It takes effect half way through its time, so that a kill can land on either side.
    fn write(&self, tool: &'static str, effect: Effect) -> Tool<(), Amount> {
        let (path, half) = (self.ledger.clone(), self.write_time / 2);
        let write = move |context: Context, Amount { cents }| {
            let path = path.clone();
            async move {
                let line = Line {
                    turn: context.turn().to_owned(),
                    tool: tool.to_owned(),
                    cents,
                };
                sleep(half).await;
                ledger::append(&path, &line)?;
                sleep(half).await;
                Ok::<_, ToolError>("Done.")
            }
        };
        Tool::new(tool, "Changes an order.", effect, write)
    }

    fn model(&self) -> Script {
        let (faults, reply_time) = (self.faults, self.reply_time);
        let mut random = fastrand::Rng::with_seed(self.seed);
        Script::from_fn(move |seen| {
            let reply = next_reply(seen).after(reply_time);
            if random.f64() >= faults {
                return reply;
            }
            match random.u8(..3) {
                0 => Say::fail(Reason::Unavailable),
                1 => Say::fail(Reason::RateLimited),
                _ => reply.then_cut(),
            }
        })
    }
}

/// It never calls a tool twice, so two lines of one turn and tool are one write that ran twice.
fn next_reply(seen: &Seen) -> Say {
    let amount = json!({"cents": 100});
    match (seen.results.len(), seen.user.first()) {
        (0, _) => Say::call("lookup", amount),
        (1, _) => Say::call("note", amount),
        (2, Some(input)) if input != NOTHING_MORE => Say::call(input, amount),
        _ => Say::text("That is all."),
    }
}
