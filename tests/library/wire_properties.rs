//! Any valid history encodes to a legal request, and a stream decodes alike at any split.

use std::collections::HashSet;
use std::sync::Arc;

use async_openai::types::chat::CreateChatCompletionRequest;
use async_openai::types::responses::CreateResponse;
use proptest::prelude::*;
use serde_json::{Value, json};
use tierline::providers::{Capability, Content, Message, Reply, Request, ToolResult};
use tierline::testing::{Say, Script};
use tierline_providers::internal::{self, Codec};

use crate::support::*;

fn text() -> impl Strategy<Value = String> {
    prop_oneof![
        Just(String::new()),
        Just(" \n".to_owned()),
        "[a-z \"\\\\\n\u{0}é注🚚]{1,12}"
    ]
}

fn calls() -> impl Strategy<Value = Vec<(String, String)>> {
    let name = prop_oneof!["lookup", "[a-z .:é]{0,70}"];
    let arguments = prop_oneof![
        text(),
        Just("[1]".to_owned()),
        text().prop_map(|id| json!({"id": id, "$ref": "x"}).to_string())
    ];
    prop::collection::vec((name, arguments), 0..3)
}

/// A user's message or none, a reply, and the reply's results in reverse order.
fn step() -> impl Strategy<Value = Vec<Message>> {
    (text(), any::<bool>(), text(), calls(), text()).prop_map(
        |(aside, has_files, said, calls, result)| {
            let mut content = vec![Content::text("Hi"), Content::text(aside)];
            if has_files {
                content.extend([Content::image("image/png", b"png"), Content::pdf(b"pdf")]);
            }
            let mut reply = Reply::new().with_text(said);
            for (name, arguments) in calls {
                reply = reply.with_call(name, arguments);
            }
            let mut results: Vec<_> = reply
                .calls()
                .map(|call| ToolResult::error(call, &*result))
                .collect();
            results.reverse();
            let mut messages = vec![Message::user(content), reply.into()];
            if !results.is_empty() {
                messages.push(Message::Tool(results));
            }
            messages
        },
    )
}

fn encode(host: &str, request: &Request, forced: Option<&str>) -> Value {
    let codec = Codec::of(&hosted(host, "http://unused")).unwrap();
    serde_json::from_slice(&codec.encode(&internal::exchange(
        request,
        forced,
        &Arc::from(host),
        false,
    )))
    .unwrap()
}

/// What a provider looks for in a conversation.
enum Item<'a> {
    Text(&'a str),
    Call {
        id: Option<&'a str>,
        name: &'a str,
        arguments: Value,
    },
    Result(&'a str),
}

fn items<'a>(message: &'a Value) -> Vec<Item<'a>> {
    let string = |value: &'a Value| value.as_str().unwrap();
    let call = |id: &'a Value, call: &'a Value, arguments: &'a Value| Item::Call {
        id: id.as_str(),
        name: string(&call["name"]),
        arguments: arguments
            .as_str()
            .map_or(arguments.clone(), |json| json.parse().unwrap()),
    };
    let list = |value: &'a Value| value.as_array().map_or(&[][..], Vec::as_slice);
    let parts = [message].into_iter().chain(
        ["content", "parts", "tool_calls"]
            .into_iter()
            .flat_map(|key| list(&message[key])),
    );
    let found = parts.filter_map(|part| {
        let answered = [
            "/tool_call_id",
            "/tool_use_id",
            "/functionResponse/name",
            "/toolResult/toolUseId",
        ]
        .into_iter()
        .find_map(|at| part.pointer(at));
        if let Some(function) = part.get("functionCall") {
            return Some(call(&Value::Null, function, &function["args"]));
        }
        if let Some(used) = part.get("toolUse") {
            return Some(call(&used["toolUseId"], used, &used["input"]));
        }
        Some(match (part["type"].as_str(), answered) {
            (_, Some(key)) => Item::Result(string(key)),
            (Some("function_call_output"), _) => Item::Result(string(&part["call_id"])),
            (Some("function_call"), _) => call(&part["call_id"], part, &part["arguments"]),
            (Some("function"), _) => call(
                &part["id"],
                &part["function"],
                &part["function"]["arguments"],
            ),
            (Some("tool_use"), _) => call(&part["id"], part, &part["input"]),
            _ => Item::Text(part["text"].as_str().or(part["content"].as_str())?),
        })
    });
    found.collect()
}

fn assert_legal(body: &Value, expected_calls: usize) {
    let messages = ["messages", "input", "contents"]
        .into_iter()
        .find_map(|key| body[key].as_array())
        .unwrap();
    let (mut open, mut ids, mut calls) = (Vec::new(), HashSet::new(), 0);
    for message in messages {
        assert!(!items(message).is_empty(), "an empty message: {message}");
        for item in items(message) {
            match item {
                Item::Text(text) => {
                    assert!(
                        open.is_empty() && !text.trim().is_empty(),
                        "blank or early text: {message}"
                    )
                }
                Item::Result(key) => assert_eq!(open.remove(0), key),
                Item::Call {
                    id,
                    name,
                    arguments,
                } => {
                    assert!(
                        internal::is_legal_name(name) && arguments.is_object(),
                        "{message}"
                    );
                    assert!(id.is_none_or(|id| id.len() == 9
                        && id.chars().all(char::is_alphanumeric)
                        && ids.insert(id)));
                    open.push(id.unwrap_or(name));
                    calls += 1;
                }
            }
        }
    }
    assert_eq!((open.len(), calls), (0, expected_calls));
}

/// The bytes that a simulated provider sends for `say`.
fn stream_of(host: &str, say: Say) -> Vec<u8> {
    let path = match host {
        "openai-chat" => "chat/completions",
        "openai" => "responses",
        "anthropic" => "messages",
        "bedrock" => "model/m/converse-stream",
        _ => "models/m:streamGenerateContent?alt=sse",
    };
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
        .block_on(async {
            let server = Script::new([say]).serve().await.unwrap();
            let client = reqwest::Client::builder()
                .no_proxy()
                .tls_certs_only([])
                .build()
                .unwrap();
            let response = client
                .post(format!("{}/{path}", server.url()))
                .body(r#"{"stream": true}"#)
                .send()
                .await
                .unwrap();
            response.bytes().await.unwrap().into()
        })
}

fn assert_encodes_legally(history: &[Message], forced: Option<&str>) {
    internal::check_history(history).unwrap();
    let mut calls = 0;
    for message in history {
        if let Message::Tool(results) = message {
            calls += results.len();
        }
    }
    let dialects = "azure deepseek groq llama.cpp mistral ollama openrouter vllm";
    for host in PROTOCOLS
        .into_iter()
        .chain(RESELLERS)
        .chain(dialects.split(' '))
    {
        let mut grown = Request::from_history([])
            .system("Help.")
            .tools([lookup_spec()]);
        for message in history {
            encode(host, &grown, None);
            grown.extend([message.clone()]);
        }
        let body = encode(host, &grown, forced);
        let fresh = encode(host, &grown.clone(), forced);
        assert_eq!(body, fresh, "reused bytes differ from fresh ones");
        assert_legal(&body, calls);
        if host == "openai-chat" {
            serde_json::from_value::<CreateChatCompletionRequest>(body).unwrap();
        } else if host == "openai" {
            serde_json::from_value::<CreateResponse>(body).unwrap();
        }
    }
}

/// Converse's own rules: turns alternate, and begin and end with the user's; and documents have
/// names of their own, and text beside them.
fn assert_converse_takes(model: &str, history: &[Message]) {
    let model = provider("bedrock", "http://unused").model(spec(model, Capability::UnforcedTools));
    let (codec, issuer) = (Codec::of(&model).unwrap(), Arc::from("tier"));
    let encode =
        |request: &Request| codec.encode(&internal::exchange(request, None, &issuer, false));
    for tools in [vec![], vec![lookup_spec()]] {
        let has_tools = !tools.is_empty();
        let mut grown = Request::from_history([]).tools(tools);
        for message in history {
            encode(&grown);
            grown.extend([message.clone()]);
        }
        assert_eq!(encode(&grown), encode(&grown.clone()));
        let body: Value = serde_json::from_slice(&encode(&grown)).unwrap();
        let turns = body["messages"].as_array().unwrap();
        assert_eq!(turns.len() % 2, 1);
        let mut names = HashSet::new();
        for (turn, role) in turns.iter().zip(["user", "assistant"].iter().cycle()) {
            let blocks = turn["content"].as_array().unwrap();
            let has = |kind: &str| blocks.iter().any(|block| block.get(kind).is_some());
            assert!(turn["role"] == *role && !blocks.is_empty(), "{turn}");
            assert!(has_tools || !(has("toolUse") || has("toolResult")));
            assert!(!has("document") || (has("text") && !has("toolResult")));
            for name in blocks.iter().filter_map(|it| it.pointer("/document/name")) {
                assert!(names.insert(name.to_string()), "{name} is there twice");
            }
        }
    }
}

/// `bytes` in chunks whose sizes go round `sizes`.
fn split<'a>(mut bytes: &'a [u8], sizes: &[usize]) -> Vec<&'a [u8]> {
    let mut chunks = Vec::new();
    while !bytes.is_empty() {
        let size = sizes[chunks.len() % sizes.len()];
        let (chunk, rest) = bytes.split_at(size.min(bytes.len()));
        chunks.push(chunk);
        bytes = rest;
    }
    chunks
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn any_valid_history_encodes_to_a_legal_request(
        steps in prop::collection::vec(step(), 0..4),
        forces: bool,
    ) {
        let mut history = steps.concat();
        history.push(Message::user("Go on"));
        assert_encodes_legally(&history, forces.then_some("lookup"));
        for model in ["anthropic.claude-x", "meta.llama3"] {
            assert_converse_takes(model, &history);
        }
    }

    #[test]
    fn a_stream_decodes_the_same_at_any_split(
        host in prop::sample::select(&PROTOCOLS[..]),
        (said, id) in (text(), text()),
        line_end in prop::sample::select(&["\n", "\r\n", "\r"][..]),
        sizes in prop::collection::vec(1_usize..40, 1..8),
    ) {
        let say = Say::text(&*said).thinking("hm").and_call("lookup", json!({"id": id}));
        let mut stream = stream_of(host, say);
        if host != "bedrock" {
            stream = String::from_utf8(stream).unwrap().replace('\n', line_end).into();
        }

        let codec = Codec::of(&hosted(host, "http://unused")).unwrap();
        let request = Request::new("Hi");
        let issuer = Arc::from(host);
        let exchange = internal::exchange(&request, None, &issuer, true);
        let reply = codec.decode(&exchange, true, split(&stream, &sizes)).unwrap();
        let deltas = std::mem::take(&mut internal::progress(&exchange).deltas);
        let text = deltas.iter().filter(|delta| matches!(delta.channel, internal::Channel::Text));
        prop_assert_eq!(text.map(|delta| &*delta.text).collect::<String>(), &*said);
        prop_assert_eq!(reply.text(), said);
        prop_assert_eq!(reply.calls().next().unwrap().arguments(), json!({"id": id}).to_string());
        prop_assert_eq!(reply, codec.decode(&exchange, true, [&*stream]).unwrap());
    }
}
