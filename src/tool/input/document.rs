//! Finding one's way in a JSON Schema.

use std::sync::LazyLock;
use std::{ptr, slice};

use jsonschema::{Draft, Validator};
use serde_json::{Map, Value};

/// The keywords that jsonschema can explain cheaply, since their errors hold none from deeper in
/// the value.
const ASSERTIONS: &str = "type enum const format required multipleOf minimum maximum \
    exclusiveMinimum exclusiveMaximum minLength maxLength pattern contentEncoding contentMediaType \
    minItems maxItems uniqueItems contains minContains maxContains minProperties maxProperties \
    propertyNames dependentRequired dependencies not";

/// The keywords whose schemas always apply to the same value as their parent.
const ALWAYS: &[&str] = &["allOf"];
/// Those whose schemas may.
const SOMETIMES: &[&str] = &["allOf", "anyOf", "oneOf", "if", "then", "else"];

/// A whole schema, inside which references are resolved.
#[derive(Clone, Copy)]
pub(super) struct Document<'a> {
    pub(super) root: &'a Value,
    pub(super) draft: Draft,
    pub(super) resolve: &'a dyn Fn(&str) -> Option<&'a Value>,
}

impl<'a> Document<'a> {
    /// The schema that `schema` refers to.
    pub(super) fn target(self, schema: &Value) -> Option<&'a Value> {
        let keywords = ["$ref", "$dynamicRef", "$recursiveRef"];
        let reference = keywords.iter().find_map(|keyword| schema.get(keyword))?;
        (self.resolve)(reference.as_str()?)
    }

    /// `schema`, and every schema that may apply to the same value through it.
    pub(super) fn parts(self, schema: &'a Value) -> Vec<&'a Value> {
        self.reachable(schema, SOMETIMES)
    }

    /// The values to which `schema` is limited by `const` or `enum`, if it is.
    pub(super) fn choices(self, schema: &'a Value) -> Option<&'a [Value]> {
        let parts = self.reachable(schema, ALWAYS);
        let keyword = |part: &'a Value| match part.get("const") {
            Some(only) => Some(slice::from_ref(only)),
            None => part["enum"].as_array().map(Vec::as_slice),
        };
        parts.into_iter().find_map(keyword)
    }

    fn reachable(self, schema: &'a Value, keywords: &[&str]) -> Vec<&'a Value> {
        let mut found: Vec<&Value> = Vec::new();
        let mut waiting = vec![schema];
        while let Some(schema) = waiting.pop() {
            if found.iter().any(|known| ptr::eq(*known, schema)) {
                continue;
            }
            found.push(schema);
            if let Some(target) = self.target(schema) {
                waiting.push(target);
            }
            for keyword in keywords {
                match schema.get(keyword) {
                    Some(Value::Array(schemas)) => waiting.extend(schemas.iter().rev()),
                    Some(schema) => waiting.push(schema),
                    None => {}
                }
            }
        }
        found
    }

    /// A validator for what `schema` asks of a value itself, as opposed to its fields and items.
    pub(super) fn assertions(self, schema: &Value) -> Option<Validator> {
        let mut kept = Map::new();
        copy(schema, ASSERTIONS, &mut kept);
        if let Some(Value::Object(dependencies)) = kept.get_mut("dependencies") {
            dependencies.retain(|_, dependency| dependency.is_array());
        }
        if kept.is_empty() {
            return None;
        }
        // A schema under `not`, `contains` or `propertyNames` may refer to a definition.
        if kept.values().any(Value::is_object) {
            copy(self.root, "$defs definitions", &mut kept);
        }
        let options = jsonschema::options().with_draft(self.draft);
        options.build(&Value::Object(kept)).ok()
    }
}

fn copy(from: &Value, keywords: &str, to: &mut Map<String, Value>) {
    for keyword in keywords.split_whitespace() {
        if let Some(value) = from.get(keyword) {
            to.insert(keyword.to_owned(), value.clone());
        }
    }
}

/// The elements of an array. Anything else has none.
pub(super) fn elements(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The entries of an object. Anything else has none.
pub(super) fn entries(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    static EMPTY: LazyLock<Map<String, Value>> = LazyLock::new(Map::new);
    let entries = value.as_object().unwrap_or(&EMPTY).iter();
    entries.map(|(name, value)| (name.as_str(), value))
}
