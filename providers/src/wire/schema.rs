//! Adapting a schema to a target. Arguments are still validated against the original.

use serde_json::{Map, Value, json};

use crate::{SetupError, ToolSpec};

pub(super) type Schema = Map<String, Value>;

const HOLD_NAMED_SCHEMAS: [&str; 5] = [
    "properties",
    "patternProperties",
    "dependentSchemas",
    "$defs",
    "definitions",
];
const HOLD_SCHEMAS: [&str; 12] = [
    "items",
    "prefixItems",
    "contains",
    "additionalProperties",
    "propertyNames",
    "anyOf",
    "oneOf",
    "allOf",
    "not",
    "if",
    "then",
    "else",
];

/// The schema in the form that every provider takes, after `adapt` has seen each schema inside it.
pub(super) fn portable(schema: &Value, mut adapt: impl FnMut(&mut Schema)) -> Value {
    let mut root = schema.clone();
    if let Value::Object(schema) = &mut root {
        schema.remove("$schema");
        if has_type(schema, "object") {
            schema.entry("properties").or_insert_with(|| json!({}));
        }
    }
    visit(&mut root, &mut adapt);
    root
}

/// Only keywords are followed, so a property that is named `title` or `items` is left alone.
fn visit(node: &mut Value, adapt: &mut dyn FnMut(&mut Schema)) {
    // Several servers read every schema as an object.
    if *node == true {
        *node = json!({});
    }
    match node {
        Value::Array(schemas) => {
            for schema in schemas {
                visit(schema, adapt);
            }
        }
        Value::Object(schema) => {
            if has_type(schema, "array") {
                schema.entry("items").or_insert_with(|| json!({}));
            }
            adapt(schema);
            for (keyword, value) in schema {
                if HOLD_SCHEMAS.contains(&keyword.as_str()) && !value.is_boolean() {
                    visit(value, adapt);
                } else if HOLD_NAMED_SCHEMAS.contains(&keyword.as_str())
                    && let Value::Object(named) = value
                {
                    for schema in named.values_mut() {
                        visit(schema, adapt);
                    }
                }
            }
        }
        _ => {}
    }
}

pub(super) fn has_type(schema: &Schema, name: &str) -> bool {
    match schema.get("type") {
        Some(Value::Array(types)) => types.iter().any(|kind| kind == name),
        kind => kind.is_some_and(|kind| kind == name),
    }
}

pub(super) fn require_plain_root(tool: &ToolSpec) -> Result<(), SetupError> {
    let is_union = |keyword: &&str| tool.schema().get(keyword).is_some();
    match ["anyOf", "oneOf", "allOf", "enum", "not"]
        .into_iter()
        .find(is_union)
    {
        Some(keyword) => Err(inexpressible(
            tool,
            &format!("/{keyword}"),
            "the root must be a plain object",
        )),
        None => Ok(()),
    }
}

pub(super) fn inexpressible(tool: &ToolSpec, path: &str, why: &str) -> SetupError {
    SetupError::new(format!(
        "the schema of the tool `{}` cannot be expressed at `{path}`: {why}",
        tool.name()
    ))
}
