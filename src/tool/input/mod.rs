//! A tool's input: its schema, its type, and holding a model's arguments against both.

mod branch;
mod document;
mod explain;
mod fault;
mod numbers;

use std::any::TypeId;
use std::sync::{Arc, OnceLock};

use jsonschema::Validator;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::Error;
use crate::chain::bad_schema;
use crate::providers::ToolSpec;

const MAX_PATH_BYTES: usize = 300;
const MAX_FAULT_BYTES: usize = 300;

#[derive(Clone)]
pub(crate) struct Input {
    pub(crate) spec: ToolSpec,
    /// Shared by clones, so that a tool which is added to every turn is still compiled once.
    validator: Arc<OnceLock<Result<Validator, String>>>,
    fits_type: fn(&Value) -> Result<(), String>,
}

impl Input {
    pub(crate) fn untyped(spec: ToolSpec) -> Self {
        Self {
            spec,
            validator: Arc::default(),
            fits_type: |_| Ok(()),
        }
    }

    pub(crate) fn of<Args: DeserializeOwned + JsonSchema>(
        name: String,
        description: String,
    ) -> Self {
        Self {
            fits_type: fits_type::<Args>,
            ..Self::untyped(ToolSpec::new(name, description, schema_of::<Args>()))
        }
    }

    /// As [`of`](Self::of), with `()` for a tool that takes no arguments.
    pub(crate) fn of_tool<Args: DeserializeOwned + JsonSchema + 'static>(
        name: String,
        description: String,
    ) -> Self {
        if is_unit::<Args>() {
            return Self::untyped(ToolSpec::new(name, description, json!({"type": "object"})));
        }
        Self::of::<Args>(name, description)
    }

    pub(crate) fn compile(&self) -> Result<&Validator, Error> {
        self.validator()
            .map_err(|fault| bad_schema(&self.spec, fault))
    }

    /// The error is what is wrong with the schema.
    pub(crate) fn validator(&self) -> Result<&Validator, &str> {
        let compile = || {
            jsonschema::validator_for(self.spec.schema()).map_err(|error| {
                match error.instance_path().as_str() {
                    "" => error.to_string(),
                    path => format!("at `{path}`, {error}"),
                }
            })
        };
        let compiled = self.validator.get_or_init(compile).as_ref();
        compiled.map_err(String::as_str)
    }

    /// The arguments if they pass, or a clause that names the field at fault. Broken JSON is never
    /// repaired.
    pub(crate) fn admit(&self, written: &str) -> Result<Value, String> {
        self.admit_value(Self::parse(written)?)
    }

    /// The first half of [`admit`](Self::admit).
    pub(crate) fn parse(written: &str) -> Result<Value, String> {
        numbers::parse_exactly(written)
    }

    /// The second half of [`admit`](Self::admit).
    pub(crate) fn admit_value(&self, arguments: Value) -> Result<Value, String> {
        let validator = self.compile().map_err(|error| error.to_string())?;
        if !validator.is_valid(&arguments) {
            let why = explain::explain(self.spec.schema(), validator.draft(), &arguments);
            return Err(why.unwrap_or_else(|| "they do not fit the schema".to_owned()));
        }
        (self.fits_type)(&arguments)?;
        Ok(arguments)
    }
}

fn is_unit<Args: 'static>() -> bool {
    TypeId::of::<Args>() == TypeId::of::<()>()
}

/// Admitted arguments as their type. A model always sends an object, even to a tool that takes
/// `()`.
pub(super) fn typed<Args: DeserializeOwned + 'static>(
    arguments: Value,
) -> Result<Args, serde_json::Error> {
    serde_json::from_value(if is_unit::<Args>() {
        Value::Null
    } else {
        arguments
    })
}

fn fits_type<Args: DeserializeOwned>(arguments: &Value) -> Result<(), String> {
    let fit = serde_path_to_error::deserialize::<_, Args>(arguments);
    fit.map(drop).map_err(|error| {
        located(
            error.path().to_string().trim_start_matches('.'),
            &error.inner().to_string(),
        )
    })
}

/// A clause of bounded length. A long path loses its start, since its end names the field.
fn located(path: &str, fault: &str) -> String {
    let fault = &fault[..fault.floor_char_boundary(MAX_FAULT_BYTES)];
    if path.is_empty() {
        return fault.to_owned();
    }
    match path.ceil_char_boundary(path.len().saturating_sub(MAX_PATH_BYTES)) {
        0 => format!("at `{path}` {fault}"),
        cut => format!("at `...{}` {fault}", &path[cut..]),
    }
}

/// A field's name as a segment of a JSON pointer.
fn escape(name: &str) -> String {
    name.replace('~', "~0").replace('/', "~1")
}

/// References are inlined wherever they can be, since small models and some servers do not follow
/// them.
fn schema_of<Args: JsonSchema>() -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<Args>();
    schema.remove("title");
    schema.remove("$schema");
    schema.to_value()
}
