//! A support desk whose tools note each time that they run.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tierline::agent::{AgentBuilder, Resumed, Turn};
use tierline::providers::{Capability, Dynamic, ForcedTools, Input, ModelSpec};
use tierline::record::{Action, CallOutcome};
use tierline::store::{self, Store};
use tierline::testing::{Say, Script};
use tierline::tool::Approval;
use tierline::{Agent, Chain, Context, Decision, Effect, Error, Outcome, Record, Tool, ToolError};

pub(crate) const HOUR: Duration = Duration::from_hours(1);

/// The turn's context. Clones share what ran.
#[derive(Clone, Debug, Default)]
pub(crate) struct Desk(Arc<Mutex<Vec<Run>>>);

#[derive(Clone, Debug)]
pub(crate) struct Run {
    /// The tool and the order, as in `refund A`.
    pub(crate) what: String,
    pub(crate) key: String,
    pub(crate) actor: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Order {
    pub(crate) order: String,
}

pub(crate) type DeskTool = Tool<Desk, Order>;

impl Desk {
    pub(crate) fn runs(&self) -> Vec<Run> {
        self.0.lock().unwrap().clone()
    }

    pub(crate) fn ran(&self) -> Vec<String> {
        self.runs().into_iter().map(|run| run.what).collect()
    }
}

/// A tool that takes effect at once, and answers after `delay`.
pub(crate) fn slow(name: &'static str, effect: Effect, delay: Duration) -> DeskTool {
    Tool::new(
        name,
        "Acts on an order.",
        effect,
        move |desk: Context<Desk>, Order { order }| async move {
            let (what, actor) = (format!("{name} {order}"), desk.actor().map(str::to_owned));
            desk.0.lock().unwrap().push(Run {
                what: what.clone(),
                key: desk.idempotency_key(),
                actor,
            });
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            Ok::<_, ToolError>(format!("did {what}"))
        },
    )
}

pub(crate) fn lookup() -> DeskTool {
    slow("lookup", Effect::Read, Duration::ZERO)
}

pub(crate) fn note() -> DeskTool {
    slow("note", Effect::Write, Duration::ZERO)
}

pub(crate) fn refund() -> DeskTool {
    slow("refund", Effect::Consequential, Duration::ZERO)
}

pub(crate) fn email() -> DeskTool {
    slow("email", Effect::Consequential, Duration::ZERO).approval(Approval::Draft)
}

pub(crate) fn ask() -> DeskTool {
    Tool::supplied("ask", "Asks the user about an order.", Effect::Read)
}

/// A reply that makes calls written as `refund A`.
pub(crate) fn calls<const N: usize>(calls: [&str; N]) -> Say {
    let calls = calls.into_iter().map(|call| call.split_once(' ').unwrap());
    calls.fold(Say::text(""), |say, (tool, order)| {
        say.and_call(tool, json!({"order": order}))
    })
}

/// Says these, and then "Done."
pub(crate) fn script(replies: impl IntoIterator<Item = Say>) -> Script {
    Script::new(replies.into_iter().chain([Say::text("Done.")]))
}

pub(crate) fn builder(
    model: &Script,
    tools: impl IntoIterator<Item = DeskTool>,
) -> AgentBuilder<ForcedTools, Desk> {
    let chain = Chain::new("chain", model.forced("primary"));
    tools
        .into_iter()
        .fold(Agent::builder("support", chain), AgentBuilder::tool)
}

/// The same on a model that takes files.
pub(crate) fn builder_for_files(
    model: &Script,
    tools: impl IntoIterator<Item = DeskTool>,
) -> AgentBuilder<Dynamic, Desk> {
    let spec = ModelSpec::new("primary", 1_000_000, 1000)
        .with_capability(Capability::ForcedTools)
        .with_images(true)
        .with_pdfs(true);
    Agent::builder("support", Chain::new("chain", model.dynamic(spec)))
        .dynamic_tools(tools.into_iter().map(Tool::erase))
}

/// An agent on a store, with its model and its desk.
pub(crate) struct Office {
    pub(crate) agent: Agent<Desk>,
    pub(crate) model: Script,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) desk: Desk,
}

impl Office {
    pub(crate) fn new(
        tools: impl IntoIterator<Item = DeskTool>,
        replies: impl IntoIterator<Item = Say>,
    ) -> Self {
        Self::on(store::memory(), tools, replies)
    }

    pub(crate) fn on(
        store: Arc<dyn Store>,
        tools: impl IntoIterator<Item = DeskTool>,
        replies: impl IntoIterator<Item = Say>,
    ) -> Self {
        let model = script(replies);
        let agent = builder(&model, tools).store(store.clone()).build().unwrap();
        Self {
            agent,
            model,
            store,
            desk: Desk::default(),
        }
    }

    /// The same office with a new agent, as after a deployment.
    pub(crate) fn redeploy(self, tools: impl IntoIterator<Item = DeskTool>) -> Self {
        Self {
            agent: builder(&self.model, tools)
                .store(self.store.clone())
                .build()
                .unwrap(),
            ..self
        }
    }

    /// The turn with the id `ticket`, which the other methods act on.
    pub(crate) fn turn(&self) -> Turn<Desk> {
        self.agent
            .turn(self.desk.clone(), "Help.")
            .id("ticket")
            .actor("customer")
    }

    pub(crate) async fn run(&self) -> Record {
        record(self.turn().await)
    }

    /// Another turn, which has no actor yet.
    pub(crate) fn ask(&self, id: &str, input: impl Into<Input>) -> Turn<Desk> {
        self.agent.turn(self.desk.clone(), input).id(id)
    }

    pub(crate) fn resume(&self) -> Again {
        self.agent.resume(self.desk.clone(), "ticket")
    }

    pub(crate) fn approve(&self, action: &Action) -> Again {
        self.decide(action.call(), Decision::approve("supervisor"))
    }

    pub(crate) fn decide(&self, call: &str, decision: Decision) -> Again {
        self.agent
            .decide(self.desk.clone(), "ticket", call, decision)
    }

    pub(crate) async fn stored(&self) -> Record {
        self.store.load("ticket").await.unwrap().unwrap()
    }

    /// The tool results in the last request.
    pub(crate) fn told(&self) -> Vec<String> {
        self.model.requests().pop().unwrap().results
    }
}

type Again = Turn<Desk, String, Resumed>;

#[track_caller]
pub(crate) fn record<Out>(ended: Result<Outcome<Out>, Error>) -> Record {
    ended.unwrap().record().clone()
}

pub(crate) fn outcomes(record: &Record) -> Vec<CallOutcome> {
    record.actions().iter().map(Action::outcome).collect()
}

/// The `type` of each event.
pub(crate) fn types(record: &Record) -> Vec<Value> {
    record
        .entries()
        .iter()
        .map(|entry| json!(entry)["type"].take())
        .collect()
}

#[track_caller]
pub(crate) fn assert_says(text: impl fmt::Display, expected: &str) {
    let text = text.to_string();
    assert!(text.contains(expected), "{expected:?} is not in {text:?}");
}
