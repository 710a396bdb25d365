use serde_json::json;

use super::*;

fn with_field(schema: &Value) -> Value {
    json!({
        "type": "object",
        "properties": {"x": schema},
        "$defs": {"List": {"type": "array"}},
    })
}

#[test]
fn a_string_is_unquoted_only_where_it_cannot_have_been_meant() {
    let (list, text) = (json!({"type": "array"}), json!({"type": "string"}));
    for (schema, is_repaired) in [
        (list.clone(), true),
        (json!({"type": ["array", "null"]}), true),
        (json!({"$ref": "#/$defs/List"}), true),
        (json!({"anyOf": [list, {"type": "null"}]}), true),
        (json!({"allOf": [{"minItems": 1}, list]}), true),
        (text.clone(), false),
        (json!({"type": "object"}), false),
        (json!({"type": ["array", "string"]}), false),
        (json!({"oneOf": [list, text]}), false),
        (json!({"anyOf": [list, {}]}), false),
        (json!({"items": {}}), false),
        (json!({"$ref": "elsewhere.json"}), false),
        (json!({"$ref": "#/properties/x"}), false),
        (json!(true), false),
    ] {
        let repaired = unquote(r#"{"x": "\n [1]"}"#, &with_field(&schema));
        let expected = is_repaired.then_some(r#"{"x":[1]}"#);
        assert_eq!(repaired.as_deref(), expected, "{schema}");
    }
}

#[test]
fn what_is_not_whole_json_is_left_alone() {
    let schema = with_field(&json!({"type": "array"}));
    for written in [r#"{"x": "[1,"}"#, r#"{"x": "[1] [2]"}"#, r#"{"x": "[1]""#] {
        assert_eq!(unquote(written, &schema), None, "{written}");
    }
}

#[test]
fn strings_inside_strings_are_unquoted_and_numbers_keep_their_digits() {
    let schema = with_field(&json!({"type": "array", "items": {"type": "object"}}));
    let item = r#"{"n":25000000000000000001.10}"#;
    let written = json!(json!({"x": json!([item]).to_string()}).to_string());
    assert_eq!(
        unquote(&written.to_string(), &schema),
        Some(format!(r#"{{"x":[{item}]}}"#))
    );
}

#[test]
fn a_union_is_read_by_the_branch_that_the_object_names() {
    let branch = |tag: &str, body: &str| {
        let properties = json!({"kind": {"const": tag}, "body": {"type": body}});
        json!({"type": "object", "required": ["kind"], "properties": properties})
    };
    let schema = json!({"oneOf": [branch("list", "array"), branch("note", "string")]});
    let written = |kind: &str| json!({"kind": kind, "body": "[1]"}).to_string();
    assert_eq!(
        unquote(&written("list"), &schema).as_deref(),
        Some(r#"{"body":[1],"kind":"list"}"#)
    );
    assert_eq!(unquote(&written("note"), &schema), None);
}

#[test]
fn only_a_null_that_the_schema_refuses_is_dropped() {
    let fields = json!({"a": {"type": "integer"}, "b": {"type": ["integer", "null"]}});
    let schema = json!({"type": "array", "items": {"type": "object", "properties": fields}});
    assert_eq!(
        drop_nulls(r#"[{"a": null, "b": null, "c": null}, null]"#, &schema).as_deref(),
        Some(r#"[{"b":null,"c":null},null]"#)
    );
    assert_eq!(drop_nulls(r#"[{"a": 1, "b": null}]"#, &schema), None);
}

#[test]
fn endless_schemas_and_deep_values_end() {
    let itself = json!({"$ref": "#"});
    let fans_out = json!({"allOf": [itself, itself, itself], "items": itself});
    let deep = format!(r#"{}"[]"{}"#, "[".repeat(10_000), "]".repeat(10_000));
    assert_eq!(unquote(&deep, &fans_out), None);
}
