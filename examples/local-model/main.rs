//! Turns on real models under llama.cpp. The `run` script beside this file starts them.

mod rates;

use std::env;
use std::error::Error;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tierline::chain::Policy;
use tierline::providers::host::{Anthropic, Host, LlamaCpp, OpenAi};
use tierline::providers::{
    Failure, ForcedTools, HttpModel, Model, ModelSpec, Provider, Reason, Reply, SchemaOnly,
    TextOnly, Tools,
};
use tierline::testing::{Say, Script};
use tierline::{Agent, Chain, Context, Deliverable, Effect, Event, Record, Tier, Tool, ToolError};

const BILL: &str = "The bill came to 42 dollars. What is the total?";
const QUESTION: &str = "What is the total of order A-17?";

struct SmolLm2Large;

impl Model for SmolLm2Large {
    type Level = ForcedTools;

    fn spec(&self) -> ModelSpec {
        ModelSpec::new("SmolLM2-1.7B-Instruct", 2048, 120)
    }
}

struct SmolLm2Small;

impl Model for SmolLm2Small {
    type Level = TextOnly<Self>;

    fn spec(&self) -> ModelSpec {
        ModelSpec::new("SmolLM2-135M-Instruct", 2048, 120)
    }
}

/// The same model, declared with the schema output that llama.cpp gives any model.
struct SmolLm2SmallWithSchemas;

impl Model for SmolLm2SmallWithSchemas {
    type Level = SchemaOnly<Self>;

    fn spec(&self) -> ModelSpec {
        SmolLm2Small.spec()
    }
}

#[derive(Deserialize, JsonSchema)]
struct Order {
    order_id: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
struct Total {
    dollars: i32,
}

async fn lookup_order(_: Context, order: Order) -> Result<&'static str, ToolError> {
    if order.order_id == "A-17" {
        Ok("Order A-17 has a total of 42 dollars.")
    } else {
        Err("no such order".into())
    }
}

fn lookup() -> Tool<(), Order> {
    Tool::new(
        "lookup_order",
        "Look up an order by its id.",
        Effect::Read,
        lookup_order,
    )
}

fn total() -> Deliverable<(), Total> {
    Deliverable::new("submit_total", "Submit the total in dollars.")
}

fn local<H: Host, M: Model>(host: H, url: &str, model: M) -> HttpModel<H::Level<M>, M> {
    Provider::new(host)
        .base_url(url)
        .model(model)
        .temperature(0.0)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let unset = |_| "start this example with examples/local-model/run";
    let (tools_url, text_url) = (
        env::var("TOOLS_URL").map_err(unset)?,
        env::var("TEXT_URL").map_err(unset)?,
    );
    match env::args().nth(1).as_deref() {
        Some("protocols") => protocols(&tools_url).await,
        Some("rates") => rates::measure(&tools_url, &text_url).await,
        _ => guarantees(&tools_url, &text_url).await,
    }
}

async fn guarantees(tools_url: &str, text_url: &str) -> Result<(), Box<dyn Error>> {
    let outage = Script::new([Say::fail(Reason::Unavailable)])
        .serve()
        .await?;
    let failing = Tier::new(
        "simulated-outage",
        local(LlamaCpp, &outage.url(), SmolLm2Large),
    );
    let text_only = Tier::new("text-only", local(LlamaCpp, text_url, SmolLm2Small));
    let capable = Tier::new("tools", local(LlamaCpp, tools_url, SmolLm2Large));

    println!("A deliverable added for the turn, on a chain with a text-only tier:");
    let mixed = Chain::new("mixed", failing.clone())
        .fallback(text_only)
        .fallback(capable.clone())
        .retries(0);
    let agent = Agent::builder("clerk", mixed).build()?;
    let done = agent
        .turn((), BILL)
        .deliverable(total())
        .await?
        .completed()?;
    tell(&done.record);
    println!("  => {:?}", done.output);

    println!("\nThat model has no tools, but it delivers when it is held to the schema:");
    let small = Chain::new("small", local(LlamaCpp, text_url, SmolLm2SmallWithSchemas));
    let agent = Agent::builder("clerk", small)
        .deliverable(total())
        .build()?;
    let done = agent.turn((), BILL).await?.completed()?;
    tell(&done.record);
    println!("  => {:?}", done.output);

    println!("\nAn agent with a lookup tool, which compiles only without that tier:");
    let evidenced = total().check(|turn: Context, total: Total| async move {
        let claim = format!(" {} dollars", total.dollars);
        let is_backed = turn.actions().any(|action| {
            action
                .result()
                .is_some_and(|result| result.contains(&claim))
        });
        if is_backed {
            Ok(())
        } else {
            Err("no lookup gave that total".into())
        }
    });
    let agent = Agent::builder(
        "clerk",
        Chain::new("capable", failing).fallback(capable).retries(0),
    )
    .prompt("Look the order up, then submit its total.")
    .tool(lookup())
    .deliverable(evidenced)
    .max_steps(2)
    .build()?;
    let done = agent.turn((), QUESTION).await?.completed()?;
    tell(&done.record);
    println!("  => {:?}", done.output);
    Ok(())
}

/// Fails the tier `chat` once the lookup is done, so that the turn must move to another protocol.
struct OnlyTheLookup;

impl Policy for OnlyTheLookup {
    fn accept(&self, tier: &str, reply: &Reply) -> Result<(), Failure> {
        let is_late = tier == "chat" && reply.calls().next().is_none();
        if is_late {
            Err(Failure::new(
                Reason::Unavailable,
                "an outage, staged by this example",
            ))
        } else {
            Ok(())
        }
    }
}

/// With no close gate to end the loop, a model this small repeats its lookup unless it is told not
/// to.
async fn last_lookup(turn: Context, order: Order) -> Result<String, ToolError> {
    let found = lookup_order(turn, order).await?;
    Ok(format!(
        "{found}\nThere is nothing more to look up. Reply in a sentence."
    ))
}

async fn protocols(url: &str) -> Result<(), Box<dyn Error>> {
    let chat = Tier::new("chat", local(LlamaCpp, url, SmolLm2Large));
    let responses = Tier::new("responses", local(OpenAi, url, SmolLm2Large));
    let messages = Tier::new("messages", local(Anthropic, url, SmolLm2Large));
    let alone =
        [chat.clone(), responses, messages.clone()].map(|tier| Chain::new("one protocol", tier));
    let switching = Chain::new("two protocols", chat)
        .fallback(messages)
        .retries(0)
        .policy(OnlyTheLookup);
    for chain in alone.into_iter().chain([switching]) {
        println!("{}:", chain.id());
        let agent = Agent::builder(
            "clerk",
            chain
                .widen::<Tools>()
                .attempt_timeout(Duration::from_mins(5)),
        )
        .prompt("Look the order up, then tell the user its total in one sentence.")
        .tool(Tool::new(
            "lookup_order",
            "Look up an order by its id.",
            Effect::Read,
            last_lookup,
        ))
        .max_steps(4)
        .build()?;
        tell(agent.turn((), QUESTION).await?.record());
    }
    Ok(())
}

fn tell(record: &Record) {
    for entry in record.entries() {
        match &entry.event {
            Event::Fallback(fallback) => {
                println!("  moved past {} ({})", fallback.tier, fallback.reason)
            }
            Event::Replied { tier, reply, .. } => {
                let calls: String = reply
                    .calls()
                    .map(|call| format!("{}({})", call.name(), call.arguments()))
                    .collect();
                println!("  {tier}: {}{calls}", reply.text().trim());
            }
            Event::Recovery { round, .. } => {
                println!("  nothing was delivered: recovery round {round}")
            }
            Event::Settled {
                outcome, result, ..
            } => println!("  {outcome}: {result}"),
            _ => {}
        }
    }
}
