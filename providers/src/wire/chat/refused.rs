//! A call that Groq checked and refused.
//!
//! A retry would tell the model nothing, and it would write the same again. So the call becomes the
//! reply, and is answered as any other faulty call is.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::wire::lenient;
use crate::{Exchange, Setting, ToolChoice};

pub(super) struct RefusedCall {
    pub(super) name: String,
    /// As the model wrote them, broken or not.
    pub(super) arguments: String,
}

#[derive(Deserialize)]
struct Written<'a> {
    name: String,
    #[serde(borrow, alias = "parameters")]
    arguments: Option<&'a RawValue>,
}

/// The calls in an error's body, if it has any and the request allowed them.
pub(super) fn calls(body: &str, exchange: &Exchange<'_>) -> Option<Vec<RefusedCall>> {
    let forbidden = Setting::ToolChoice(ToolChoice::None);
    if exchange.tools().is_empty() || exchange.settings().contains(&forbidden) {
        return None;
    }
    let body: Value = serde_json::from_str(body).ok()?;
    let error = &body["error"];
    if error["code"] != "tool_use_failed" {
        return None;
    }
    let generation = error["failed_generation"].as_str()?.trim();
    let calls = as_json(generation).or_else(|| Some(vec![as_text(generation)?]))?;
    (!calls.is_empty()).then_some(calls)
}

/// One call, or a list of them.
fn as_json(generation: &str) -> Option<Vec<RefusedCall>> {
    let written: Vec<Written<'_>> = if generation.starts_with('[') {
        serde_json::from_str(generation).ok()?
    } else {
        vec![serde_json::from_str(generation).ok()?]
    };
    let call = |written: Written<'_>| {
        Some(RefusedCall {
            name: written.name,
            arguments: lenient::string_or_json(written.arguments)
                .ok()?
                .into_owned(),
        })
    };
    written.into_iter().map(call).collect()
}

/// Llama's `<function=NAME>ARGUMENTS</function>`, or the JSON form with broken arguments.
fn as_text(generation: &str) -> Option<RefusedCall> {
    let (name, arguments) = if let Some(tagged) = generation.strip_prefix("<function=") {
        let (name, rest) = tagged.split_at(tagged.find(['>', '{'])?);
        (
            name,
            rest.trim_start_matches('>').strip_suffix("</function>")?,
        )
    } else {
        let named = after(generation, &["{", "\"name\"", ":", "\""])?;
        let (name, rest) = named.split_once('"')?;
        let rest = after(rest, &[",", "\"arguments\"", ":"])?;
        (name, rest.strip_suffix('}').unwrap_or(rest))
    };
    // No arguments would read as `{}`, which the model did not write.
    (!arguments.trim().is_empty()).then(|| RefusedCall {
        name: name.trim().to_owned(),
        arguments: arguments.to_owned(),
    })
}

/// What follows `tokens`, each of which may have white space before it.
fn after<'a>(mut text: &'a str, tokens: &[&str]) -> Option<&'a str> {
    for token in tokens {
        text = text.trim_start().strip_prefix(token)?;
    }
    Some(text)
}
