//! `demo`: the three guarantees, over real HTTP to simulated providers.

mod serve;

use std::sync::Arc;

use serde_json::{Value, json};
use tierline::agent::AgentBuilder;
use tierline::providers::host::{Anthropic, Host, LlamaCpp, OpenAi};
use tierline::providers::{Capability, Dynamic, ModelSpec, Price, Provider, Reason, ToolSpec};
use tierline::store::Store;
use tierline::testing::{Say, Script, Server};
use tierline::{Agent, Chain, Decision, Deliverable, Effect, Error, Outcome, Record, Tier, Tool};
use tracing::instrument::WithSubscriber as _;
use tracing::subscriber::NoSubscriber;

pub(super) use self::serve::serve;
use crate::args::Places;
use crate::describe;
use crate::terminal::{BAD, BOLD, DIM, Exit, GOOD, line};

const QUESTION: &str = "What is the total of order A-1?";

pub(super) async fn demo(places: &Places) -> Result<Exit, Error> {
    let mut stage = Stage {
        store: places.open_store().await?,
        servers: Vec::new(),
    };
    line(format_args!(
        "{DIM}The providers here are simulated. The requests to them are real HTTP, \
         on this machine.{DIM:#}"
    ));
    let scenes = async {
        stage.mixed_chain().await?;
        stage.skipped_tier().await?;
        stage.outage_in_a_tool_loop().await?;
        stage.claimed_submission().await
    };
    // The scenes show each fallback in its place, so the warnings would only repeat them.
    scenes.with_subscriber(NoSubscriber::new()).await?;
    line(format_args!(
        "\n{DIM}These turns are in {}. See them with `tierline studio`.{DIM:#}",
        places.store_name()
    ));
    Ok(Exit::Completed)
}

struct Stage {
    store: Arc<dyn Store>,
    servers: Vec<Server>,
}

impl Stage {
    async fn mixed_chain(&mut self) -> Result<(), Error> {
        title(
            "1. A chain with a text-only tier cannot carry tools. In Rust, this does not compile.",
        );
        let chain = Chain::new("mixed", self.primary([]).await?).fallback(self.text_only().await?);
        match self.agent(chain).dynamic_tools([lookup_order()]).build() {
            Err(refusal) => line(format_args!("   {BAD}refused{BAD:#}  {refusal}")),
            Ok(_) => line("   the agent was built"),
        }
        Ok(())
    }

    async fn skipped_tier(&mut self) -> Result<(), Error> {
        title("2. A tier that cannot serve a request is skipped, loudly.");
        let chain = Chain::new("cheap-first", self.text_only().await?)
            .fallback(self.backup([submit()]).await?);
        let agent = self.agent(chain).build()?;
        tell(
            agent
                .turn((), QUESTION)
                .deliverable(answer())
                .await?
                .record(),
        );
        Ok(())
    }

    async fn outage_in_a_tool_loop(&mut self) -> Result<(), Error> {
        title(
            "3. The primary fails just after a refund. The backup goes on, and nothing runs twice.",
        );
        let refund = Say::call("refund", json!({"order_id": "A-1"})).usage(310, 24);
        let primary = self
            .primary([refund, Say::fail(Reason::Unavailable)])
            .await?;
        let backup = self
            .backup([Say::text("Order A-1 is refunded.").usage(372, 9)])
            .await?;
        let refund = order_tool(
            "refund",
            "Refund an order in full.",
            Effect::Consequential,
            "Refunded 4200 cents.",
        );
        let agent = self
            .agent(Chain::new("support", primary).fallback(backup))
            .dynamic_tools([lookup_order(), refund])
            .build()?;
        let mut outcome = agent.turn((), "Refund order A-1.").actor("desk").await?;
        while let Outcome::Paused(paused) = &outcome {
            let call = paused.pending.first().map_or("", |held| held.call());
            outcome = agent
                .decide(
                    (),
                    paused.record.turn(),
                    call,
                    Decision::approve("supervisor"),
                )
                .await?;
        }
        tell(outcome.record());
        Ok(())
    }

    async fn claimed_submission(&mut self) -> Result<(), Error> {
        title("4. A model that only claims to have submitted does not close the turn.");
        let primary = self
            .primary([
                Say::text("I have submitted the answer.").usage(240, 7),
                submit(),
            ])
            .await?;
        let agent = self
            .agent(Chain::new("support", primary))
            .dynamic_deliverable(answer())
            .build()?;
        let done = agent.turn((), QUESTION).await?.completed()?;
        tell(&done.record);
        line(format_args!(
            "   {GOOD}{:<9}{GOOD:#}{}",
            "output", done.output
        ));
        Ok(())
    }

    fn agent(&self, chain: Chain) -> AgentBuilder<Dynamic> {
        Agent::builder("demo", chain.retries(0))
            .prompt("Help customers with their orders.")
            .store(self.store.clone())
    }

    async fn primary(
        &mut self,
        replies: impl IntoIterator<Item = Say>,
    ) -> Result<Tier<Dynamic>, Error> {
        self.tier(
            "primary",
            OpenAi,
            Capability::ForcedTools,
            Script::new(replies),
        )
        .await
    }

    async fn backup(
        &mut self,
        replies: impl IntoIterator<Item = Say>,
    ) -> Result<Tier<Dynamic>, Error> {
        self.tier(
            "backup",
            Anthropic,
            Capability::UnforcedTools,
            Script::new(replies),
        )
        .await
    }

    async fn text_only(&mut self) -> Result<Tier<Dynamic>, Error> {
        self.tier(
            "small",
            LlamaCpp,
            Capability::TextOnly,
            Script::new([Say::text("Done!")]),
        )
        .await
    }

    async fn tier<H>(
        &mut self,
        id: &str,
        host: H,
        capability: Capability,
        script: Script,
    ) -> Result<Tier<Dynamic>, Error>
    where
        H: Host<Level<ModelSpec> = Dynamic>,
    {
        let server = script
            .serve()
            .await
            .map_err(|error| Error::bad_input(format!("no loopback port: {error}")))?;
        let spec =
            ModelSpec::new(format!("simulated-{id}"), 32_000, 1000).with_capability(capability);
        let model = Provider::new(host)
            .base_url(server.url())
            .model(spec.with_price(Price::new(2.0, 10.0)));
        self.servers.push(server);
        Ok(Tier::new(id, model))
    }
}

fn lookup_order() -> Tool {
    order_tool(
        "lookup_order",
        "Look up an order by its id.",
        Effect::Read,
        "Order A-1 came to 4200 cents.",
    )
}

fn order_tool(name: &str, description: &str, effect: Effect, result: &'static str) -> Tool {
    Tool::from_spec(
        ToolSpec::new(name, description, one_field("order_id", "string")),
        effect,
        move |_, _| async move { Ok(result) },
    )
}

fn answer() -> Deliverable {
    Deliverable::from_spec(ToolSpec::new(
        "submit_answer",
        "Submit the order's total.",
        one_field("cents", "integer"),
    ))
}

fn submit() -> Say {
    Say::call("submit_answer", json!({"cents": 4200})).usage(286, 15)
}

fn one_field(name: &str, kind: &str) -> Value {
    json!({"type": "object", "required": [name], "properties": {name: {"type": kind}}})
}

fn title(text: &str) {
    line(format_args!("\n{BOLD}{text}{BOLD:#}"));
}

fn tell(record: &Record) {
    let actions = record.actions();
    for entry in record.entries().iter().skip(1) {
        if entry.event != tierline::Event::Resumed
            && let Some(text) = describe::entry(entry, &actions)
        {
            line(format_args!("   {text}"));
        }
    }
}
