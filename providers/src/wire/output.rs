//! The form in which each host takes a schema for a reply.
//!
//! A rule that a host cannot enforce is told to the model in a description. The close gate still
//! judges the reply by the original.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::row::{Row, SchemaOutput};
use super::schema::{Schema, has_type, portable};
use crate::OutputSchema;

const STRUCTURE: &str =
    "type properties required additionalProperties items enum anyOf $ref $defs definitions";
const OPENAI: &str =
    "const minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minItems maxItems";
const CLAUDE: &str = "const allOf";
const GEMINI: &str = "oneOf prefixItems minItems maxItems minimum maximum $id $anchor";
/// These say nothing that a reply could get wrong.
const ANNOTATIONS: &str =
    "title default examples discriminator deprecated readOnly writeOnly $comment $id";
const FORMATS: &str = "date-time date time duration email hostname ipv4 ipv6 uuid";

/// The `name`, `schema` and `strict` of OpenAI's two protocols.
pub(super) fn openai_format(host: &Row, output: &OutputSchema) -> Value {
    let enforced = match host.schema_output {
        SchemaOutput::Grammar => Some(for_grammar(output.schema())),
        _ => strict(output.schema()),
    };
    json!({
        "name": output.name(),
        "strict": enforced.is_some(),
        "schema": enforced.unwrap_or_else(|| portable(output.schema(), |_| {})),
    })
}

/// Whether [`openai_format`] has the model write `null` for a field that it would leave out.
pub(super) fn fills_in_nulls(host: &Row, output: &OutputSchema) -> bool {
    host.schema_output != SchemaOutput::Grammar && strict(output.schema()).is_some()
}

/// llama.cpp refuses a pattern that is not anchored.
fn for_grammar(schema: &Value) -> Value {
    portable(schema, |schema| {
        let pattern = schema.get("pattern").and_then(Value::as_str);
        if pattern.is_some_and(|pattern| !pattern.starts_with('^') || !pattern.ends_with('$')) {
            schema.remove("pattern");
        }
    })
}

/// The schema under OpenAI's strict rules, if they can hold it. Otherwise it is only advice.
fn strict(root: &Value) -> Option<Value> {
    let mut fits = root["type"] == "object";
    let adapted = portable(root, |schema| {
        let reference = schema.get("$ref").and_then(Value::as_str).unwrap_or("#");
        fits &= reference == "#" || reference.starts_with("#/$defs/");
        fits &= !schema.contains_key("allOf") && close(schema).is_ok();
        keep_only(schema, OPENAI);
        require_every_field(schema);
    });
    fits.then_some(adapted)
}

/// The schema as Claude takes it, or why it does not.
pub(super) fn for_claude(root: &Value) -> Result<Value, &'static str> {
    let mut fault = is_recursive(root).then_some("it refers to itself");
    let adapted = portable(root, |schema| {
        fault = fault.or(close(schema).err());
        keep_only(schema, CLAUDE);
    });
    fault.map_or(Ok(adapted), Err)
}

pub(super) fn for_gemini(root: &Value) -> Value {
    portable(root, |schema| {
        if let Some(only) = schema.remove("const") {
            schema.insert("enum".to_owned(), json!([only]));
        }
        keep_only(schema, GEMINI);
    })
}

/// Lets an object have only the fields that it names. It fails where that would shut out what the
/// schema is for: a closed map could only ever be empty.
fn close(schema: &mut Schema) -> Result<(), &'static str> {
    if !schema.contains_key("anyOf")
        && let Some(branches) = schema.remove("oneOf")
    {
        schema.insert("anyOf".to_owned(), branches);
    }
    state_type(schema);
    let combines = has_any(schema, "anyOf allOf $ref");
    if !has_type(schema, "object") {
        let is_typed = combines || has_any(schema, "type enum const");
        return is_typed.then_some(()).ok_or("a value may be of any type");
    }
    if combines {
        return Err("an object is made of several schemas");
    }
    if has_free_keys(schema) {
        return Err("an object has keys of the model's choosing");
    }
    schema.entry("properties").or_insert_with(|| json!({}));
    schema.insert("additionalProperties".to_owned(), false.into());
    Ok(())
}

fn state_type(schema: &mut Schema) {
    let choices = schema.get("enum").and_then(Value::as_array);
    let is_text = schema.get("const").is_some_and(Value::is_string)
        || choices.is_some_and(|choices| choices.iter().all(Value::is_string));
    if schema.contains_key("properties") {
        schema.entry("type").or_insert("object".into());
    } else if is_text {
        schema.entry("type").or_insert("string".into());
    }
}

fn has_free_keys(schema: &Schema) -> bool {
    let named = schema.get("properties").and_then(Value::as_object);
    let is_named = |name: &str| named.is_some_and(|named| named.contains_key(name));
    let is_a_map = match schema.get("additionalProperties") {
        Some(Value::Bool(false)) => false,
        Some(Value::Object(_)) => true,
        _ => named.is_none_or(Schema::is_empty),
    };
    is_a_map || schema.contains_key("patternProperties") || !required(schema).all(is_named)
}

fn require_every_field(schema: &mut Schema) {
    let required: BTreeSet<String> = required(schema).map(str::to_owned).collect();
    let Some(Value::Object(fields)) = schema.get_mut("properties") else {
        return;
    };
    for (name, field) in &mut *fields {
        let is_nullable = field
            .as_object()
            .is_some_and(|field| has_type(field, "null"));
        if !required.contains(name) && !is_nullable {
            *field = json!({"anyOf": [field.take(), {"type": "null"}]});
        }
    }
    let all = fields.keys().map(String::as_str).collect();
    schema.insert("required".to_owned(), all);
}

/// Keeps the structure and these `keywords`, and moves the other rules into the description.
fn keep_only(schema: &mut Schema, keywords: &str) {
    if schema.contains_key("$ref") {
        return schema.retain(|keyword, _| is_in(keyword, "$ref $defs definitions"));
    }
    let is_text = has_type(schema, "string");
    let mut said = Vec::new();
    if let Some(Value::String(description)) = schema.remove("description") {
        said.push(description);
    }
    schema.retain(|keyword, value| {
        let is_format = keyword == "format";
        let is_kept = is_in(keyword, STRUCTURE)
            || is_in(keyword, keywords)
            || (is_format && value.as_str().is_some_and(|format| is_in(format, FORMATS)));
        // The format of a number, such as `uint32`, only names a Rust type.
        let is_a_rule = !is_in(keyword, ANNOTATIONS) && (is_text || !is_format);
        if !is_kept && is_a_rule {
            said.push(format!("({keyword}: {value})"));
        }
        is_kept
    });
    if !said.is_empty() {
        schema.insert("description".to_owned(), said.join(" ").into());
    }
}

fn is_recursive(root: &Value) -> bool {
    references(root).into_iter().any(|start| {
        let mut seen = BTreeSet::new();
        let mut open = vec![start];
        while let Some(reference) = open.pop() {
            let target = reference.strip_prefix('#').and_then(|at| root.pointer(at));
            let next = target.map(references).unwrap_or_default();
            open.extend(next.into_iter().filter(|next| seen.insert(*next)));
        }
        seen.contains(start)
    })
}

fn references(schema: &Value) -> BTreeSet<&str> {
    let mut found = BTreeSet::new();
    let mut open = vec![schema];
    while let Some(value) = open.pop() {
        found.extend(value["$ref"].as_str());
        match value {
            Value::Array(items) => open.extend(items),
            Value::Object(fields) => open.extend(fields.values()),
            _ => {}
        }
    }
    found
}

fn required(schema: &Schema) -> impl Iterator<Item = &str> {
    let names = schema.get("required").and_then(Value::as_array);
    names.into_iter().flatten().filter_map(Value::as_str)
}

fn has_any(schema: &Schema, keywords: &str) -> bool {
    keywords
        .split(' ')
        .any(|keyword| schema.contains_key(keyword))
}

fn is_in(word: &str, words: &str) -> bool {
    words.split(' ').any(|known| known == word)
}
