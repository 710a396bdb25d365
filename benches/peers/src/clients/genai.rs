//! genai, with a hand-written tool loop.

use anyhow::Result;
use futures_util::TryStreamExt;
use futures_util::future::LocalBoxFuture;
use genai::adapter::AdapterKind;
use genai::chat::{ChatOptions, ChatRequest, ChatStreamEvent, Tool, ToolCall, ToolResponse};
use genai::resolver::{AuthData, Endpoint};
use genai::{ModelIden, ServiceTarget, WebConfig};
use reqwest::ClientBuilder;

use super::{Client, Outcome};
use crate::workload::{API_KEY, MODEL, SYSTEM_PROMPT, TOOLS, Toolbox, USER_MESSAGE, Workload};

pub struct Loop {
    client: genai::Client,
    target: ServiceTarget,
    tools: Vec<Tool>,
    toolbox: Toolbox,
    streamed: bool,
}

enum Reply {
    Answer(String),
    Calls(Vec<ToolCall>),
}

impl Loop {
    pub fn new(http: ClientBuilder, base_url: &str, workload: Workload) -> Result<Self> {
        // The tuning that genai gives a client of its own making.
        let http = WebConfig::default().apply_to_builder(http).build()?;
        let target = ServiceTarget {
            endpoint: Endpoint::from_owned(format!("{base_url}/")),
            auth: AuthData::from_single(API_KEY),
            model: ModelIden::from_static(AdapterKind::OpenAI, MODEL),
        };
        let tools = TOOLS.map(|tool| {
            Tool::new(tool.name)
                .with_description(tool.description)
                .with_schema(tool.parameters())
        });
        Ok(Self {
            client: genai::Client::builder().with_reqwest(http).build()?,
            target,
            tools: tools.into(),
            toolbox: workload.toolbox(),
            streamed: workload.streamed,
        })
    }

    async fn complete(&self, request: ChatRequest) -> Result<Reply> {
        let response = self
            .client
            .exec_chat(self.target.clone(), request, None)
            .await?;
        Ok(if response.tool_calls().is_empty() {
            Reply::Answer(response.into_first_text().unwrap_or_default())
        } else {
            Reply::Calls(response.into_tool_calls())
        })
    }

    async fn stream(&self, request: ChatRequest) -> Result<Reply> {
        let options = ChatOptions::default().with_capture_tool_calls(true);
        let mut response = self
            .client
            .exec_chat_stream(self.target.clone(), request, Some(&options))
            .await?;
        let mut text = String::new();
        let mut calls = Vec::new();
        while let Some(event) = response.stream.try_next().await? {
            match event {
                ChatStreamEvent::Chunk(chunk) => text.push_str(&chunk.content),
                ChatStreamEvent::End(end) => {
                    calls = end.captured_into_tool_calls().unwrap_or_default()
                }
                _ => {}
            }
        }
        Ok(if calls.is_empty() {
            Reply::Answer(text)
        } else {
            Reply::Calls(calls)
        })
    }

    fn run_tool(&self, call: &ToolCall) -> Result<ToolResponse> {
        Ok(ToolResponse::new(
            &call.call_id,
            self.toolbox.call(&call.fn_arguments)?,
        ))
    }
}

impl Client for Loop {
    fn turn(&self) -> LocalBoxFuture<'_, Result<Outcome>> {
        Box::pin(async {
            let mut conversation =
                ChatRequest::from_user(USER_MESSAGE).with_system(SYSTEM_PROMPT.as_str());
            loop {
                // genai takes each request by value.
                let request = conversation.clone().with_tools(self.tools.clone());
                let reply = if self.streamed {
                    self.stream(request).await?
                } else {
                    self.complete(request).await?
                };
                let calls = match reply {
                    Reply::Answer(text) => return Ok(Outcome::Answer(text)),
                    Reply::Calls(calls) => calls,
                };
                let results = calls
                    .iter()
                    .map(|call| self.run_tool(call))
                    .collect::<Result<Vec<_>>>()?;
                conversation = conversation.append_message(calls).append_messages(results);
            }
        })
    }
}
