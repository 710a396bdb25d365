//! What a tool gave, and what the model is told of it.

use std::any::Any;
use std::mem;
use std::sync::Arc;

use serde::{Deserialize as _, Serialize};
use serde_json::{Value, json};

use super::ToolError;
use crate::providers::Content;
use crate::record::{Action, CallOutcome, Effect, Event};
use crate::{Chain, facts};

/// The cap on a result's text, and on its files together.
pub(crate) const MAX_RESULT_BYTES: usize = 16 << 20;

/// The types that every provider takes. Any other would fail each later request of the
/// conversation.
const MEDIA_TYPES: [&str; 5] = [
    "image/png",
    "image/jpeg",
    "image/gif",
    "image/webp",
    "application/pdf",
];

/// How a tool's run ended. The inner error is for a tool that ran, and whose output cannot be told.
pub(crate) type Ending = Result<Result<Output, String>, ToolError>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Output {
    pub(crate) text: String,
    pub(crate) files: Vec<Content>,
}

impl Output {
    /// A string is taken as it is, and so is content. Anything else is written as JSON.
    pub(super) fn of<Out: Serialize + 'static>(mut output: Out) -> Result<Self, String> {
        let any: &mut dyn Any = &mut output;
        if let Some(text) = any.downcast_mut::<String>() {
            return Ok(mem::take(text).into());
        } else if let Some(content) = any.downcast_mut::<Vec<Content>>() {
            return Ok(mem::take(content).into());
        } else if let Some(piece) = any.downcast_ref::<Content>() {
            return Ok(vec![piece.clone()].into());
        }
        Self::of_json(&output)
            .map_err(|error| format!("its result could not be written as JSON ({error})"))
    }

    fn of_json(output: &impl Serialize) -> serde_json::Result<Self> {
        let json = serde_json::to_string(output)?;
        if json.starts_with('"') {
            return Ok(serde_json::from_str::<String>(&json)?.into());
        } else if json == "null" {
            return Ok(Self::default());
        } else if !json.contains(r#","base64":""#) {
            return Ok(json.into());
        }
        let mut value = serde_json::to_value(output)?;
        let mut files = Vec::new();
        lift_files(&mut value, &mut files);
        let text = if files.is_empty() {
            json
        } else {
            value.to_string()
        };
        Ok(Self { text, files })
    }

    /// Why no model can be sent this, if none can.
    pub(crate) fn fault(&self) -> Option<String> {
        let files = || self.files.iter().filter_map(Content::as_file);
        let file_bytes: usize = files().map(|file| file.base64().len() / 4 * 3).sum();
        if self.text.len().max(file_bytes) > MAX_RESULT_BYTES {
            return Some(facts::oversized_result(MAX_RESULT_BYTES));
        } else if files().any(|file| file.base64().is_empty()) {
            return Some("a file in its result was empty".to_owned());
        }
        let odd = files().find(|file| !MEDIA_TYPES.contains(&file.media_type()))?;
        let media_type = json!(odd.media_type());
        Some(format!(
            "a file in its result had the type {media_type}, which models do not take"
        ))
    }
}

/// Takes out each image or PDF that is a field or an item, since its base64 is of no use as text.
fn lift_files(value: &mut Value, files: &mut Vec<Content>) {
    if let Ok(file @ (Content::Image(_) | Content::Pdf(_))) = Content::deserialize(&*value) {
        files.push(file);
        *value = json!(format!("[file {}]", files.len()));
        return;
    }
    match value {
        Value::Array(items) => {
            for item in items {
                lift_files(item, files);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                lift_files(field, files);
            }
        }
        _ => {}
    }
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        Self {
            text,
            files: Vec::new(),
        }
    }
}

impl From<Vec<Content>> for Output {
    fn from(mut content: Vec<Content>) -> Self {
        let texts: Vec<&str> = content.iter().filter_map(Content::as_text).collect();
        let text = texts.join("\n");
        content.retain(|piece| piece.as_file().is_some());
        Self {
            text,
            files: content,
        }
    }
}

/// What became of a call that ran, before it is recorded.
#[derive(Clone, Debug)]
pub(crate) struct Settlement {
    pub(crate) outcome: CallOutcome,
    /// What the model is told.
    pub(crate) told: Output,
    pub(crate) elapsed_ms: Option<f64>,
}

impl Settlement {
    pub(crate) fn new(ending: Ending, effect: Option<Effect>, chain: &Chain) -> Self {
        let (outcome, mut told) = describe(ending, effect == Some(Effect::Read));
        chain.redact(&mut told.text);
        Self {
            outcome,
            told,
            elapsed_ms: None,
        }
    }

    pub(crate) fn into_event(self, action: &Action) -> Event {
        Event::Settled {
            call: action.id(),
            outcome: self.outcome,
            cause: None,
            result: Arc::from(self.told.text),
            files: self.told.files,
            elapsed_ms: self.elapsed_ms,
        }
    }
}

fn describe(ending: Ending, is_read: bool) -> (CallOutcome, Output) {
    let lost_because = match ending {
        Ok(Ok(output)) => match output.fault() {
            None => return (CallOutcome::Ran, with_some_text(output)),
            Some(fault) => fault,
        },
        Ok(Err(fault)) => fault,
        Err(ToolError {
            mut message,
            in_doubt,
        }) => {
            message.truncate(message.floor_char_boundary(MAX_RESULT_BYTES));
            return if in_doubt && !is_read {
                (CallOutcome::Unknown, facts::in_doubt(&message).into())
            } else {
                (CallOutcome::Failed, facts::failed(&message).into())
            };
        }
    };
    // A write took effect whether or not its result can be told.
    if is_read {
        (CallOutcome::Failed, facts::failed(&lost_because).into())
    } else {
        (
            CallOutcome::Ran,
            facts::ran_without_result(&lost_because).into(),
        )
    }
}

/// Some providers reject a result whose text is blank.
fn with_some_text(mut output: Output) -> Output {
    if output.text.trim().is_empty() {
        let fact = if output.files.is_empty() {
            facts::EMPTY_RESULT
        } else {
            facts::ONLY_FILES
        };
        fact.clone_into(&mut output.text);
    }
    output
}
