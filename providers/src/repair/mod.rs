//! Changes to a model's JSON that its schema makes certain. All else is kept as it was written,
//! numbers included.

mod place;

use std::collections::BTreeMap;

use serde_json::Value;
use serde_json::value::RawValue;

use self::place::{Fields, Place};

/// Each level is parsed once more, so this bounds the work.
const MAX_DEPTH: usize = 32;

/// `json` with each string that holds an array or an object replaced by it, where the schema allows
/// that and no string. `None` if there is no such string.
pub(crate) fn unquote(json: &str, schema: &Value) -> Option<String> {
    Repair::Unquote.apply(json.trim(), &Place::root(schema), MAX_DEPTH)
}

/// `json` without the fields that are null where the schema allows no null, if there are any.
pub(crate) fn drop_nulls(json: &str, schema: &Value) -> Option<String> {
    Repair::DropNulls.apply(json.trim(), &Place::root(schema), MAX_DEPTH)
}

#[derive(Clone, Copy, PartialEq)]
enum Repair {
    Unquote,
    DropNulls,
}

impl Repair {
    fn apply(self, json: &str, place: &Place<'_>, depth: usize) -> Option<String> {
        if !self.may_apply_in(json) || !place.is_constrained() {
            return None;
        }
        let depth = depth.checked_sub(1)?;
        match json.as_bytes().first()? {
            b'{' => self.in_object(&serde_json::from_str(json).ok()?, place, depth),
            b'[' => self.in_array(&serde_json::from_str::<Vec<_>>(json).ok()?, place, depth),
            b'"' if self == Self::Unquote => {
                let inner = unquoted(json, place)?;
                Some(self.apply(&inner, place, depth).unwrap_or(inner))
            }
            _ => None,
        }
    }

    /// A quick test that clears almost all JSON unparsed.
    fn may_apply_in(self, json: &str) -> bool {
        let opens_a_container = |text: &str| {
            // The letters are those of escaped white space.
            let text = text.trim_start_matches([' ', '\\', 'n', 'r', 't']);
            text.starts_with(['[', '{'])
        };
        match self {
            Self::Unquote => json.split('"').skip(1).any(opens_a_container),
            Self::DropNulls => json.contains("null"),
        }
    }

    fn in_object(self, fields: &Fields<'_>, place: &Place<'_>, depth: usize) -> Option<String> {
        let mut changes = BTreeMap::new();
        for (name, value) in fields {
            if !self.may_apply_in(value.get()) {
                continue;
            }
            let place = place.field(name, fields);
            if value.get() == "null" && place.refuses("null") {
                changes.insert(name, None);
            } else if let Some(repaired) = self.apply(value.get(), &place, depth) {
                changes.insert(name, Some(repaired));
            }
        }
        if changes.is_empty() {
            return None;
        }
        let written = fields.iter().filter_map(|(name, value)| {
            let value = changes
                .get(name)
                .map_or(Some(value.get()), Option::as_deref)?;
            Some(format!("{}:{value}", Value::from(name.as_str())))
        });
        Some(format!("{{{}}}", Vec::from_iter(written).join(",")))
    }

    fn in_array(self, items: &[&RawValue], place: &Place<'_>, depth: usize) -> Option<String> {
        let mut changes = BTreeMap::new();
        for (index, item) in items.iter().enumerate() {
            if self.may_apply_in(item.get())
                && let Some(repaired) = self.apply(item.get(), &place.item(index), depth)
            {
                changes.insert(index, repaired);
            }
        }
        if changes.is_empty() {
            return None;
        }
        let written = items.iter().enumerate();
        let written = written.map(|(at, item)| changes.get(&at).map_or(item.get(), String::as_str));
        Some(format!("[{}]", Vec::from_iter(written).join(",")))
    }
}

fn unquoted(string: &str, place: &Place<'_>) -> Option<String> {
    if !place.refuses("string") {
        return None;
    }
    let text: String = serde_json::from_str(string).ok()?;
    let inner = serde_json::from_str::<&RawValue>(&text).ok()?.get();
    let kind = match inner.as_bytes().first()? {
        b'[' => "array",
        b'{' => "object",
        _ => return None,
    };
    (!place.refuses(kind)).then(|| inner.to_owned())
}

#[cfg(test)]
mod tests;
