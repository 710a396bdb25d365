//! rig, whose agent runs the tool loop itself.

use std::future::ready;

use anyhow::Result;
use futures_util::TryStreamExt;
use futures_util::future::LocalBoxFuture;
use reqwest::ClientBuilder;
use rig::AgentBuilder;
use rig::agent::MultiTurnStreamItem;
use rig::http_client::ReqwestClient;
use rig::message::ToolName;
use rig::providers::openai::OpenAIConfig;
use rig::streaming::{Item, StreamEvent};
use rig::tool::{DynamicTool, ToolExecutionError, ToolOutput};

use super::{Client, Outcome};
use crate::workload::{
    API_KEY, MODEL, SYSTEM_PROMPT, TOOLS, Tool, Toolbox, USER_MESSAGE, Workload,
};

pub struct Agent {
    agent: rig::Agent,
    streamed: bool,
}

impl Agent {
    pub fn new(http: ClientBuilder, base_url: &str, workload: Workload) -> Result<Self> {
        let http = ReqwestClient::from(http.build()?);
        let provider = OpenAIConfig::new(API_KEY)
            .with_base_url(base_url)
            .client()
            .with_http(http);
        let tools = TOOLS
            .iter()
            .map(|tool| dynamic_tool(tool, workload.toolbox()))
            .collect::<Result<_>>()?;
        let agent = AgentBuilder::new(provider.chat(MODEL))
            .preamble(SYSTEM_PROMPT.as_str())
            .default_max_turns(workload.script.model_calls())
            .dynamic_tools(tools)
            .build();
        Ok(Self {
            agent,
            streamed: workload.streamed,
        })
    }

    async fn complete(&self) -> Result<String> {
        Ok(self.agent.prompt(USER_MESSAGE).await?.output())
    }

    async fn stream(&self) -> Result<String> {
        let mut items = self.agent.prompt(USER_MESSAGE).stream();
        let mut answer = String::new();
        while let Some(item) = items.try_next().await? {
            if let MultiTurnStreamItem::StreamAssistantItem(Item::Event(StreamEvent::Text {
                text,
                ..
            })) = item
            {
                answer.push_str(&text);
            }
        }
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

fn dynamic_tool(tool: &Tool, toolbox: Toolbox) -> Result<DynamicTool> {
    Ok(DynamicTool::new(
        ToolName::new(tool.name)?,
        tool.description,
        tool.parameters(),
        move |arguments| {
            let result = toolbox
                .call(&arguments)
                .map_err(|error| ToolExecutionError::other(error.to_string()));
            Box::pin(ready(result.map(ToolOutput::text)))
        },
    ))
}
