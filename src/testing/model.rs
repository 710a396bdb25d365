//! A script played in process.

use std::future::pending;
use std::marker::PhantomData;

use serde_json::{Map, json};

use super::script::Fault;
use super::{Say, Script, Seen};
use crate::providers::{
    Adapter, Any, Content, Dynamic, Exchange, Failure, ForcedTools, Level, Message, ModelSpec,
    Reason, Reply, TextOnly, Tools, Usage,
};

/// An adapter at level `L` that plays a [`Script`]. It does no I/O, so it works on a paused clock.
#[derive(Debug)]
pub struct ScriptedModel<L> {
    script: Script,
    spec: ModelSpec,
    level: PhantomData<fn() -> L>,
}

impl Script {
    /// A model that cannot call tools.
    pub fn text_only(&self, name: &str) -> ScriptedModel<TextOnly<Any>> {
        self.at_level(roomy(name))
    }

    /// A model that calls tools and cannot be forced.
    pub fn unforced(&self, name: &str) -> ScriptedModel<Tools> {
        self.at_level(roomy(name))
    }

    /// A model that calls tools and can be forced. It still says only what the script says.
    pub fn forced(&self, name: &str) -> ScriptedModel<ForcedTools> {
        self.at_level(roomy(name))
    }

    /// A model with the capability, window and price of `spec`.
    pub fn dynamic(&self, spec: ModelSpec) -> ScriptedModel<Dynamic> {
        self.at_level(spec)
    }

    fn at_level<L>(&self, spec: ModelSpec) -> ScriptedModel<L> {
        ScriptedModel {
            script: self.clone(),
            spec: spec.with_provider("scripted"),
            level: PhantomData,
        }
    }
}

fn roomy(name: &str) -> ModelSpec {
    ModelSpec::new(name.to_owned(), 10_000_000, 100_000)
}

impl<L: Level> Adapter for ScriptedModel<L> {
    type Level = L;

    fn spec(&self) -> ModelSpec {
        self.spec.clone()
    }

    async fn send(&self, exchange: &Exchange<'_>) -> Result<Reply, Failure> {
        let say = self.script.play(seen(exchange));
        if !say.delay.is_zero() {
            tokio::time::sleep(say.delay).await;
        }
        if !matches!(say.fault, Some(Fault::Fail(_) | Fault::Raw { .. })) {
            exchange.report_usage(Usage::new(say.usage.0, say.usage.1));
            say.words().for_each(|word| exchange.report_text(word));
        }
        let mut failure = match say.fault {
            None => return Ok(reply(say)),
            Some(Fault::Stall) => pending().await,
            Some(Fault::Cut) => Failure::new(Reason::Unavailable, "the scripted stream was cut"),
            Some(Fault::Fail(reason)) => Failure::new(reason, "scripted failure"),
            Some(Fault::Raw { body, .. }) => Failure::new(Reason::BadResponse, body),
        };
        failure.retry_after = say.retry_after;
        Err(failure)
    }
}

fn reply(say: Say) -> Reply {
    let thought = say
        .thought
        .map(|thought| Map::from_iter([("thought".to_owned(), json!(thought))]));
    let reply = thought
        .into_iter()
        .fold(Reply::new(), Reply::with_reasoning);
    let reply = if say.text.is_empty() {
        reply
    } else {
        reply.with_text(say.text)
    };
    say.calls
        .into_iter()
        .fold(reply, |reply, (tool, arguments)| {
            reply.with_call(tool, arguments)
        })
        .with_finish(say.finish)
}

fn seen(exchange: &Exchange<'_>) -> Seen {
    let mut seen = Seen {
        system: exchange.system().to_owned(),
        tools: exchange
            .tools()
            .iter()
            .map(|tool| tool.name().to_owned())
            .collect(),
        forced: exchange.forced_tool().map(str::to_owned),
        body: json!(exchange.messages()),
        ..Seen::default()
    };
    for message in exchange.messages() {
        match message {
            Message::User(content) => seen
                .user
                .push(content.iter().filter_map(Content::as_text).collect()),
            Message::Tool(results) => seen
                .results
                .extend(results.iter().map(|result| result.text.to_string())),
            _ => {}
        }
    }
    seen
}
