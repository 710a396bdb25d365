//! Whether two input schemas differ in more than what they tell a reader.

use serde_json::{Map, Value, json};

/// The keywords whose value is a schema, or a list of schemas.
const HOLD_SCHEMAS: [&str; 16] = [
    "additionalItems",
    "additionalProperties",
    "allOf",
    "anyOf",
    "contains",
    "contentSchema",
    "else",
    "if",
    "items",
    "not",
    "oneOf",
    "prefixItems",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];

/// The keywords whose value maps names to schemas. One of those names may be `description`.
const NAME_SCHEMAS: [&str; 6] = [
    "$defs",
    "definitions",
    "dependencies",
    "dependentSchemas",
    "patternProperties",
    "properties",
];

pub(crate) fn differ_only_in_descriptions(one: &Value, other: &Value) -> bool {
    let bare = |schema: &Value| {
        let mut schema = schema.clone();
        strip(&mut schema);
        schema
    };
    one == other || bare(one) == bare(other)
}

fn strip(schema: &mut Value) {
    if let Value::Array(schemas) = schema {
        for schema in schemas {
            strip(schema);
        }
        return;
    }
    let Value::Object(keywords) = schema else {
        return;
    };
    keywords.remove("description");
    keywords.remove("title");
    for (keyword, value) in keywords.iter_mut() {
        if HOLD_SCHEMAS.contains(&keyword.as_str()) {
            strip(value);
        } else if NAME_SCHEMAS.contains(&keyword.as_str())
            && let Value::Object(named) = value
        {
            for schema in named.values_mut() {
                strip(schema);
            }
        }
    }
    join_names(keywords);
}

/// schemars lists an enum's plain variants in one `enum`, but gives each that has a doc comment a
/// branch of its own. This puts them all in one sorted list.
fn join_names(keywords: &mut Map<String, Value>) {
    if let Some(Value::Array(values)) = keywords.get_mut("enum") {
        values.sort_by_key(Value::to_string);
    }
    let has_own_rule = keywords.contains_key("type") || keywords.contains_key("enum");
    let Some(Value::Array(branches)) = keywords.get_mut("oneOf") else {
        return;
    };
    let mut names: Vec<Value> = branches.iter().filter_map(names_in).flatten().collect();
    if names.is_empty() {
        return;
    }
    names.sort_by_key(Value::to_string);
    branches.retain(|branch| names_in(branch).is_none());
    if branches.is_empty() && !has_own_rule {
        keywords.remove("oneOf");
        keywords.insert("type".to_owned(), json!("string"));
        keywords.insert("enum".to_owned(), json!(names));
    } else {
        branches.insert(0, json!({"type": "string", "enum": names}));
    }
}

/// The strings that a branch allows, if it says nothing else.
fn names_in(branch: &Value) -> Option<Vec<Value>> {
    if branch.as_object()?.len() != 2 || branch["type"] != "string" {
        return None;
    }
    match branch.get("const") {
        Some(name) => Some(vec![name.clone()]),
        None => branch["enum"].as_array().cloned(),
    }
}

#[cfg(test)]
#[expect(dead_code, reason = "only the types' schemas are used")]
mod tests {
    use schemars::{JsonSchema, schema_for};

    use super::*;

    #[test]
    fn doc_comments_change_nothing_even_on_variants() {
        #[derive(JsonSchema)]
        enum Plain {
            Card,
            Cash,
            Bank,
        }
        /// # How
        /// The way to pay.
        #[derive(JsonSchema)]
        enum Documented {
            /// By card.
            Card,
            Cash,
            Bank,
        }
        let [mut plain, mut documented] = [schema_for!(Plain), schema_for!(Documented)];
        plain.remove("$schema");
        documented.remove("$schema");
        assert_ne!(plain.get("enum"), documented.get("enum"));
        assert!(differ_only_in_descriptions(
            plain.as_value(),
            documented.as_value()
        ));
    }

    #[test]
    fn a_field_or_a_value_that_is_named_description_counts() {
        let changed = [
            (
                json!({"properties": {"description": {"type": "string"}}}),
                json!({"properties": {}}),
            ),
            (
                json!({"const": {"description": "a"}}),
                json!({"const": {"description": "b"}}),
            ),
            (
                json!({"items": {"description": "a"}}),
                json!({"items": {"minimum": 1}}),
            ),
        ];
        for (before, after) in changed {
            assert!(!differ_only_in_descriptions(&before, &after), "{before}");
        }
    }
}
