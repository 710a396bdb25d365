//! Arguments and deliverables as named values, so that a text of several lines is shown as lines.

use serde::Serialize;
use serde_json::Value;

use crate::terminal::Plain;

#[derive(Serialize)]
pub(super) struct Field {
    /// Its path, such as `mail.parts[0]`. Empty for a value that is not an object.
    name: String,
    text: String,
    /// Whether `text` is a string's own lines. Otherwise it is JSON.
    is_lines: bool,
}

/// Each field of an object. One that holds a text of several lines is taken apart down to that.
///
/// `show` makes a value's text fit for the page.
pub(super) fn fields(value: &Value, show: fn(&str) -> String) -> Vec<Field> {
    let mut fields = Vec::new();
    add(&mut fields, String::new(), value, show);
    fields
}

/// Text that is not cut, since a person may approve a call on this evidence.
pub(super) fn whole(text: &str) -> String {
    Plain(text).to_string()
}

/// JSON for a person to edit, with the characters that they could not see written as escapes.
pub(super) fn editable(value: &Value) -> String {
    let mut json = String::new();
    for c in format!("{value:#}").chars() {
        if c.is_control() && c != '\n'
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        {
            json += &format!("\\u{:04x}", u32::from(c));
        } else {
            json.push(c);
        }
    }
    json
}

fn add(fields: &mut Vec<Field>, name: String, value: &Value, show: fn(&str) -> String) {
    match value {
        Value::Object(members) if !members.is_empty() && (name.is_empty() || has_lines(value)) => {
            for (key, member) in members {
                add(fields, path(&name, key), member, show);
            }
        }
        Value::Array(items) if has_lines(value) => {
            for (at, item) in items.iter().enumerate() {
                add(fields, format!("{name}[{at}]"), item, show);
            }
        }
        Value::String(text) if has_lines(value) => fields.push(Field {
            name,
            text: show(text),
            is_lines: true,
        }),
        _ => fields.push(Field {
            name,
            text: show(&format!("{value:#}")),
            is_lines: false,
        }),
    }
}

/// A key that is not one plain word is quoted, so that it cannot pass for another path.
fn path(parent: &str, key: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
    let key = if !key.is_empty() && key.chars().all(is_plain) {
        key.to_owned()
    } else {
        whole(&Value::from(key).to_string())
    };
    if parent.is_empty() {
        key
    } else {
        format!("{parent}.{key}")
    }
}

fn has_lines(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains('\n'),
        Value::Array(items) => items.iter().any(has_lines),
        Value::Object(members) => members.values().any(has_lines),
        _ => false,
    }
}
