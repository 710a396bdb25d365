//! What a model is told about arguments that are refused.

use proptest::prelude::*;
use schemars::{JsonSchema, schema_for};
use serde_json::{Value, json};
use tierline::providers::ToolSpec;
use tierline::testing::{Say, Script};
use tierline::{Agent, Chain, Deliverable};

use crate::support::*;

/// The arguments as they were delivered, or why they were refused.
fn submit_text(schema: &Value, arguments: &str) -> Result<Value, String> {
    let script = Script::new([Say::call("submit", arguments)]);
    let deliverable = Deliverable::from_spec(ToolSpec::new("submit", "", schema.clone()));
    let agent = Agent::builder("x", Chain::new("c", script.forced("m")));
    let agent = agent.dynamic_deliverable(deliverable).build().unwrap();
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().build().unwrap();
    match runtime.block_on(agent.turn((), "Hi").into_future()) {
        Ok(outcome) => Ok(outcome.completed().unwrap().output),
        Err(_) => {
            let told = script.requests().remove(1).results.remove(0);
            let (_, why) = told.split_once("because ").unwrap();
            Err(why.trim_end_matches('.').to_owned())
        }
    }
}

/// Submits `value` as the field `v`, whose schema `rule` may have `$defs`.
fn submit_field(rule: &Value, value: &Value) -> Result<Value, String> {
    let mut schema = json!({"type": "object", "properties": {"v": rule}});
    if let Some(definitions) = rule.get("$defs") {
        schema["$defs"] = definitions.clone();
    }
    submit_text(&schema, &json!({"v": value}).to_string())
}

#[track_caller]
fn assert_refused(rule: &Value, value: &Value, why: &str) {
    assert_eq!(submit_field(rule, value).unwrap_err(), why, "{rule}");
}

/// An object that must have all of `properties`.
fn object(properties: &Value) -> Value {
    let required: Vec<&String> = properties.as_object().unwrap().keys().collect();
    json!({"type": "object", "properties": properties, "required": required})
}

fn of_type(name: &str) -> Value {
    json!({"type": name})
}

fn schema_of<T: JsonSchema>() -> Value {
    let mut schema = schema_for!(T);
    schema.remove("$schema");
    schema.to_value()
}

fn verdicts(tag: fn(&str) -> Value) -> [Value; 2] {
    let text = of_type("string");
    [
        object(&json!({"outcome": tag("resolve"), "summary": text, "note": text})),
        object(&json!({"outcome": tag("escalate"), "team": text, "urgency": of_type("integer")})),
    ]
}

#[test]
fn a_tag_chooses_the_branch_however_the_union_is_written() {
    let tags: [fn(&str) -> Value; 3] = [
        |name| json!({"const": name}),
        |name| json!({"type": "string", "enum": [name]}),
        |name| json!({"allOf": [{"enum": [name, name.to_uppercase()]}]}),
    ];
    // Its other fields are all those of the branch that was not meant.
    let meant = json!({"outcome": "escalate", "team": "a", "summary": "b", "note": "c"});
    for keyword in ["anyOf", "oneOf"] {
        for [resolve, escalate] in tags.map(verdicts) {
            let union = json!({keyword: [resolve, escalate]});
            let references = json!([{"$ref": "#/$defs/a"}, {"$ref": "#/$defs/b"}]);
            let nullable = json!([of_type("null"), {"$ref": "#/$defs/union"}]);
            for rule in [
                json!({keyword: [escalate, resolve]}),
                json!({keyword: references, "$defs": {"a": resolve, "b": escalate}}),
                json!({"anyOf": nullable, "$defs": {"union": union}}),
                union,
            ] {
                assert_refused(&rule, &meant, r#"at `/v` "urgency" is a required property"#);
            }
        }
    }
}

#[test]
fn a_tag_that_is_unknown_or_missing_is_the_fault() {
    let rule = json!({"oneOf": verdicts(|name| json!({"const": name}))});
    let unknown = r#"at `/v/outcome` the value is not one of "resolve", "escalate""#;
    assert_refused(&rule, &json!({"outcome": "drop", "team": "a"}), unknown);
    let missing = r#"at `/v` "outcome" is a required property"#;
    assert_refused(&rule, &json!({}), missing);
    assert_refused(&rule, &json!({"team": "a", "urgency": 1}), missing);
}

#[test]
#[expect(dead_code, reason = "only the types' schemas are used")]
fn each_of_serdes_representations_names_the_field_of_its_variant() {
    macro_rules! shape {
        ($name:ident, $($representation:tt)*) => {
            #[derive(JsonSchema)]
            #[serde($($representation)*)]
            enum $name {
                Point,
                Circle { radius: u32 },
                Square { side: u32, tilt: u32 },
            }
        };
    }
    shape!(External, deny_unknown_fields);
    shape!(Internal, tag = "kind");
    shape!(Adjacent, tag = "kind", content = "body");
    shape!(Untagged, untagged);

    let external = schema_of::<Option<External>>();
    let adjacent = json!({"kind": "Square", "body": {"side": 1}});
    for (rule, value, path) in [
        (&external, json!({"Square": {"side": 1}}), "/v/Square"),
        (
            &schema_of::<Internal>(),
            json!({"kind": "Square", "side": 1}),
            "/v",
        ),
        (&schema_of::<Adjacent>(), adjacent, "/v/body"),
        (&schema_of::<Untagged>(), json!({"side": 1}), "/v"),
    ] {
        let why = format!(r#"at `{path}` "tilt" is a required property"#);
        assert_refused(rule, &value, &why);
    }
    let unknown = submit_field(&external, &json!({"Oval": {}})).unwrap_err();
    assert_mentions(unknown, &["/v/Oval", "Circle", "Square"]);
    assert_mentions(
        submit_field(&external, &json!("Dot")).unwrap_err(),
        &["Point"],
    );
}

#[test]
fn an_untagged_union_is_told_by_type_then_fields_and_otherwise_in_full() {
    let weight = object(&json!({"grams": of_type("integer"), "unit": {"enum": ["g"]}}));
    let word = json!({"type": "string", "minLength": 2});
    let rule = json!({"anyOf": [object(&json!({"name": {}})), weight, word]});
    let cases = [
        (json!("a"), "at `/v` the value is shorter than 2 characters"),
        (
            json!({"unit": "g"}),
            r#"at `/v` "grams" is a required property"#,
        ),
        (
            json!({"grams": 1, "unit": "lb"}),
            r#"at `/v/unit` the value is not one of "g""#,
        ),
        (
            json!(1),
            "at `/v` the value fits none of its forms (the value is not of type \"object\"; \
             the value is not of type \"string\")",
        ),
    ];
    for (value, why) in cases {
        assert_refused(&rule, &value, why);
    }
    let overlapping = json!({"oneOf": [of_type("integer"), of_type("number")]});
    let why = "at `/v` the value fits more than one of its forms";
    assert_refused(&overlapping, &json!(1), why);
}

/// Work that doubled with each level would never end.
#[test]
fn a_recursive_union_is_judged_and_explained_at_the_greatest_depth() {
    let node = json!({"$ref": "#/$defs/node"});
    // The recursive field is `next`, so one tag sorts before it and one after.
    let tagged = |tag: &str, name: &str| object(&json!({tag: {"const": name}, "next": node}));
    let untagged = |field: &str| object(&json!({"next": node, field: {}}));
    let recursing = object(&json!({"next": node}));
    let late = |field: &str| json!({"allOf": [recursing, object(&json!({field: {}}))]});
    let flattened = |name: &str| {
        let parts = [object(&json!({"kind": {}})), tagged("op", name)];
        json!({"allOf": parts, "unevaluatedProperties": false})
    };
    let unions = [
        [tagged("kind", "a"), tagged("kind", "b")],
        [tagged("op", "a"), tagged("op", "b")],
        [untagged("other"), untagged("op")],
        [late("other"), late("op")],
        [flattened("a"), flattened("b")],
    ];
    let nested = |mut value: Value| {
        for _ in 0..120 {
            value = json!({"kind": "b", "next": value, "op": "b"});
        }
        value
    };
    for keyword in ["anyOf", "oneOf"] {
        for [a, b] in &unions {
            let union = json!({keyword: [a, b, object(&json!({"end": of_type("string")}))]});
            let rule = json!({"$ref": "#/$defs/node", "$defs": {"node": union}});
            submit_field(&rule, &nested(json!({"end": "yes"}))).unwrap();
            let why = submit_field(&rule, &nested(json!({"end": 1}))).unwrap_err();
            let ending = r#"/next/end` the value is not of type "string""#;
            assert!(why.ends_with(ending) && why.len() < 400, "{why}");
        }
    }
}

#[test]
fn every_kind_of_keyword_is_explained() {
    let text = of_type("string");
    let names = json!({"names": {"enum": ["a"]}});
    let cases = [
        (
            json!({"additionalProperties": false}),
            json!({"a/b": 1}),
            "`/v/a~1b` no value",
        ),
        (
            json!({"patternProperties": {"^x": text}}),
            json!({"a": 1, "x": 1}),
            "`/v/x`",
        ),
        (
            json!({"allOf": [object(&json!({"a": {}}))], "unevaluatedProperties": false}),
            json!({"a": 1, "b": 1}),
            "`/v/b` no value",
        ),
        (
            json!({"propertyNames": {"$ref": "#/$defs/names"}, "$defs": names}),
            json!({"b": 1}),
            r#"not one of "a""#,
        ),
        (
            json!({"prefixItems": [{}], "items": text}),
            json!([1, 2]),
            "`/v/1`",
        ),
        (json!({"contains": text}), json!([1]), "`/v`"),
        (json!({"not": text}), json!("a"), "`/v`"),
        (
            json!({"if": text, "else": {"minimum": 2}}),
            json!(1),
            "minimum of 2",
        ),
        (
            json!({"dependentSchemas": {"a": {"required": ["b"]}}}),
            json!({"a": 1}),
            r#""b""#,
        ),
        (
            json!({"$ref": "#name", "$defs": {"a": {"$anchor": "name", "maximum": 0}}}),
            json!(1),
            "maximum",
        ),
    ];
    for (rule, value, words) in cases {
        let why = submit_field(&rule, &value).unwrap_err();
        assert!(why.contains(words) && !why.contains(", and "), "{why}");
    }
    let draft_7 = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$id": "urn:example:pair",
        "type": "object",
        "properties": {"v": {"$ref": "#/definitions/pair", "maxItems": 0}},
        "definitions": {"pair": {"items": [{}, text]}},
    });
    let why = r#"at `/v/1` the value is not of type "string""#;
    assert_eq!(submit_text(&draft_7, r#"{"v": [1, 2]}"#).unwrap_err(), why);
}

#[test]
fn only_the_first_few_faults_are_told() {
    let why = submit_field(&json!({"items": of_type("string")}), &json!(vec![0; 1000]));
    assert_eq!(why.unwrap_err().matches("at `/v/").count(), 5);
}

fn submit_number(literal: &str) -> Result<Value, String> {
    let arguments = format!(r#"{{"note": "\" 1e999 \\", "a": [0.5, {{"n": {literal}}}]}}"#);
    submit_text(&of_type("object"), &arguments).map(|value| value["a"][1]["n"].clone())
}

#[test]
fn a_number_is_kept_exactly_or_refused_by_name() {
    let exact = "0.1 19.99 5.0 1e3 -2.5E-7 1e23 -0 0e999 0.30000000000000004 3.141592653589793 \
        1.50000000000000000000 18446744073709551615 -9223372036854775808 5e-324";
    for literal in exact.split_whitespace() {
        assert_eq!(submit_number(literal), Ok(literal.parse().unwrap()));
    }
    for (literal, change) in [
        ("99999999999999999999", "is an integer of more than 64 bits"),
        ("-9223372036854775809", "is an integer of more than 64 bits"),
        ("1e999", "is too large"),
        ("1e-999", "would be rounded to 0.0"),
        ("1e-99999999999999999999", "would be rounded to 0.0"),
        (
            "9007199254740993.0",
            "would be rounded to 9007199254740992.0",
        ),
        ("1.000000000000000001", "would be rounded to 1.0"),
        (
            "3.141592653589793238",
            "would be rounded to 3.141592653589793",
        ),
    ] {
        let why = format!("at `/a/1/n` the number cannot be kept exactly: it {change}");
        assert_eq!(submit_number(literal), Err(why));
    }
    let in_a_list = submit_text(&of_type("object"), r#"{"a": [1, 1e999]}"#);
    assert_mentions(in_a_list.unwrap_err(), &["`/a/1`"]);
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn any_float_passes_as_json_libraries_write_it(number in any::<f64>()) {
        let written = json!(number);
        prop_assert_eq!(submit_number(&written.to_string()), Ok(written));
    }
}
