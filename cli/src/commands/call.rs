//! `call`: one direct chain call.

use serde_json::{Value, json};
use tierline::Error;
use tierline::chain::Answer;
use tierline::providers::{Reply, Request, ToolCall};

use crate::args::Places;
use crate::describe;
use crate::terminal::{self, Exit, Format, Plain};

pub(super) async fn call(places: &Places, prompt: String, format: Format) -> Result<Exit, Error> {
    let config = places.load_config()?;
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
    let describe = |call: &ToolCall| json!({"name": call.name(), "arguments": serde_json::from_str::<Value>(call.arguments()).ok()});
    summary["tool_calls"] = reply.calls().map(describe).collect();
    summary
        .as_object_mut()
        .and_then(|fields| fields.remove("actions"));
    summary
}

fn print(Answer { reply, record, .. }: &Answer) {
    let calls = reply
        .calls()
        .map(|call| format!("{} {}", call.name(), call.arguments()));
    let lines = [reply.text()]
        .into_iter()
        .chain(calls)
        .filter(|line| !line.is_empty());
    lines.for_each(|line| terminal::line(Plain(line)));
    terminal::aside(describe::footer(record));
}
