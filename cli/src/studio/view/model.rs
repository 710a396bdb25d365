//! The Model panel: what one attempt was sent, and what came back.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::{Value, json};
use tierline::providers::{Message, Reply};
use tierline::record::Offer;
use tierline::{Event, Record};

use super::shown;
use crate::describe;

/// This server ignores a tool that is forced by name, so a forced request offers it no other.
const OFFERS_ONLY_THE_FORCED_TOOL: &str = "llama.cpp";

/// One piece of a conversation.
#[derive(Serialize)]
struct Line {
    role: Role,
    tool: Option<String>,
    text: String,
    is_error: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
enum Role {
    User,
    Assistant,
    Call,
    Result,
}

/// The panel for the request that is the record's entry `at`.
pub(super) fn panel(record: &Record, at: usize) -> Option<Value> {
    let mut events = record.entries().iter().skip(at).map(|entry| &entry.event);
    let Event::Requested {
        attempt: number,
        tier,
        model,
        provider,
        messages,
        forced,
        ..
    } = events.next()?
    else {
        return None;
    };
    let attempt = events.find_map(|event| match event {
        Event::Attempted(attempt) if attempt.attempt == *number => Some(attempt),
        _ => None,
    });
    // A crash can come between an attempt and its reply, and a later request's reply is not this
    // one's.
    let reply = events
        .take_while(|event| !matches!(event, Event::Requested { .. }))
        .find_map(|event| {
            let Event::Replied { reply, .. } = event else {
                return None;
            };
            attempt?.reason.is_none().then_some(reply)
        });

    let start = record.start()?;
    let only = forced
        .as_deref()
        .filter(|_| &**provider == OFFERS_ONLY_THE_FORCED_TOOL);
    let offered = start
        .tools
        .iter()
        .filter(|offer| only.is_none_or(|only| offer.spec.name() == only));
    let history = record.history_at(record.entries()[at].seq);
    Some(json!({
        "tier": tier,
        "model": model,
        "provider": provider,
        "system": shown(&start.system),
        "tools": offered.map(|offer| tool(offer, start.deliverable.as_deref())).collect::<Value>(),
        "forced": forced,
        "messages": messages,
        "sent": conversation(&history),
        "attempt": attempt,
        "reply": reply.map(|reply| reply_lines(reply)),
        "calls": reply.map(|reply| reply.calls().count()),
    }))
}

fn tool(Offer { spec, effect, .. }: &Offer, submission: Option<&str>) -> Value {
    json!({
        "name": spec.name(),
        "effect": if submission == Some(spec.name()) { json!("submission") } else { json!(effect) },
        "description": shown(spec.description()),
        "schema": shown(&format!("{:#}", spec.schema())),
    })
}

fn conversation(history: &[Message]) -> Vec<Line> {
    let mut lines = Vec::new();
    let mut tools = HashMap::new();
    for message in history {
        match message {
            Message::Assistant(reply) => {
                tools.extend(reply.calls().map(|call| (call.id(), call.name())));
                lines.extend(reply_lines(reply));
            }
            Message::Tool(results) => lines.extend(results.iter().map(|result| Line {
                is_error: result.is_error,
                ..Line::new(
                    Role::Result,
                    tools.get(&*result.call).copied(),
                    &result.text,
                )
            })),
            user => lines.push(Line::new(Role::User, None, &describe::said(user))),
        }
    }
    lines
}

fn reply_lines(reply: &Reply) -> Vec<Line> {
    let mut lines = Vec::new();
    let text = reply.text();
    if !text.is_empty() {
        lines.push(Line::new(Role::Assistant, None, &text));
    }
    for call in reply.calls() {
        lines.push(Line::new(Role::Call, Some(call.name()), call.arguments()));
    }
    lines
}

impl Line {
    fn new(role: Role, tool: Option<&str>, text: &str) -> Self {
        Self {
            role,
            tool: tool.map(shown),
            text: shown(text),
            is_error: false,
        }
    }
}
