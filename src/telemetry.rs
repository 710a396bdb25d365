//! Spans and metrics under OpenTelemetry's GenAI conventions.
//!
//! Metrics are events on the target `tierline::metrics`, with the field prefixes that
//! tracing-opentelemetry's `MetricsLayer` reads, so the library needs no OpenTelemetry crate.

use std::time::Duration;

use serde_json::{Value, json};
use tracing::field::Empty;
use tracing::level_filters::LevelFilter;
use tracing::{Level, Span, event, info_span, warn};

use crate::providers::{Content, Exchange, Failure, Finish, Message, ModelSpec, Reply};
use crate::record::{Action, Attempt, CallOutcome, Compaction, ErrorKind, Fallback};

/// Whether any subscriber may want spans or metrics. If none does, their fields are not gathered.
#[inline]
fn is_wanted() -> bool {
    LevelFilter::current() >= Level::INFO
}

pub(crate) fn turn_span(agent: &str, turn: &str) -> Span {
    if !is_wanted() {
        return Span::none();
    }
    info_span!(
        "invoke_agent",
        otel.name = format_args!("invoke_agent {agent}"),
        otel.status_code = Empty,
        gen_ai.operation.name = "invoke_agent",
        gen_ai.agent.name = agent,
        tierline.turn = turn,
        error.type = Empty,
    )
}

pub(crate) fn turn_failed(span: &Span, kind: ErrorKind) {
    fail(span, &kind.to_string());
}

pub(crate) fn attempt_span(tier: &str, model: &ModelSpec) -> Span {
    if !is_wanted() {
        return Span::none();
    }
    info_span!(
        "chat",
        otel.name = format_args!("chat {}", model.name()),
        otel.kind = "client",
        otel.status_code = Empty,
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = provider_name(model),
        gen_ai.request.model = model.name(),
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        gen_ai.system_instructions = Empty,
        gen_ai.input.messages = Empty,
        gen_ai.output.messages = Empty,
        tierline.tier = tier,
        error.type = Empty,
    )
}

pub(crate) fn attempt_ended(span: &Span, model: &ModelSpec, attempt: &Attempt) {
    if !is_wanted() {
        return;
    }
    let signed = |count: Option<u64>| count.and_then(|count| i64::try_from(count).ok());
    span.record(
        "gen_ai.usage.input_tokens",
        signed(attempt.usage.input_tokens),
    );
    span.record(
        "gen_ai.usage.output_tokens",
        signed(attempt.usage.output_tokens),
    );
    let error = attempt.reason.map(|reason| reason.to_string());
    if let Some(error) = &error {
        fail(span, error);
    }

    macro_rules! measure {
        ($($fields:tt)*) => {
            event!(
                target: "tierline::metrics",
                Level::TRACE,
                $($fields)*,
                "gen_ai.operation.name" = "chat",
                "gen_ai.provider.name" = provider_name(model),
                "gen_ai.request.model" = model.name(),
            )
        };
    }
    measure!(
        "histogram.gen_ai.client.operation.duration" = attempt.total_ms / 1000.0,
        "error.type" = error
    );
    for (kind, tokens) in [
        ("input", attempt.usage.input_tokens),
        ("output", attempt.usage.output_tokens),
    ] {
        if let Some(tokens) = tokens {
            measure!(
                "histogram.gen_ai.client.token.usage" = tokens,
                "gen_ai.token.type" = kind
            );
        }
    }
}

pub(crate) fn attempt_content(span: &Span, exchange: &Exchange<'_>, reply: Option<&Reply>) {
    if span.is_disabled() {
        return;
    }
    let input: Vec<Value> = exchange.messages().iter().filter_map(message).collect();
    span.record(
        "gen_ai.system_instructions",
        json!([text(exchange.system())]).to_string(),
    );
    span.record("gen_ai.input.messages", json!(input).to_string());
    span.record(
        "gen_ai.output.messages",
        reply.map(|reply| json!([assistant(reply)]).to_string()),
    );
}

/// `request` is the id of a relayed request, whose record may lack the fallback's message.
pub(crate) fn fell_back(fallback: &Fallback, request: Option<&str>) {
    let Fallback {
        tier,
        reason,
        message,
        ..
    } = fallback;
    let of = request.map(|id| format!(" for {id}")).unwrap_or_default();
    warn!(%tier, %reason, "moving past tier `{tier}` ({reason}){of}: {message}");
    event!(
        target: "tierline::metrics",
        Level::TRACE,
        "monotonic_counter.tierline.fallbacks" = 1_u64,
        "tierline.tier" = &**tier,
        "tierline.reason" = %reason,
    );
}

pub(crate) fn made_room(compaction: &Compaction) {
    let method = compaction.method;
    warn!(%method, "made room in the conversation: {compaction}");
    event!(
        target: "tierline::metrics",
        Level::TRACE,
        "monotonic_counter.tierline.compactions" = 1_u64,
        "tierline.method" = %method,
    );
}

pub(crate) fn hedge_failed(tier: &str, failure: &Failure) {
    let reason = failure.reason;
    warn!(%tier, %reason, "tier `{tier}` was of no use as a hedge ({reason}): {}", failure.message);
}

pub(crate) fn reader_stalled(timeout: Duration) {
    warn!("stopping a stream that was not read within the reader_timeout of {timeout:?}");
}

pub(crate) fn tool_span(action: &Action) -> Span {
    if !is_wanted() {
        return Span::none();
    }
    info_span!(
        "execute_tool",
        otel.name = format_args!("execute_tool {}", action.tool()),
        otel.status_code = Empty,
        gen_ai.operation.name = "execute_tool",
        gen_ai.tool.name = action.tool(),
        gen_ai.tool.call.id = action.call(),
        gen_ai.tool.call.arguments = Empty,
        gen_ai.tool.call.result = Empty,
        error.type = Empty,
    )
}

pub(crate) fn tool_ended(span: &Span, outcome: CallOutcome, content: Option<(&str, &str)>) {
    if outcome != CallOutcome::Ran {
        fail(span, &outcome.to_string());
    }
    if let Some((arguments, result)) = content {
        span.record("gen_ai.tool.call.arguments", arguments)
            .record("gen_ai.tool.call.result", result);
    }
}

fn fail(span: &Span, error: &str) {
    span.record("otel.status_code", "error")
        .record("error.type", error);
}

fn provider_name(model: &ModelSpec) -> &str {
    match model.provider() {
        "openai-chat" => "openai",
        "azure" | "azure-responses" => "azure.ai.openai",
        "bedrock" => "aws.bedrock",
        "vertex" | "vertex-anthropic" => "gcp.vertex_ai",
        "gemini" => "gcp.gemini",
        "mistral" => "mistral_ai",
        same => same,
    }
}

fn message(message: &Message) -> Option<Value> {
    match message {
        Message::User(content) => {
            let parts: Value = content
                .iter()
                .filter_map(Content::as_text)
                .map(text)
                .collect();
            Some(json!({"role": "user", "parts": parts}))
        }
        Message::Assistant(reply) => Some(assistant(reply)),
        Message::Tool(results) => {
            let parts = results.iter().map(|result| {
                json!({"type": "tool_call_response", "id": result.call, "response": result.text})
            });
            Some(json!({"role": "tool", "parts": parts.collect::<Value>()}))
        }
        _ => None,
    }
}

fn assistant(reply: &Reply) -> Value {
    let mut parts = Vec::new();
    let said = reply.text();
    if !said.is_empty() {
        parts.push(text(&said));
    }
    for call in reply.calls() {
        parts.push(json!({
            "type": "tool_call",
            "id": call.id(),
            "name": call.name(),
            "arguments": call.arguments(),
        }));
    }
    let finish = if reply.finish() == Finish::Length {
        "length"
    } else if reply.calls().next().is_some() {
        "tool_call"
    } else {
        "stop"
    };
    json!({"role": "assistant", "parts": parts, "finish_reason": finish})
}

fn text(content: &str) -> Value {
    json!({"type": "text", "content": content})
}
