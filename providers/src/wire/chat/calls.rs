//! Joining the fragments of tool calls.
//!
//! OpenAI gives each call an index, and sends its id and name once, before its arguments. Other
//! servers omit or repeat any of these.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::Failure;
use crate::reply::{Body, Echo};
use crate::wire::PartialReply;
use crate::wire::lenient::{self, Count, Text, parse};

#[derive(Deserialize)]
pub(super) struct Fragment<'a> {
    index: Count,
    #[serde(borrow)]
    id: Text<'a>,
    function: Option<Function<'a>>,
    custom: Option<Function<'a>>,
    /// Where Gemini's compatible endpoint puts a signature, which it wants back.
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
struct Function<'a> {
    #[serde(borrow)]
    name: Text<'a>,
    /// OpenRouter omits this for a call without arguments, and LiteLLM has sent Ollama's as an
    /// object.
    #[serde(alias = "input")]
    arguments: Option<&'a RawValue>,
}

impl Function<'_> {
    fn is_blank(&self) -> bool {
        self.name.is_empty() && self.arguments.is_none_or(|json| json.get() == r#""""#)
    }
}

/// A fragment's fields, with empty text for those that it lacks.
struct Fields<'a> {
    index: Option<u64>,
    id: &'a str,
    name: &'a str,
    arguments: &'a str,
}

pub(super) fn add_fragment(
    fragment: Fragment<'_>,
    partial: &mut PartialReply<'_>,
    streamed: bool,
) -> Result<(), Failure> {
    // Snowflake sends both, and leaves blank the one that does not apply.
    let mut bodies = [fragment.function, fragment.custom].into_iter().flatten();
    let function = bodies.find(|it| !it.is_blank()).unwrap_or_default();
    let extra = fragment.extra_content;
    let fragment = Fields {
        index: fragment.index.0,
        id: &fragment.id,
        name: &function.name,
        arguments: &lenient::string_or_json(function.arguments)?,
    };
    let part = if streamed
        && let Some(part) = fragment.points_at(partial)
        && fragment.continues(part, partial)
    {
        if let Body::Call(call) = &mut partial.parts[part].body
            && call.name.is_empty()
        {
            call.name = fragment.name.into();
        }
        partial.more_arguments(part, fragment.arguments);
        part
    } else {
        partial.call(fragment.name, fragment.arguments, Echo::new());
        partial.open_slot(fragment.index, fragment.id);
        partial.parts.len() - 1
    };
    if let Some(extra) = extra {
        partial.overhead(extra.to_string().len());
        let echo = &mut partial.parts[part].echo;
        echo.insert("extra_content".to_owned(), extra);
    }
    Ok(())
}

impl Fields<'_> {
    /// The part that this fragment refers to.
    fn points_at(&self, partial: &PartialReply<'_>) -> Option<usize> {
        let by_id_or_newest = || {
            let same_id = partial.slots.iter().rfind(|slot| self.has_id(&slot.id));
            same_id.map(|slot| slot.part).or(partial.slot(None))
        };
        // Gemini's compatible endpoint and older versions of Ollama send no index.
        if self.index.is_none() {
            return by_id_or_newest();
        }
        match partial.slot(self.index) {
            // LocalAI and SGLang have changed the index in the middle of a call.
            None if self.name.is_empty() => by_id_or_newest(),
            part => part,
        }
    }

    /// Whether it adds to the call at `part`. Ollama has given every call the index 0, so pointing
    /// at a call is not enough.
    fn continues(&self, part: usize, partial: &PartialReply<'_>) -> bool {
        let Some(call) = partial.parts[part].as_call() else {
            return false;
        };
        if self.name.is_empty() || call.name.is_empty() {
            return true;
        }
        let mut slots = partial.slots.iter();
        let has_another_id =
            !self.id.is_empty() && !slots.any(|slot| slot.part == part && self.has_id(&slot.id));
        if has_another_id || self.name != call.name() {
            return false;
        }
        // Gemini's compatible endpoint sends empty ids. Then only the arguments can show a second
        // call to the same tool.
        let opens_arguments = self.arguments.trim_start().starts_with('{')
            || (self.id.is_empty() && self.arguments.is_empty());
        !(opens_arguments && is_whole(&call.arguments))
    }

    fn has_id(&self, id: &str) -> bool {
        !self.id.is_empty() && self.id == id
    }
}

fn is_whole(arguments: &str) -> bool {
    arguments.trim_end().ends_with('}') && parse::<IgnoredAny>(arguments).is_ok()
}
