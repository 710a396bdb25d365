//! The second way to force a deliverable: the reply is held to its schema, and becomes the call.

use tierline_providers::internal::View;

use crate::facts;
use crate::providers::{
    Content, Message, OutputSchema, Reply, Request, ToolChoice, ToolResult, ToolSpec,
};

/// `request` for a tier that has tools, of which it may now call none.
pub(super) fn beside_tools(request: View<'_>, submission: &ToolSpec) -> Request {
    held_to(submission, request.system, request.messages.to_vec())
        .tools(request.tools.clone())
        .tool_choice(ToolChoice::None)
}

/// `request` for a tier that knows nothing of tools.
pub(super) fn without_tools(request: View<'_>, submission: &ToolSpec) -> Request {
    let history = in_words(request.messages, submission.name());
    held_to(submission, request.system, history)
}

/// The reply as the call that it stands for. Its reasoning belonged to its text, so it is dropped.
pub(super) fn as_submission(reply: Reply, submission: &ToolSpec) -> Reply {
    if reply.calls().next().is_some() {
        return reply;
    }
    Reply::new()
        .with_call(submission.name(), reply.text())
        .with_finish(reply.finish())
}

/// A server that enforces a schema by a grammar does not show it to the model, so the prompt does.
fn held_to(submission: &ToolSpec, system: &str, history: Vec<Message>) -> Request {
    let schema = OutputSchema::new(submission.name(), submission.schema().clone());
    let told = facts::reply_is_the_call(submission);
    Request::from_history(history)
        .system(facts::paragraphs(&[system, &told]))
        .output_schema(schema)
}

/// The conversation with its calls and results as text.
fn in_words(messages: &[Message], submission: &str) -> Vec<Message> {
    let mut history = Vec::new();
    let mut last_reply = None;
    for message in messages {
        match message {
            Message::Assistant(reply) if reply.calls().next().is_some() => {
                history.push(Message::assistant(calls_in_words(reply, submission)));
                last_reply = Some(&**reply);
            }
            Message::Tool(results) => {
                let told = last_reply.map(|reply| results_in_words(reply, results, submission));
                add_user(&mut history, &told.unwrap_or_default());
            }
            Message::User(content) => add_user(&mut history, content),
            other => history.push(other.clone()),
        }
    }
    history
}

/// Some chat templates refuse two user messages in a row.
fn add_user(history: &mut Vec<Message>, content: &[Content]) {
    match history.last_mut() {
        Some(Message::User(earlier)) => earlier.extend_from_slice(content),
        _ => history.push(Message::User(content.to_vec())),
    }
}

fn calls_in_words(reply: &Reply, submission: &str) -> String {
    let mut lines = vec![reply.text()];
    for call in reply.calls() {
        lines.push(if call.name() == submission {
            call.arguments().to_owned()
        } else {
            facts::call_in_words(call.name(), call.arguments())
        });
    }
    lines.join("\n").trim_start().to_owned()
}

fn results_in_words(reply: &Reply, results: &[ToolResult], submission: &str) -> Vec<Content> {
    let mut content = Vec::new();
    for call in reply.calls() {
        let Some(result) = results.iter().find(|result| *result.call == *call.id()) else {
            continue;
        };
        content.push(if call.name() == submission {
            Content::Text(result.text.clone())
        } else {
            Content::text(facts::result_in_words(call.name(), &result.text))
        });
        content.extend_from_slice(&result.files);
    }
    content
}
