//! tierline's agent with its default settings: three tiers, breakers and timeouts on, arguments
//! validated.

use std::future::ready;

use anyhow::Result;
use futures_util::future::LocalBoxFuture;
use tierline::providers::host::OpenAiChat;
use tierline::providers::{ForcedTools, HttpModel, Key, Model, ModelSpec, Provider, ToolSpec};
use tierline::{Chain, Effect, Event, Tier, Tool};

use super::{Client, Outcome};
use crate::workload::{API_KEY, MODEL, SYSTEM_PROMPT, TOOLS, USER_MESSAGE, Workload};

pub struct StubModel;

impl Model for StubModel {
    type Level = ForcedTools;

    fn spec(&self) -> ModelSpec {
        ModelSpec::new(MODEL, 1_000_000, 4096)
    }
}

pub fn model(base_url: &str, workload: Workload) -> HttpModel<ForcedTools, StubModel> {
    Provider::new(OpenAiChat)
        .base_url(base_url)
        .key(Key::new(API_KEY))
        .model(StubModel)
        .stream(workload.streamed)
}

pub struct Agent {
    pub agent: tierline::Agent,
    streamed: bool,
}

impl Agent {
    pub fn new(base_url: &str, workload: Workload) -> Result<Self> {
        let tier = |id: &str| Tier::new(id, model(base_url, workload));
        Self::on(
            Chain::new("stub", tier("first"))
                .fallback(tier("second"))
                .fallback(tier("third")),
            workload,
        )
    }

    pub fn on(chain: Chain<ForcedTools>, workload: Workload) -> Result<Self> {
        let tools = TOOLS.map(|tool| {
            let (spec, toolbox) = (
                ToolSpec::new(tool.name, tool.description, tool.parameters()),
                workload.toolbox(),
            );
            Tool::from_spec(spec, Effect::Read, move |_, arguments| {
                ready(toolbox.call(&arguments).map_err(Into::into))
            })
        });
        let agent = tierline::Agent::builder("engineer", chain)
            .prompt(SYSTEM_PROMPT.as_str())
            .max_steps(u32::try_from(workload.script.model_calls())?)
            .dynamic_tools(tools)
            .build()?;
        Ok(Self {
            agent,
            streamed: workload.streamed,
        })
    }

    async fn complete(&self) -> Result<String> {
        Ok(self.agent.turn((), USER_MESSAGE).await?.completed()?.output)
    }

    async fn stream(&self) -> Result<String> {
        let mut events = self.agent.turn((), USER_MESSAGE).stream();
        let mut answer = String::new();
        while let Some(event) = events.next().await {
            if let Event::Text { text, .. } = event {
                answer.push_str(&text);
            }
        }
        events.finish().await?;
        Ok(answer)
    }
}

impl Client for Agent {
    fn turn(&self) -> LocalBoxFuture<'_, Result<Outcome>> {
        Box::pin(async {
            let answer = if self.streamed {
                self.stream().await?
            } else {
                self.complete().await?
            };
            Ok(Outcome::Answer(answer))
        })
    }
}
