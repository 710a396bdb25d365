//! Providers want a tool's input to be an object, so any other deliverable is wrapped in one.

use serde_json::{Value, json};

use crate::Chain;
use crate::providers::ToolSpec;
use crate::record::Offer;

/// What only the root of a schema may hold.
const OF_THE_ROOT: [&str; 4] = ["$schema", "$id", "$defs", "definitions"];
const COMBINATORS: [&str; 5] = ["anyOf", "oneOf", "allOf", "enum", "not"];

/// Whether some tier of `chain` cannot be offered `spec` as it is. Only some refuse a union of
/// objects.
pub(super) fn is_needed(spec: &ToolSpec, chain: &Chain) -> bool {
    let schema = spec.schema();
    let is_combined = COMBINATORS.iter().any(|name| schema.get(name).is_some());
    schema["type"] != "object" || (is_combined && chain.check(std::slice::from_ref(spec)).is_err())
}

pub(super) fn wrap(spec: &ToolSpec) -> ToolSpec {
    let mut inner = spec.schema().clone();
    redirect_references(&mut inner);
    let mut wrapper = json!({
        "type": "object",
        "required": [Offer::WRAPPED_IN],
        "additionalProperties": false,
    });
    for keyword in OF_THE_ROOT {
        if let Some(value) = inner.as_object_mut().and_then(|root| root.remove(keyword)) {
            wrapper[keyword] = value;
        }
    }
    wrapper["properties"] = json!({Offer::WRAPPED_IN: inner});
    ToolSpec::new(spec.name(), spec.description(), wrapper)
}

/// The deliverable in a wrapper, or a clause that says why there is none.
pub(super) fn unwrap(arguments: Value) -> Result<Value, String> {
    if let Value::Object(mut fields) = arguments
        && let Some(value) = fields.remove(Offer::WRAPPED_IN)
        && fields.is_empty()
    {
        return Ok(value);
    }
    let field = Offer::WRAPPED_IN;
    Err(format!(
        "they were not an object whose only field is `{field}`"
    ))
}

/// Points each reference into the old root at its new place. Definitions stay where they are.
fn redirect_references(schema: &mut Value) {
    if let Some(Value::String(reference)) = schema.get_mut("$ref")
        && (reference == "#" || reference.starts_with("#/"))
        && !matches!(reference.split('/').nth(1), Some("$defs" | "definitions"))
    {
        reference.insert_str(1, &format!("/properties/{}", Offer::WRAPPED_IN));
    }
    match schema {
        Value::Array(items) => items.iter_mut().for_each(redirect_references),
        Value::Object(fields) => fields.values_mut().for_each(redirect_references),
        _ => {}
    }
}
