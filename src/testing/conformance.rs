//! One call that holds an adapter to its word.

use serde_json::json;

use crate::providers::{Adapter, Message, Reply, Request, ToolResult, ToolSpec};
use crate::record::Event;
use crate::{Chain, Error};

/// Checks that `adapter` really has the level that it declares, and keeps the rest of the contract.
///
/// It sends a few short requests to whatever the adapter talks to: a real model, or a server that
/// plays [`Script::obedient`](super::Script::obedient). The error lists every check that failed.
///
/// - The text that it streams is the text of its reply.
/// - If it declares tools: it calls one, uses the replayed result, and takes parallel calls that
///   another provider made.
/// - If it declares forcing: it calls a forced tool against a prompt that wants something else.
/// - If it declares schema output: it keeps to a schema against a prompt that wants plain words.
pub async fn conformance(adapter: impl Adapter) -> Result<(), Error> {
    let chain: Chain = Chain::new("conformance", adapter).relabel();
    let mut failures = Vec::new();
    for probe in chain.probe().await? {
        for check in probe.checks {
            if let Some(why) = check.failure {
                failures.push(format!("{}: {why}", check.name));
            }
        }
        if probe.declared.supports_tools()
            && let Err(why) = foreign_history(&chain).await
        {
            failures.push(format!("foreign history: {why}"));
        }
    }
    if let Err(why) = streaming(&chain).await {
        failures.push(format!("streaming: {why}"));
    }
    if failures.is_empty() {
        Ok(())
    } else {
        Err(Error::setup(format!(
            "the adapter does not conform. {}",
            failures.join("; ")
        )))
    }
}

async fn streaming(chain: &Chain) -> Result<(), String> {
    let mut events = chain.call("Say hello.").stream();
    let mut shown = String::new();
    while let Some(event) = events.next().await {
        match event {
            Event::Text { text } => shown.push_str(&text),
            Event::Discard => shown.clear(),
            _ => {}
        }
    }
    let text = events
        .finish()
        .await
        .map_err(|error| error.to_string())?
        .reply
        .text();
    if shown.trim() == text.trim() {
        Ok(())
    } else {
        Err(format!("it showed {shown:?} and replied {text:?}"))
    }
}

async fn foreign_history(chain: &Chain) -> Result<(), String> {
    let clock = ToolSpec::new("clock", "Tell the time.", json!({"type": "object"}));
    let reply = Reply::new()
        .with_call("clock", "")
        .with_call("no such tool", "{\"broken");
    let results = reply
        .calls()
        .map(|call| ToolResult::error(call, "This call did not run."))
        .collect();
    let history = [
        Message::user("What time is it?"),
        reply.into(),
        Message::Tool(results),
    ];
    chain
        .call(Request::from_history(history).tools([clock]))
        .await
        .map(drop)
        .map_err(|error| error.to_string())
}
