//! A script played in process.

use std::future::pending;
use std::marker::PhantomData;

use serde_json::{Map, json};

use super::script::{Fault, halves};
use super::{Say, Script, Seen};
use crate::providers::{
    Adapter, Any, Content, Deliverables, Dynamic, Exchange, Failure, ForcedTools, Level, Message,
    ModelSpec, Reason, Reply, Setting, SetupError, TextOnly, ToolSpec, Tools, Usage,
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

    /// A model that cannot call tools, and can be held to a schema. It still says only what the
    /// script says.
    pub fn schema_only(&self, name: &str) -> ScriptedModel<Deliverables> {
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
            spec: spec.with_provider("scripted").with_files_in_results(true),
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

    fn check_setting(&self, _: &Setting, _: &[ToolSpec]) -> Result<(), SetupError> {
        Ok(())
    }

    async fn send(&self, exchange: &Exchange<'_>) -> Result<Reply, Failure> {
        let say = self.script.play(seen(exchange));
        if !say.delay.is_zero() {
            tokio::time::sleep(say.delay).await;
        }
        if !matches!(say.fault, Some(Fault::Fail(_) | Fault::Raw { .. })) {
            show(&say, exchange);
        }
        let mut failure = match say.fault {
            None => {
                // Like most providers, it counts only a reply that reaches its end.
                exchange.report_usage(Usage::new(say.input_tokens, say.output_tokens));
                return Ok(reply(say));
            }
            Some(Fault::Stall) => pending().await,
            Some(Fault::Cut) => Failure::new(Reason::Unavailable, "the scripted stream was cut"),
            Some(Fault::Fail(reason)) => Failure::new(reason, "scripted failure"),
            Some(Fault::Raw { body, .. }) => Failure::new(Reason::BadResponse, body),
        };
        failure.retry_after = say.retry_after;
        Err(failure)
    }
}

fn show(say: &Say, exchange: &Exchange<'_>) {
    exchange.report_reasoning(say.thought.as_deref().unwrap_or_default());
    for word in say.words() {
        exchange.report_text(word);
    }
    for (index, (tool, arguments)) in say.calls.iter().enumerate() {
        exchange.report_output();
        for half in halves(arguments) {
            exchange.report_arguments(index, tool, half);
        }
    }
}

fn reply(say: Say) -> Reply {
    let mut reply = Reply::new();
    if let Some(thought) = say.thought {
        reply = reply.with_reasoning(Map::from_iter([("thought".to_owned(), json!(thought))]));
    }
    if !say.text.is_empty() {
        reply = reply.with_text(say.text);
    }
    for (tool, arguments) in say.calls {
        reply = reply.with_call(tool, arguments);
    }
    reply.with_finish(say.finish)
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
        output_schema: exchange
            .output_schema()
            .map(|output| output.schema().clone()),
        max_output_tokens: exchange.max_output_tokens(),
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
