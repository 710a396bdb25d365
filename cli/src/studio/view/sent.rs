//! A conversation as lines: a reply as the model wrote it, and a history as a provider was sent it.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::Value;
use tierline::providers::{Message, Reply, ToolCall};

use super::files::{File, files, said};
use super::{label, shown};

const MOST_NAME_CHARS: usize = 64;

/// One piece of a conversation.
#[derive(Serialize)]
pub(super) struct Line {
    role: Role,
    tool: Option<String>,
    text: String,
    files: Vec<File>,
    is_error: bool,
    /// The call as the model wrote it, if something else was sent in its place.
    written: Option<String>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Role {
    User,
    Assistant,
    Call,
    Result,
}

/// Who turned the history into a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sender {
    /// One of tierline's protocols, which mends the calls that a provider would reject.
    BuiltIn,
    /// An application's own adapter, which is handed the history as it is.
    Custom,
}

pub(super) fn history(messages: &[Message], sender: Sender) -> Vec<Line> {
    let mut lines = Vec::new();
    let mut tools = HashMap::new();
    for message in messages {
        match message {
            Message::User(content) => {
                let said = said(content);
                lines.push(Line {
                    text: said.text,
                    files: said.files,
                    ..Line::new(Role::User, None, "")
                });
            }
            Message::Assistant(reply) => {
                tools.extend(reply.calls().map(|call| (call.id(), call.name())));
                lines.extend(words(reply));
                lines.extend(reply.calls().map(|call| match sender {
                    Sender::BuiltIn => mended(call),
                    Sender::Custom => as_written(call),
                }));
            }
            Message::Tool(results) => lines.extend(results.iter().map(|result| {
                let tool = tools.get(&*result.call).copied();
                Line {
                    files: files(&result.files),
                    is_error: result.is_error,
                    ..Line::new(Role::Result, tool, &result.text)
                }
            })),
            _ => {}
        }
    }
    lines
}

pub(super) fn reply(reply: &Reply) -> Vec<Line> {
    let mut lines = Vec::from_iter(words(reply));
    lines.extend(reply.calls().map(as_written));
    lines
}

fn words(reply: &Reply) -> Option<Line> {
    let text = reply.text();
    (!text.trim().is_empty()).then(|| Line::new(Role::Assistant, None, &text))
}

fn as_written(call: &ToolCall) -> Line {
    Line::new(Role::Call, Some(call.name()), call.arguments())
}

/// Arguments that are no JSON object go out as an empty one, and an illegal name is made legal.
fn mended(call: &ToolCall) -> Line {
    let parsed = serde_json::from_str::<Value>(call.arguments());
    let is_object = parsed.is_ok_and(|arguments| arguments.is_object());
    let arguments = if is_object { call.arguments() } else { "{}" };
    let name = legal_name(call.name());
    let is_mended = !is_object || name != call.name();
    Line {
        written: is_mended.then(|| shown(&format!("{} {}", call.name(), call.arguments()))),
        ..Line::new(Role::Call, Some(&name), arguments)
    }
}

fn legal_name(name: &str) -> String {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    if starts_well && name.len() <= MOST_NAME_CHARS && name.chars().all(is_legal) {
        return name.to_owned();
    }
    let legal = name.chars().map(|c| if is_legal(c) { c } else { '_' });
    "_".chars().chain(legal).take(MOST_NAME_CHARS).collect()
}

impl Line {
    fn new(role: Role, tool: Option<&str>, text: &str) -> Self {
        Self {
            role,
            tool: tool.map(label),
            text: shown(text),
            files: Vec::new(),
            is_error: false,
            written: None,
        }
    }
}
