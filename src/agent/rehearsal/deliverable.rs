//! The deliverable that a stored turn owed, made again from its record.

use std::future::ready;

use serde_json::{Value, json};

use super::is_same_value;
use crate::providers::ToolSpec;
use crate::record::{Cause, Offer, Record};
use crate::{Deliverable, facts};

/// A submission that the deliverable's check turned down.
struct Rejection {
    value: Value,
    reason: String,
}

/// The deliverable's own spec, without the wrapper that it may have been offered in.
pub(super) fn bare_spec(offer: &Offer) -> ToolSpec {
    let spec = &offer.spec;
    if !offer.wrapped {
        return spec.clone();
    }
    let wrapper = spec.schema();
    let mut schema = wrapper["properties"][Offer::WRAPPED_IN].clone();
    // Whatever else the wrapper has, such as definitions, it took from the schema's root.
    if let (Some(root), Some(wrapper)) = (schema.as_object_mut(), wrapper.as_object()) {
        for (keyword, value) in wrapper {
            if !["type", "required", "additionalProperties", "properties"].contains(&&**keyword) {
                root.insert(keyword.clone(), value.clone());
            }
        }
    }
    restore_references(&mut schema, &format!("#/properties/{}", Offer::WRAPPED_IN));
    ToolSpec::new(spec.name(), spec.description(), schema)
}

fn restore_references(schema: &mut Value, wrapped_root: &str) {
    if let Some(reference) = schema.get_mut("$ref")
        && let Some(path) = reference
            .as_str()
            .and_then(|it| it.strip_prefix(wrapped_root))
    {
        *reference = json!(format!("#{path}"));
    }
    let children: Vec<&mut Value> = match schema {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => return,
    };
    for child in children {
        restore_references(child, wrapped_root);
    }
}

/// The application's check does not run, so this one rejects what the record shows it rejecting.
pub(super) fn checked_as_recorded(
    deliverable: Deliverable,
    record: &Record,
    offer: &Offer,
) -> Deliverable {
    let rejections = rejections(record, offer);
    deliverable.check(move |_, value| {
        let mut rejections = rejections.iter();
        let same = rejections.find(|rejection| is_same_value(&rejection.value, &value));
        ready(same.map_or(Ok(()), |rejection| Err(rejection.reason.as_str().into())))
    })
}

fn rejections(record: &Record, offer: &Offer) -> Vec<Rejection> {
    let preamble = facts::rejected("");
    let mut rejections = Vec::new();
    for action in record.actions() {
        if action.cause() == Some(Cause::Rejected)
            && let Some(arguments) = action.arguments()
            && let Some(value) = arguments.pointer(&offer.deliverable_at())
            && let Some(told) = action.result()
        {
            rejections.push(Rejection {
                value: value.clone(),
                reason: told.strip_prefix(&preamble).unwrap_or(told).to_owned(),
            });
        }
    }
    // A check may reject a value only for coming before the calls that back it up.
    if let Some(accepted) = record.deliverable() {
        rejections.retain(|rejection| !is_same_value(&rejection.value, &accepted));
    }
    rejections
}
