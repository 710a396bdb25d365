//! Arguments and reasoning as they stream, and the preview that is made of them.

use serde_json::{Value, json};
use tierline::hook::{AfterReply, Hook, TurnContext};
use tierline::providers::{Capability, Request};
use tierline::testing::{Say, Script};
use tierline::{Agent, Chain, Deliverable, Event, Events, Preview, ToolError};

use crate::support::*;

/// What a page has after obeying each event.
#[derive(Debug, Default, PartialEq)]
struct Page {
    text: String,
    reasoning: String,
    /// Each call as `tool:arguments`.
    calls: Vec<String>,
    pieces: usize,
    discards: usize,
}

async fn page<T>(events: &mut Events<T>) -> Page {
    let mut page = Page::default();
    while let Some(event) = events.next().await {
        match event {
            Event::Text { text, .. } => page.text += &text,
            Event::Reasoning { text, .. } => page.reasoning += &text,
            Event::Arguments {
                tool, index, text, ..
            } => {
                page.calls
                    .resize(page.calls.len().max(index + 1), String::new());
                if page.calls[index].is_empty() {
                    page.calls[index] = format!("{tool}:");
                }
                page.calls[index] += &text;
                page.pieces += 1;
            }
            Event::Discard => {
                page = Page {
                    discards: page.discards + 1,
                    ..Page::default()
                };
            }
            _ => {}
        }
    }
    page
}

async fn page_from(host: &str, say: Say, is_streamed: bool) -> Page {
    let server = Script::new([say]).serve().await.unwrap();
    let chain = Chain::new("c", hosted(host, &server.url()).stream(is_streamed));
    let mut events = chain
        .call(Request::new("Hi").tools([lookup_spec()]))
        .stream();
    let page = page(&mut events).await;
    let record = json!(events.finish().await.unwrap().record);
    let stored = record["events"].as_array().unwrap();
    assert_eq!(stored.len(), 4, "a delta was stored: {record}");
    page
}

fn stream_of(events: &[Value]) -> Say {
    let frames: Vec<String> = events
        .iter()
        .map(|event| format!("data: {event}\n\n"))
        .collect();
    Say::raw(200, frames.concat())
}

#[tokio::test]
async fn each_calls_arguments_are_shown_once_on_every_protocol() {
    for host in PROTOCOLS {
        for is_streamed in [true, false] {
            let say = look_up("1").and_call("lookup", json!({"id": "2"}));
            let page = page_from(host, say, is_streamed).await;
            assert_eq!(
                page.calls,
                [r#"lookup:{"id":"1"}"#, r#"lookup:{"id":"2"}"#],
                "{host}"
            );
            let in_halves = is_streamed && host != "gemini";
            assert_eq!(page.pieces, if in_halves { 4 } else { 2 }, "{host}");
        }
    }
}

#[tokio::test]
async fn calls_may_interleave_and_be_named_late() {
    let fragment = |index: u32, name: &str, arguments: &str| {
        let call = json!({"index": index, "function": {"name": name, "arguments": arguments}});
        json!({"choices": [{"delta": {"tool_calls": [call]}}]})
    };
    let say = stream_of(&[
        fragment(0, "", r#"{"id":"#),
        fragment(1, "clock", ""),
        fragment(0, "lookup", r#""1"}"#),
        json!({"choices": [{"delta": {}, "finish_reason": "tool_calls"}]}),
    ]);
    let page = page_from("openai-chat", say, true).await;
    assert_eq!(page.calls, [r#"lookup:{"id":"1"}"#, "clock:{}"]);
}

#[tokio::test]
async fn reasoning_is_shown_once_and_apart_from_the_text() {
    let chat = |mut delta: Value| {
        delta["role"] = json!("assistant");
        let last = json!({"delta": {"content": "Hi"}, "finish_reason": "stop"});
        stream_of(&[
            json!({"choices": [{"delta": delta}]}),
            json!({"choices": [last]}),
        ])
    };
    let details = json!([{"type": "reasoning.text", "text": "Hm."}]);
    let completed = json!({"type": "response.completed", "response": {"output": [
        {"type": "reasoning", "summary": [{"text": "Hm."}]},
        {"type": "message", "content": [{"text": "Hi"}]},
    ]}});
    let summary = json!({"type": "response.reasoning_summary_text.delta", "delta": "Hm."});
    let parts = json!([{"text": "Hm.", "thought": true}, {"text": "Hi"}]);
    let cases = [
        ("openai-chat", Say::text("Hi").thinking("Hm.")),
        ("anthropic", Say::text("Hi").thinking("Hm.")),
        (
            "openrouter",
            chat(json!({"reasoning": "Hm.", "reasoning_details": details})),
        ),
        ("openrouter", chat(json!({"reasoning_details": details}))),
        (
            "mistral",
            chat(json!({"content": [{"thinking": [{"text": "Hm."}]}]})),
        ),
        ("openai", stream_of(&[summary, completed.clone()])),
        ("openai", stream_of(&[completed])),
        (
            "gemini",
            stream_of(&[
                json!({"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]}),
            ]),
        ),
    ];
    for (host, say) in cases {
        let page = page_from(host, say, true).await;
        assert_eq!((&*page.reasoning, &*page.text), ("Hm.", "Hi"), "{host}");
    }
}

#[tokio::test]
async fn a_key_is_masked_in_arguments_and_reasoning_wherever_it_is_split() {
    const KEY: &str = "sk-a-key-that-must-not-show";
    for host in ["openai-chat", "openai", "anthropic"] {
        let say = look_up(KEY).thinking(format!("I saw {KEY} in s"));
        let server = Script::new([say]).serve().await.unwrap();
        let model = provider(host, &server.url())
            .key(KEY)
            .model(spec("m", Capability::ForcedTools));
        let page = page(&mut Chain::new("c", model).call("Hi").stream()).await;
        assert_eq!(page.calls, [r#"lookup:{"id":"[redacted]"}"#], "{host}");
        if host != "openai" {
            assert_eq!(page.reasoning, "I saw [redacted] in s");
        }
    }
}

#[tokio::test]
async fn discard_takes_back_arguments_or_reasoning_unless_they_were_buffered() {
    for lost in [look_up("lost"), Say::text("").thinking("lost")] {
        let chain = pair(
            &Script::new([lost.then_cut()]),
            &Script::new([look_up("1")]),
        );
        for (call, discards) in [(chain.call("Hi"), 1), (chain.call("Hi").buffered(), 0)] {
            let page = page(&mut call.stream()).await;
            assert_eq!((page.discards, &*page.reasoning), (discards, ""));
            assert_eq!(page.calls, [r#"lookup:{"id":"1"}"#]);
        }
    }
}

#[tokio::test]
async fn arguments_are_shown_again_when_a_hook_takes_a_reply_back() {
    struct Censor;
    impl Hook for Censor {
        async fn after_reply(
            &self,
            _: &TurnContext,
            reply: &mut AfterReply,
        ) -> Result<(), ToolError> {
            reply.set_text("***");
            Ok(())
        }
    }
    let script = Script::new([Say::text("Rude.").and_call("submit", json!({"cents": 7}))]);
    let agent = Agent::builder("x", Chain::new("c", script.forced("a")));
    let agent = agent
        .hook("censor", Censor)
        .deliverable(total())
        .build()
        .unwrap();
    for turn in [agent.turn((), "Hi"), agent.turn((), "Hi").buffered()] {
        let page = page(&mut turn.stream()).await;
        assert_eq!(page.text, "***");
        assert_eq!(page.calls, [r#"submit:{"cents":7}"#]);
    }
}

#[tokio::test]
async fn a_reply_under_a_schema_streams_as_arguments() {
    let script = Script::new([Say::text(r#"{"cents": 7}"#)]);
    let agent = Agent::builder("x", Chain::new("c", script.schema_only("a"))).deliverable(total());
    let page = page(&mut agent.build().unwrap().turn((), "Hi").stream()).await;
    assert_eq!((&*page.text, page.pieces), ("", 2));
    assert_eq!(page.calls, [r#"submit:{"cents": 7}"#]);
}

#[tokio::test(start_paused = true)]
async fn a_preview_follows_the_submission_through_a_dead_attempt_and_a_refusal() {
    let submits = |value: Value| Say::call("submit", json!({"value": value}));
    let script = Script::new([
        look_up("1"),
        submits(json!(["lost in transit"])).then_cut(),
        submits(json!(["a wrong one", 7])),
        submits(json!(["the right one"])).and_call("submit", json!({"value": ["late"]})),
    ]);
    let agent = Agent::builder("x", Chain::new("c", script.forced("a")))
        .tool(lookup())
        .deliverable::<Vec<String>>(Deliverable::new("submit", ""));
    let mut events = agent.build().unwrap().turn((), "Hi").stream();
    let mut preview = Preview::<Value>::new();
    let mut shown = Vec::new();
    while let Some(event) = events.next().await {
        if preview.update(&event) {
            shown.push(preview.value());
        }
    }
    let expected = json!([
        ["los"],
        ["lost in transit"],
        null,
        ["a "],
        ["a wrong one", 7],
        ["th"],
        ["the right one"],
    ]);
    assert_eq!(json!(shown), expected);
}
