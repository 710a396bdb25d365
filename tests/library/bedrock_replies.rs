//! How Bedrock's replies are read.

use std::sync::Arc;

use serde_json::{Value, json};
use tierline::providers::{Finish, Message, Reason, Reply, Request, Usage};
use tierline_providers::internal::{self, Codec, write_frame};

use crate::support::*;

fn event(name: &str, payload: &Value) -> Vec<u8> {
    let headers = [(":message-type", "event"), (":event-type", name)];
    write_frame(&headers, payload.to_string().as_bytes())
}

fn delta(index: usize, delta: &Value) -> Vec<u8> {
    let payload = json!({"contentBlockIndex": index, "delta": delta});
    event("contentBlockDelta", &payload)
}

fn start(index: usize, call: &Value) -> Vec<u8> {
    let payload = json!({"contentBlockIndex": index, "start": {"toolUse": call}});
    event("contentBlockStart", &payload)
}

fn text() -> Vec<u8> {
    delta(0, &json!({"text": "Yes."}))
}

fn stop(reason: &str) -> Vec<u8> {
    event("messageStop", &json!({"stopReason": reason}))
}

fn metadata() -> Vec<u8> {
    let usage = json!({
        "inputTokens": 1,
        "cacheReadInputTokens": 20,
        "cacheWriteInputTokens": 300,
        "outputTokens": 4,
    });
    event("metadata", &json!({"usage": usage}))
}

struct Read {
    reply: Result<Reply, Reason>,
    usage: Usage,
    /// The reply's blocks in the next request.
    replayed: Value,
}

fn read(streamed: bool, body: &[u8]) -> Read {
    let codec = Codec::of(&hosted("bedrock", "http://unused")).unwrap();
    let (mut request, issuer) = (Request::new("Hi"), Arc::from("tier"));
    let exchange = internal::exchange(&request, None, &issuer, true);
    let mut reply = codec.decode(&exchange, streamed, body.chunks(5));
    let usage = internal::progress(&exchange).usage;
    if let Ok(reply) = &mut reply {
        internal::adopt(reply, &exchange);
        request.extend([reply.clone().into(), Message::user("And?")]);
    }
    let next = codec.encode(&internal::exchange(&request, None, &issuer, false));
    let next: Value = serde_json::from_slice(&next).unwrap();
    Read {
        reply: reply.map_err(|failure| failure.reason),
        usage,
        replayed: next["messages"][1]["content"].clone(),
    }
}

fn stream(frames: &[Vec<u8>]) -> Read {
    read(true, &frames.concat())
}

#[test]
fn usage_follows_the_stop_and_counts_what_was_cached() {
    let unknown = event("somethingNew", &json!(7));
    let Read { reply, usage, .. } = stream(&[text(), unknown, stop("end_turn"), metadata()]);
    assert_eq!(reply.unwrap().text(), "Yes.");
    assert_eq!(
        [usage.input_tokens, usage.cached_tokens, usage.output_tokens],
        [Some(321), Some(20), Some(4)]
    );
}

#[test]
fn a_stream_that_is_cut_or_changed_before_its_stop_ends_is_no_reply() {
    let whole = [text(), stop("end_turn")].concat();
    assert!(read(true, &whole).reply.is_ok());
    for at in 1..whole.len() {
        assert_eq!(read(true, &whole[..at]).reply, Err(Reason::Unavailable));
        let mut changed = whole.clone();
        changed[at] ^= 1;
        assert_eq!(read(true, &changed).reply, Err(Reason::BadResponse));
    }
    assert_eq!(
        stream(&[text(), metadata()]).reply,
        Err(Reason::Unavailable)
    );
}

#[test]
fn each_way_to_stop_has_its_outcome_and_is_still_counted() {
    for (reason, expected) in [
        ("stop_sequence", Ok(Finish::Stop)),
        ("max_tokens", Ok(Finish::Length)),
        ("model_context_window_exceeded", Ok(Finish::Length)),
        ("guardrail_intervened", Err(Reason::ContentFilter)),
        ("content_filtered", Err(Reason::ContentFilter)),
        ("malformed_model_output", Err(Reason::BadResponse)),
        ("something_new", Err(Reason::Unavailable)),
    ] {
        let Read { reply, usage, .. } = stream(&[text(), stop(reason), metadata()]);
        assert_eq!(reply.map(|reply| reply.finish()), expected, "{reason}");
        assert_eq!(usage.output_tokens, Some(4));
    }
}

#[test]
fn an_error_in_a_stream_is_read_in_both_its_forms() {
    let exception = [
        (":message-type", "exception"),
        (":exception-type", "throttlingException"),
    ];
    let error = [
        (":message-type", "error"),
        (":error-code", "ValidationException"),
        (":error-message", "Input is too long."),
    ];
    for (frame, reason) in [
        (write_frame(&exception, b"{}"), Reason::RateLimited),
        (write_frame(&error, b""), Reason::ContextOverflow),
        (write_frame(&[], b"{}"), Reason::BadResponse),
    ] {
        assert_eq!(stream(&[text(), frame]).reply, Err(reason));
    }
}

#[test]
fn calls_are_kept_apart_and_one_that_bedrock_ran_is_not_run_again() {
    let input = |index, text: &str| delta(index, &json!({"toolUse": {"input": text}}));
    let read = stream(&[
        start(0, &json!({"name": "first"})),
        start(1, &json!({"name": "search", "type": "server_tool_use"})),
        input(0, r#"{"id":"#),
        input(1, r#"{"query":"x"}"#),
        input(0, "1}"),
        start(2, &json!({"name": "bare"})),
        stop("tool_use"),
    ]);
    let reply = read.reply.unwrap();
    let calls = reply.calls().map(|call| [call.name(), call.arguments()]);
    assert!(calls.eq([["first", r#"{"id":1}"#], ["bare", "{}"]]));
    let orphan = stream(&[input(0, "{}"), stop("tool_use")]);
    assert_eq!(orphan.reply, Err(Reason::BadResponse));
}

#[test]
fn only_signed_or_redacted_reasoning_goes_back() {
    let reasoning = |content: Value| json!({"reasoningContent": content});
    let signed = reasoning(json!({"reasoningText": {"text": "", "signature": "c2ln"}}));
    let redacted = reasoning(json!({"redactedContent": "cmVk"}));
    let unsigned = reasoning(json!({"reasoningText": {"text": "Hm."}}));
    let blocks = json!([signed, redacted, {"text": "Yes."}, unsigned]);
    let plain = json!({"output": {"message": {"content": blocks}}, "stopReason": "end_turn"});
    let streamed = stream(&[
        delta(0, &reasoning(json!({"signature": "c2"}))),
        delta(0, &reasoning(json!({"signature": "ln"}))),
        delta(1, &redacted),
        delta(2, &json!({"text": "Yes."})),
        delta(3, &reasoning(json!({"text": "Hm."}))),
        stop("end_turn"),
    ]);
    for read in [read(false, plain.to_string().as_bytes()), streamed] {
        assert_eq!(read.replayed, json!([signed, redacted, {"text": "Yes."}]));
    }
}
