//! What a schema says of one place in a value. Whatever is not understood allows anything, so a
//! refusal is always certain.

use std::collections::BTreeMap;
use std::ptr;

use serde_json::Value;
use serde_json::value::RawValue;

/// These stop a schema whose references lead in circles, or fan out without end.
const MAX_DEPTH: usize = 32;
const MAX_STEPS: usize = 2000;

pub(super) type Fields<'a> = BTreeMap<String, &'a RawValue>;

/// A valid value satisfies one of these schemas. With `None` it may be anything, and with none at
/// all there is no valid value.
type Options<'a> = Option<Vec<&'a Value>>;

pub(super) struct Place<'a> {
    root: &'a Value,
    options: Options<'a>,
}

impl<'a> Place<'a> {
    pub(super) fn root(root: &'a Value) -> Self {
        Self {
            root,
            options: Some(vec![root]),
        }
    }

    /// Whether some values are valid here, and perhaps not all.
    pub(super) fn is_constrained(&self) -> bool {
        self.options
            .as_ref()
            .is_some_and(|options| !options.is_empty())
    }

    /// Whether no value of this JSON type is valid here, though others are.
    pub(super) fn refuses(&self, kind: &str) -> bool {
        let own = |schema| (!allows(schema, kind)).then(Vec::new);
        self.is_constrained()
            && self
                .narrow(&own)
                .options
                .is_some_and(|left| left.is_empty())
    }

    /// The place of a field, in an object that has these `fields`.
    pub(super) fn field(&self, name: &str, fields: &Fields<'_>) -> Self {
        self.narrow(&|schema| {
            if !allows(schema, "object") || is_another_branch(schema, fields) {
                return Some(Vec::new());
            }
            let unnamed = || match schema.get("patternProperties") {
                Some(_) => None,
                None => schema.get("additionalProperties"),
            };
            Some(vec![schema["properties"].get(name).or_else(unnamed)?])
        })
    }

    pub(super) fn item(&self, index: usize) -> Self {
        self.narrow(&|schema| {
            if !allows(schema, "array") {
                return Some(Vec::new());
            }
            let item = match schema["prefixItems"].get(index).or(schema.get("items"))? {
                Value::Array(tuple) => tuple.get(index)?,
                item => item,
            };
            Some(vec![item])
        })
    }

    /// Combines what `own` says of each schema that applies here.
    fn narrow(&self, own: &dyn Fn(&'a Value) -> Options<'a>) -> Self {
        let mut search = Search {
            root: self.root,
            own,
            steps_left: MAX_STEPS,
        };
        let options = self.options.as_ref();
        Self {
            root: self.root,
            options: options.and_then(|options| search.any(options.iter().copied(), MAX_DEPTH)),
        }
    }
}

struct Search<'a, 's> {
    root: &'a Value,
    own: &'s dyn Fn(&'a Value) -> Options<'a>,
    steps_left: usize,
}

impl<'a> Search<'a, '_> {
    fn any(&mut self, schemas: impl Iterator<Item = &'a Value>, depth: usize) -> Options<'a> {
        let mut options: Vec<&Value> = Vec::new();
        for schema in schemas {
            for option in self.one(schema, depth)? {
                if !options.iter().any(|known| ptr::eq(*known, option)) {
                    options.push(option);
                }
            }
        }
        Some(options)
    }

    /// All the parts of a schema hold, so any one of them is true of a valid value.
    fn one(&mut self, schema: &'a Value, depth: usize) -> Options<'a> {
        let depth = depth.checked_sub(1)?;
        self.steps_left = self.steps_left.checked_sub(1)?;
        let mut parts = vec![(self.own)(schema)];
        let reference = schema["$ref"].as_str();
        let target = reference.and_then(|to| self.root.pointer(to.strip_prefix('#')?));
        for part in list(&schema["allOf"]).iter().chain(target) {
            parts.push(self.one(part, depth));
        }
        for union in ["anyOf", "oneOf"] {
            if let Some(branches) = schema[union].as_array() {
                parts.push(self.any(branches.iter(), depth));
            }
        }
        parts.into_iter().flatten().min_by_key(Vec::len)
    }
}

fn allows(schema: &Value, kind: &str) -> bool {
    let by_type = match &schema["type"] {
        Value::String(only) => only == kind,
        Value::Array(kinds) => kinds.iter().any(|one| one == kind),
        _ => *schema != false,
    };
    by_type && choices(schema).is_none_or(|choices| choices.iter().any(|one| kind_of(one) == kind))
}

/// Whether the object lacks a field that `schema` requires, or has another tag.
fn is_another_branch(schema: &Value, fields: &Fields<'_>) -> bool {
    let mut required = list(&schema["required"]).iter().filter_map(Value::as_str);
    required.any(|name| {
        let Some(written) = fields.get(name) else {
            return true;
        };
        choices(&schema["properties"][name]).is_some_and(|tags| {
            let tag = serde_json::from_str::<String>(written.get());
            tag.is_ok_and(|tag| !tags.contains(&tag.into()))
        })
    })
}

fn choices(schema: &Value) -> Option<&[Value]> {
    match schema.get("const") {
        Some(only) => Some(std::slice::from_ref(only)),
        None => schema["enum"].as_array().map(Vec::as_slice),
    }
}

fn kind_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
