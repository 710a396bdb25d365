//! The two agents. Support talks to the customer, and hands money matters to billing.

use std::env;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tierline::providers::catalog::{ClaudeSonnet55, Gpt6Luna};
use tierline::providers::host::{Anthropic, OpenAi};
use tierline::providers::{Provider, Tools};
use tierline::store::Store;
use tierline::{Agent, Chain, Context, Effect, Error, Tier, Tool};

use crate::desk::Desk;
use crate::guardrail::Guardrail;
use crate::{orders, refund};

pub(crate) const SUPPORT: &str = "support";

/// The tier that a tenant's own key is for.
pub(crate) const PRIMARY: &str = "primary";

/// How long a turn waits for a replica that has died.
const LEASE: Duration = Duration::from_secs(10);

#[derive(Deserialize, JsonSchema)]
struct Question {
    #[expect(dead_code, reason = "the customer reads it, and no handler does")]
    question: String,
}

#[derive(Deserialize, JsonSchema)]
struct Task {
    /// What the customer wants, with the order's id. Billing sees nothing else of the chat.
    task: String,
}

pub(crate) fn support(store: Arc<dyn Store>) -> Result<Agent<Desk>, Error> {
    let chain = chain();
    let ask = Tool::<Desk, Question>::supplied("ask_customer", "Ask a question.", Effect::Read);
    Agent::builder(SUPPORT, chain.clone())
        .prompt("Help the customer with their orders. Hand refunds to billing.")
        .tool(orders::lookup())
        .tool(orders::receipt())
        .tool(ask)
        .tool(billing(chain)?)
        .hook("guardrail", Guardrail)
        .store(store)
        .lease(LEASE)
        .build()
}

fn billing(chain: Chain<Tools>) -> Result<Tool<Desk, Task>, Error> {
    let billing = Agent::builder("billing", chain)
        .prompt("Make the refund that is asked for. Look the order up first.")
        .tool(orders::lookup())
        .tool(refund::tool())
        .hook("guardrail", Guardrail)
        .lease(LEASE)
        .build()?;
    // The child has its parent's actor, budget, key and store.
    let hand_over = move |desk: Context<Desk>, Task { task }| {
        let turn = billing.turn(Desk::clone(&desk), task);
        turn.instructions(&desk.tenant.instructions)
    };
    let description = "Hand a refund to billing.";
    Ok(Tool::agent(
        "billing",
        description,
        Effect::Write,
        hand_over,
    ))
}

fn chain() -> Chain<Tools> {
    let mut openai = Provider::new(OpenAi);
    if let Ok(url) = env::var("PRIMARY_URL") {
        openai = openai.base_url(url);
    }
    let mut anthropic = Provider::new(Anthropic);
    if let Ok(url) = env::var("BACKUP_URL") {
        anthropic = anthropic.base_url(url);
    }
    Chain::new("support-chain", Tier::new(PRIMARY, openai.model(Gpt6Luna)))
        .fallback(Tier::new("backup", anthropic.model(ClaudeSonnet55)))
        // A customer is waiting, so the next tier is better than a second try.
        .retries(0)
        .widen()
}
