//! The parts that every token or step passes through.

#![expect(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

use std::hint::black_box;
use std::sync::Arc;

use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use serde_json::{Value, json};
use tierline::providers::host::AnyHost;
use tierline::providers::{
    Adapter, Capability, Dynamic, Exchange, Failure, Message, ModelSpec, Provider, Reason, Reply,
    Request, ToolResult, ToolSpec,
};
use tierline::{Agent, Chain, Deliverable};
use tierline_providers::internal::{self, Codec};
use tokio::runtime::{Builder, Runtime};

const PROTOCOLS: [&str; 4] = ["openai-chat", "openai", "anthropic", "gemini"];
const NETWORK_CHUNK: usize = 16 << 10;

fn spec(name: &'static str, capability: Capability) -> ModelSpec {
    ModelSpec::new(name, 10_000_000, 4096).with_capability(capability)
}

fn codec(host: &str) -> Codec {
    Codec::of(
        &Provider::new(host.parse::<AnyHost>().unwrap()).model(spec("m", Capability::ForcedTools)),
    )
    .unwrap()
}

fn tool(name: &str) -> ToolSpec {
    let properties = json!({
        "path": {"type": "string"},
        "pattern": {"type": "string"},
        "limit": {"type": "integer"},
    });
    ToolSpec::new(
        name,
        "Search.",
        json!({"type": "object", "required": ["path"], "properties": properties}),
    )
}

fn step() -> [Message; 2] {
    let reply = Reply::new().with_call("tool_0", r#"{"path":"src/main.rs","limit":20}"#);
    let results = reply
        .calls()
        .map(|call| ToolResult::output(call, "a \"quoted\" line\n".repeat(256)))
        .collect();
    [reply.into(), Message::Tool(results)]
}

/// One more step, on a conversation whose earlier steps were already sent.
fn encoding(c: &mut Criterion) {
    let tools: Arc<[ToolSpec]> = (0..8).map(|n| tool(&format!("tool_{n}"))).collect();
    for (host, steps) in PROTOCOLS
        .into_iter()
        .flat_map(|host| [(host, 40), (host, 400)])
    {
        let (codec, issuer) = (codec(host), Arc::from(host));
        let encode = |request: &Request| {
            codec
                .encode(&internal::exchange(request, None, &issuer, false))
                .len()
        };
        let history: Vec<Message> = (0..steps).flat_map(|_| step()).collect();
        let warmed = || {
            let mut request = Request::new("Why?")
                .system("Help. ".repeat(170))
                .tools(tools.clone());
            request.extend(history.clone());
            encode(&request);
            request.extend(step());
            request
        };
        c.bench_function(&format!("encode/{host}/after {steps} steps"), |b| {
            b.iter_batched_ref(warmed, |request| encode(request), BatchSize::PerIteration);
        });
    }
}

fn chat_chunk(delta: &Value, finish: Option<&str>) -> Value {
    let choice = json!({"index": 0, "delta": delta, "finish_reason": finish});
    json!({
        "id": "chatcmpl-1",
        "object": "chat.completion.chunk",
        "created": 1_790_000_000,
        "model": "m",
        "choices": [choice],
    })
}

/// A delta and the last event, with the fields that each provider really sends.
fn text_events(host: &str) -> [Value; 2] {
    let gemini = |finish: Option<&str>| {
        let mut candidate =
            json!({"content": {"parts": [{"text": " word"}], "role": "model"}, "index": 0});
        if let Some(finish) = finish {
            candidate["finishReason"] = json!(finish);
        }
        let usage =
            json!({"promptTokenCount": 900, "candidatesTokenCount": 20, "totalTokenCount": 920});
        json!({
            "candidates": [candidate],
            "usageMetadata": usage,
            "modelVersion": "m",
            "responseId": "r-1",
        })
    };
    match host {
        "openai-chat" => [
            chat_chunk(&json!({"content": " word"}), None),
            chat_chunk(&json!({}), Some("stop")),
        ],
        "openai" => [
            json!({
                "type": "response.output_text.delta",
                "sequence_number": 9,
                "item_id": "msg_1",
                "output_index": 0,
                "content_index": 0,
                "delta": " word",
                "logprobs": [],
            }),
            json!({"type": "response.completed", "response": {"status": "completed", "output": [{
                "type": "message",
                "content": [{"type": "output_text", "text": " word".repeat(1000)}],
            }]}}),
        ],
        "anthropic" => [
            json!({
                "type": "content_block_delta",
                "index": 0,
                "delta": {"type": "text_delta", "text": " word"},
            }),
            json!({"type": "message_stop"}),
        ],
        _ => [gemini(None), gemini(Some("STOP"))],
    }
}

fn frame(event: &Value) -> String {
    format!(
        "{}data: {event}\n\n",
        event["type"]
            .as_str()
            .map(|name| format!("event: {name}\n"))
            .unwrap_or_default()
    )
}

fn decode(c: &mut Criterion, name: &str, host: &str, stream: &str) {
    let (codec, request, issuer) = (codec(host), Request::new("Why?"), Arc::from(host));
    let read = || {
        codec.decode(
            &internal::exchange(&request, None, &issuer, true),
            true,
            stream.as_bytes().chunks(NETWORK_CHUNK),
        )
    };
    assert!(!read().unwrap().is_empty());
    let mut group = c.benchmark_group("decode");
    group
        .throughput(Throughput::BytesDecimal(stream.len() as u64))
        .sample_size(20)
        .bench_function(name, |b| b.iter(read));
}

fn decoding(c: &mut Criterion) {
    for host in PROTOCOLS {
        let [delta, last] = text_events(host);
        decode(
            c,
            &format!("{host}/1000 deltas"),
            host,
            &(frame(&delta).repeat(1000) + &frame(&last)),
        );
    }
    let arguments = |function: Value| {
        frame(&chat_chunk(
            &json!({"tool_calls": [{"index": 0, "function": function}]}),
            None,
        ))
    };
    for megabytes in [1, 10] {
        let stream = [
            arguments(json!({"name": "f", "arguments": r#"{"text":""#})),
            arguments(json!({"arguments": "0123456789".repeat(5)})).repeat(megabytes * 20_000),
            arguments(json!({"arguments": r#""}"#})),
            frame(&chat_chunk(&json!({}), Some("tool_calls"))),
        ];
        decode(
            c,
            &format!("openai-chat/{megabytes} MB of arguments"),
            "openai-chat",
            &stream.concat(),
        );
    }
}

/// Answers at once and remembers nothing, so that only tierline is timed.
struct Instant(ModelSpec, Result<Reply, Failure>);

impl Adapter for Instant {
    type Level = Dynamic;

    fn spec(&self) -> ModelSpec {
        self.0.clone()
    }

    async fn send(&self, _: &Exchange<'_>) -> Result<Reply, Failure> {
        self.1.clone()
    }
}

fn turns(c: &mut Criterion) {
    let runtime: Runtime = Builder::new_current_thread().enable_time().build().unwrap();
    let submits = || {
        Instant(
            spec("able", Capability::ForcedTools),
            Ok(Reply::new().with_call("submit", r#"{"path":"a","limit":2}"#)),
        )
    };
    let failing = |capability| {
        Instant(
            spec("weak", capability),
            Err(Failure::new(Reason::Unavailable, "down")),
        )
    };
    let chains = [
        ("chain/first tier answers", Chain::new("c", submits())),
        (
            "chain/guard skip",
            Chain::new("c", failing(Capability::TextOnly)).fallback(submits()),
        ),
        (
            "chain/fallback",
            Chain::new("c", failing(Capability::ForcedTools)).fallback(submits()),
        ),
    ];
    let request = Request::new("Why?").tools([tool("submit")]);
    for (name, chain) in chains {
        let chain = chain.retries(0).breaker_failures(u32::MAX);
        c.bench_function(name, |b| {
            b.iter(|| {
                runtime
                    .block_on(chain.call(request.clone()).into_future())
                    .unwrap()
            })
        });
    }
    let agent = Agent::builder("x", Chain::new("c", submits()))
        .dynamic_deliverable(Deliverable::from_spec(tool("submit")));
    let agent = agent.build().unwrap();
    c.bench_function("turn/validated submission", |b| {
        b.iter(|| {
            runtime
                .block_on(agent.turn((), black_box("Why?")).into_future())
                .unwrap()
        });
    });
}

/// A turn that ends on a refusal at the last leaf of a recursive union. Its time should grow with
/// the number of leaves, and hardly with their depth.
fn refusals(c: &mut Criterion) {
    let runtime: Runtime = Builder::new_current_thread().enable_time().build().unwrap();
    let condition = json!({"$ref": "#/$defs/condition"});
    let branch = |op: &str| {
        let properties = json!({"op": {"const": op}, "args": {"items": condition}});
        json!({"type": "object", "properties": properties})
    };
    let schema = json!({
        "type": "object",
        "properties": {"where": condition},
        "$defs": {"condition": {"anyOf": [branch("and"), branch("or"), {"type": "string"}]}},
    });
    for (depth, leaves) in [(6, 1000), (60, 1000), (60, 10_000)] {
        let mut args = vec![json!("leaf"); leaves];
        args.push(json!(7));
        for _ in 0..depth {
            args = vec![json!({"op": "or", "args": args})];
        }
        let reply = Reply::new().with_call("submit", json!({"where": args[0]}).to_string());
        let model = Instant(spec("able", Capability::ForcedTools), Ok(reply));
        let deliverable = Deliverable::from_spec(ToolSpec::new("submit", "", schema.clone()));
        let agent = Agent::builder("x", Chain::new("c", model)).dynamic_deliverable(deliverable);
        let agent = agent.build().unwrap();
        let turn = || runtime.block_on(agent.turn((), "Why?").into_future());
        c.bench_function(
            &format!("turn/{leaves} leaves refused at depth {depth}"),
            |b| {
                b.iter(|| turn().unwrap_err());
            },
        );
    }
}

criterion_group!(benches, encoding, decoding, turns, refusals);
criterion_main!(benches);
