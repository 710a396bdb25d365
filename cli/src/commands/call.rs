//! `call`: one direct chain call.

use serde_json::{Value, json};
use tierline::Error;
use tierline::chain::Answer;
use tierline::providers::{Reply, Request, ToolCall};

use crate::args::Places;
use crate::terminal::{self, Exit, Format, Plain};
use crate::{describe, setup};

pub(super) async fn call(places: &Places, prompt: String, format: Format) -> Result<Exit, Error> {
    let mut config = places.load_config()?;
    if config.is_shared() {
        config = setup::connect(config, places.open_store().await?).await?;
    }
    let tools: Vec<_> = config
        .tools()
        .await?
        .iter()
        .map(|tool| tool.info().spec.clone())
        .collect();
    match config
        .chain()
        .call(Request::new(prompt).system(config.prompt()).tools(tools))
        .await
    {
        Ok(answer) => {
            format.result(
                || with_tool_calls(answer.record.summary(), &answer.reply),
                || print(&answer),
            );
            Ok(Exit::Completed)
        }
        Err(error) => {
            format.result(
                || with_tool_calls(error.summary(), &Reply::new()),
                || terminal::error(&error),
            );
            Ok(terminal::exit_for(&error))
        }
    }
}

fn with_tool_calls(mut summary: Value, reply: &Reply) -> Value {
    let describe = |call: &ToolCall| {
        let arguments = serde_json::from_str::<Value>(call.arguments()).ok();
        json!({"name": call.name(), "arguments": arguments})
    };
    summary["tool_calls"] = reply.calls().map(describe).collect();
    if let Some(fields) = summary.as_object_mut() {
        fields.remove("actions");
    }
    summary
}

fn print(Answer { reply, record, .. }: &Answer) {
    let text = reply.text();
    if !text.is_empty() {
        terminal::line(Plain(text));
    }
    for call in reply.calls() {
        terminal::line(Plain(format_args!("{} {}", call.name(), call.arguments())));
    }
    terminal::aside(describe::footer(record));
}
