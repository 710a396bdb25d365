//! async-openai, with a hand-written tool loop.

use anyhow::{Context, Result, bail};
use async_openai::config::OpenAIConfig;
use async_openai::types::chat::{
    ChatCompletionMessageToolCall, ChatCompletionMessageToolCallChunk,
    ChatCompletionMessageToolCalls, ChatCompletionRequestAssistantMessage,
    ChatCompletionRequestSystemMessage, ChatCompletionRequestToolMessage,
    ChatCompletionRequestUserMessage, ChatCompletionTool, ChatCompletionTools,
    CreateChatCompletionRequest, FunctionObject,
};
use futures_util::TryStreamExt;
use futures_util::future::LocalBoxFuture;
use reqwest::ClientBuilder;

use super::{Client, Outcome};
use crate::workload::{API_KEY, MODEL, SYSTEM_PROMPT, TOOLS, Toolbox, USER_MESSAGE, Workload};

pub struct Loop {
    client: async_openai::Client<OpenAIConfig>,
    tools: Vec<ChatCompletionTools>,
    toolbox: Toolbox,
    streamed: bool,
}

struct Reply {
    text: String,
    calls: Vec<ChatCompletionMessageToolCalls>,
}

impl Loop {
    pub fn new(http: ClientBuilder, base_url: &str, workload: Workload) -> Result<Self> {
        let config = OpenAIConfig::new()
            .with_api_base(base_url)
            .with_api_key(API_KEY);
        let tools = TOOLS.map(|tool| {
            let function = FunctionObject {
                name: tool.name.into(),
                description: Some(tool.description.into()),
                parameters: Some(tool.parameters()),
                strict: None,
            };
            ChatCompletionTools::Function(ChatCompletionTool { function })
        });
        Ok(Self {
            client: async_openai::Client::build(http.build()?, config),
            tools: tools.into(),
            toolbox: workload.toolbox(),
            streamed: workload.streamed,
        })
    }

    async fn complete(&self, request: CreateChatCompletionRequest) -> Result<Reply> {
        let mut response = self.client.chat().create(request).await?;
        let message = response
            .choices
            .pop()
            .context("a reply without choices")?
            .message;
        Ok(Reply {
            text: message.content.unwrap_or_default(),
            calls: message.tool_calls.unwrap_or_default(),
        })
    }

    async fn stream(&self, request: CreateChatCompletionRequest) -> Result<Reply> {
        let mut chunks = self.client.chat().create_stream(request).await?;
        let mut text = String::new();
        let mut calls = Vec::new();
        while let Some(chunk) = chunks.try_next().await? {
            for choice in chunk.choices {
                text.extend(choice.delta.content);
                for fragment in choice.delta.tool_calls.into_iter().flatten() {
                    merge(&mut calls, fragment);
                }
            }
        }
        Ok(Reply {
            text,
            calls: calls
                .into_iter()
                .map(ChatCompletionMessageToolCalls::Function)
                .collect(),
        })
    }

    fn run_tool(
        &self,
        call: &ChatCompletionMessageToolCalls,
    ) -> Result<ChatCompletionRequestToolMessage> {
        let ChatCompletionMessageToolCalls::Function(call) = call else {
            bail!("not a function call")
        };
        let result = self.toolbox.call(&call.function.arguments.parse()?)?;
        Ok(ChatCompletionRequestToolMessage {
            content: result.into(),
            tool_call_id: call.id.clone(),
        })
    }
}

impl Client for Loop {
    fn turn(&self) -> LocalBoxFuture<'_, Result<Outcome>> {
        Box::pin(async {
            let mut messages = vec![
                ChatCompletionRequestSystemMessage::from(SYSTEM_PROMPT.as_str()).into(),
                ChatCompletionRequestUserMessage::from(USER_MESSAGE).into(),
            ];
            loop {
                // The typed API takes each request by value.
                let request = CreateChatCompletionRequest {
                    model: MODEL.into(),
                    messages: messages.clone(),
                    tools: Some(self.tools.clone()),
                    ..Default::default()
                };
                let Reply { text, calls } = if self.streamed {
                    self.stream(request).await?
                } else {
                    self.complete(request).await?
                };
                if calls.is_empty() {
                    return Ok(Outcome::Answer(text));
                }
                let results = calls
                    .iter()
                    .map(|call| self.run_tool(call))
                    .collect::<Result<Vec<_>>>()?;
                let asked = ChatCompletionRequestAssistantMessage {
                    tool_calls: Some(calls),
                    ..Default::default()
                };
                messages.push(asked.into());
                messages.extend(results.into_iter().map(Into::into));
            }
        })
    }
}

/// Appends a streamed fragment to the call that it belongs to.
fn merge(
    calls: &mut Vec<ChatCompletionMessageToolCall>,
    fragment: ChatCompletionMessageToolCallChunk,
) {
    let index = fragment.index as usize;
    if calls.len() <= index {
        calls.resize_with(index + 1, Default::default);
    }
    let call = &mut calls[index];
    call.id.extend(fragment.id);
    if let Some(function) = fragment.function {
        call.function.name.extend(function.name);
        call.function.arguments.extend(function.arguments);
    }
}
