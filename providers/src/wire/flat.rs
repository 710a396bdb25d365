//! A tool's schema in the few keywords that Ollama shows its models.
//!
//! It drops the others without a word, `$ref`, `oneOf` and `const` among them. So references are
//! written out, choices become `anyOf` and `enum`, and other rules move into descriptions. The
//! models on Bedrock that misread a `$ref` are sent this form too.

use serde_json::{Value, json};

use super::Target;
use super::schema::{self, Schema};
use crate::{SetupError, ToolSpec};

/// Writing references out can make a small schema huge.
const MOST_SCHEMAS: usize = 10_000;
const MOST_DEPTH: usize = 64;
/// These give a model nothing to act on.
const UNSAID: &str = "$schema $id $anchor $comment $defs definitions title discriminator";

/// The tool's schema as `target` takes it, flat or not.
pub(super) fn schema_for(target: &Target, tool: &ToolSpec) -> Value {
    // A schema that cannot be flattened has failed `check`.
    let flattened = target.flattens_schemas().then(|| schema_of(tool).ok());
    let schema = flattened.flatten();
    schema::portable(schema.as_ref().unwrap_or(tool.schema()), |_| {})
}

pub(super) fn schema_of(tool: &ToolSpec) -> Result<Value, SetupError> {
    let mut flattener = Flattener {
        tool,
        open: Vec::new(),
        schemas: 0,
    };
    let root = flattener.flatten(tool.schema(), 0)?;
    // Not even `anyOf` is kept at the root.
    if root.contains_key("anyOf") && !root.contains_key("properties") {
        schema::require_plain_root(tool)?;
    }
    Ok(root.into())
}

struct Flattener<'a> {
    tool: &'a ToolSpec,
    /// The references that are being written out.
    open: Vec<&'a str>,
    schemas: usize,
}

impl<'a> Flattener<'a> {
    fn flatten(&mut self, schema: &'a Value, depth: usize) -> Result<Schema, SetupError> {
        self.schemas += 1;
        if self.schemas > MOST_SCHEMAS || depth > MOST_DEPTH {
            let path = self.open.last().unwrap_or(&"#");
            let why = "it is too large with its references written out";
            return Err(schema::inexpressible(self.tool, path, why));
        }
        let mut flat = Schema::new();
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            match (keyword.as_str(), value) {
                ("$ref", Value::String(path)) => join(&mut flat, self.resolve(path, depth)?),
                ("allOf", Value::Array(parts)) => {
                    for part in parts {
                        join(&mut flat, self.flatten(part, depth + 1)?);
                    }
                }
                _ => join(&mut flat, self.keyword(keyword, value, depth + 1)?),
            }
        }
        Ok(flat)
    }

    fn resolve(&mut self, path: &'a str, depth: usize) -> Result<Schema, SetupError> {
        let tool = self.tool;
        let fault = |why| schema::inexpressible(tool, path, why);
        if self.open.contains(&path) {
            return Err(fault("a type may not refer to itself"));
        }
        let target = path
            .strip_prefix('#')
            .and_then(|at| tool.schema().pointer(at));
        let target = target.ok_or_else(|| fault("a reference must be a path in the schema"))?;
        self.open.push(path);
        let flat = self.flatten(target, depth + 1)?;
        self.open.pop();
        Ok(flat)
    }

    /// The keyword that stands for this one, if any does.
    fn keyword(
        &mut self,
        keyword: &str,
        value: &'a Value,
        depth: usize,
    ) -> Result<Option<(String, Value)>, SetupError> {
        let mut flat = |schema| self.flatten(schema, depth).map(Value::Object);
        let described = |rule: &Value| ("description", format!("({keyword}: {rule})").into());
        let (keyword, value) = match (keyword, value) {
            ("type" | "description" | "enum" | "required", _) => (keyword, value.clone()),
            ("const", _) => ("enum", json!([value])),
            ("items", Value::Object(_)) => (keyword, flat(value)?),
            ("anyOf" | "oneOf", Value::Array(branches)) => (
                "anyOf",
                branches.iter().map(flat).collect::<Result<_, _>>()?,
            ),
            ("properties", Value::Object(named)) => {
                let mut properties = Schema::new();
                for (name, property) in named {
                    properties.insert(name.clone(), flat(property)?);
                }
                (keyword, properties.into())
            }
            ("additionalProperties", Value::Object(_)) => described(&flat(value)?),
            ("prefixItems", Value::Array(items)) => {
                described(&items.iter().map(flat).collect::<Result<_, _>>()?)
            }
            ("additionalProperties", _) => return Ok(None),
            _ if UNSAID.split(' ').any(|unsaid| unsaid == keyword) => return Ok(None),
            _ => described(value),
        };
        Ok(Some((keyword.to_owned(), value)))
    }
}

/// Adds the keywords of another schema that also applies.
fn join(schema: &mut Schema, more: impl IntoIterator<Item = (String, Value)>) {
    for (keyword, value) in more {
        match (keyword.as_str(), schema.get_mut(&keyword), value) {
            ("description", Some(Value::String(known)), Value::String(more)) => {
                known.extend([" ", &more]);
            }
            ("required", Some(Value::Array(known)), Value::Array(more)) => known.extend(more),
            ("properties", Some(Value::Object(known)), Value::Object(more)) => known.extend(more),
            (_, _, value) => {
                schema.insert(keyword, value);
            }
        }
    }
}
