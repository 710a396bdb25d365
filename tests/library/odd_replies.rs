//! Replies that are not what they seem: reasoning in the text, a call in an error, and silence.

use serde_json::json;
use tierline::providers::Reason;
use tierline::record::CallOutcome;
use tierline::testing::{Say, Script};
use tierline::{Agent, Chain, Effect, Event, Record};

use crate::dialects::{delta, finish, read, stream};
use crate::support::*;

/// `content` in deltas of `size` characters.
fn in_pieces(content: &str, size: usize) -> Say {
    let characters: Vec<char> = content.chars().collect();
    let piece = |piece: &[char]| delta(&json!({"content": String::from_iter(piece)}));
    let mut events: Vec<_> = characters.chunks(size).map(piece).collect();
    events.push(finish("stop"));
    stream(&events)
}

/// The record of a turn on one tier, whose tools are the read `lookup` and the write `note`.
async fn turn(host: &str, script: &Script) -> Record {
    let server = script.serve().await.unwrap();
    let note = Runs::default().tool("note", Effect::Write);
    let agent = Agent::builder("x", Chain::new("c", hosted(host, &server.url())).retries(0))
        .dynamic_tools([lookup().erase(), note.erase()])
        .build()
        .unwrap();
    match agent.turn((), "Hi").await {
        Ok(outcome) => outcome.record().clone(),
        Err(error) => error.record().unwrap().clone(),
    }
}

fn note() -> Say {
    Say::call("note", json!({"id": "1"}))
}

#[tokio::test]
async fn only_a_closed_think_block_at_the_start_is_reasoning_however_it_is_split() {
    let quoted = "Write <think>a</think>.";
    let cases = [
        ("<think>é < b</think>\n\nYes", "é < b", "Yes"),
        ("\n<think></think> <think>a</think>", "", "<think>a</think>"),
        ("<think>cut off", "cut off", "<think>cut off"),
        (" <thin", "", " <thin"),
        ("<thinker>", "", "<thinker>"),
        (quoted, "", quoted),
    ];
    for (content, thought, answer) in cases {
        for size in [1, 3, 100] {
            let script = Script::new([in_pieces(content, size)]);
            let server = script.serve().await.unwrap();
            let chain = Chain::new("c", hosted("vllm", &server.url()));
            let mut events = chain.call("Hi").stream();
            let (mut reasoning, mut shown) = (String::new(), String::new());
            while let Some(event) = events.next().await {
                match event {
                    Event::Reasoning { text, .. } => reasoning.push_str(&text),
                    Event::Text { text, .. } => shown.push_str(&text),
                    _ => {}
                }
            }
            let kept = events.finish().await.unwrap().reply.text();
            assert_eq!([reasoning, shown, kept], [thought, answer, answer]);
        }
        let plain = read(
            "vllm",
            Say::raw(200, delta(&json!({"content": content})).to_string()),
        );
        assert_eq!(plain.await.unwrap().reply.text(), answer);
    }
}

#[tokio::test]
async fn a_think_block_and_a_calls_signature_go_back_apart_from_the_text() {
    let signed = json!({"google": {"thought_signature": "S"}});
    let function = json!({"name": "lookup", "arguments": {"id": "1"}});
    let call = json!({"function": function, "extra_content": signed});
    let reply = delta(&json!({"content": "<think>Hm.</think>", "tool_calls": [call]}));
    let script = Script::new([stream(&[reply, finish("stop")]), Say::text("Done.")]);
    turn("vllm", &script).await;
    let sent = &script.requests()[1].body["messages"][1];
    assert_eq!(
        json!([
            sent["content"],
            sent["reasoning"],
            sent["tool_calls"][0]["extra_content"]
        ]),
        json!([null, "Hm.", signed])
    );
}

#[tokio::test]
async fn a_call_that_groq_refused_is_answered_as_a_faulty_call() {
    let error =
        |written: &str| json!({"error": {"code": "tool_use_failed", "failed_generation": written}});
    for written in [
        r#"{"name": "lookup", "arguments": {"order": "1"}}"#,
        r#"[{"name": "lookup", "parameters": {"order": "1"}}]"#,
        r#"{"name": "lookup", "arguments": {"id": "1"}"#,
        r#"{"name": "look_up", "arguments": {"id": "1"}}"#,
        r#"<function=lookup>{"order": "1"}</function>"#,
    ] {
        let body = error(written);
        for refusal in [Say::raw(400, body.to_string()), stream(&[body])] {
            let script = Script::new([refusal, look_up("1"), Say::text("Done.")]);
            let record = turn("groq", &script).await;
            let expected = [CallOutcome::Refused, CallOutcome::Ran];
            assert_eq!(outcomes(&record), expected, "{written}");
        }
    }
    let prose = Script::new([Say::raw(400, error("maybe").to_string())]);
    let record = turn("groq", &prose).await;
    assert_eq!(attempts(&record), [("groq", Some(Reason::BadResponse))]);
}

#[tokio::test]
async fn silence_is_an_answer_only_after_a_write() {
    let bad = Some(Reason::BadResponse);
    for host in PROTOCOLS {
        for (first, reason) in [
            (note(), None),
            (look_up("1"), bad),
            (Say::call("note", "{}"), bad),
        ] {
            let record = turn(host, &Script::new([first, Say::text("")])).await;
            assert_eq!(attempts(&record), [(host, None), (host, reason)]);
        }
    }
    let never_stopped = Script::new([note(), Say::raw(200, "data: [DONE]\n\n")]);
    let record = turn("openai-chat", &never_stopped).await;
    assert_eq!(attempts(&record)[1].1, bad);
}

#[tokio::test]
async fn a_conversation_goes_on_after_silence() {
    let script = Script::new([note(), Say::text(""), Say::text("Yes.")]);
    let history = turn("mistral", &script).await.history();
    let server = script.serve().await.unwrap();
    let agent = Agent::builder("x", Chain::new("c", hosted("mistral", &server.url())));
    let agent = agent.build().unwrap();
    agent.turn((), "Noted?").history(history).await.unwrap();
    let sent = &script.requests()[2].body["messages"];
    assert_eq!(
        [2, 3, 4].map(|at| &sent[at]["role"]),
        ["tool", "assistant", "user"]
    );
}
