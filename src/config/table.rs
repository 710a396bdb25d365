//! Reading a TOML table one key at a time, so that one mistake does not hide the next.
//!
//! A key whose value is wrong is reported to the [`Source`], and then reads as absent.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::Value;
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

use super::source::Source;

pub(super) struct Table<'a> {
    source: &'a Source<'a>,
    /// The way to it from the top, such as `tier[0].price`.
    path: String,
    offset: usize,
    unread: DeTable<'a>,
    /// The keys that were asked for. Any other is unknown.
    known: Vec<String>,
    forbidden: Vec<String>,
}

impl<'a> Table<'a> {
    /// Reads the file's top-level table.
    pub(super) fn top<T>(
        source: &'a Source<'a>,
        keys: DeTable<'a>,
        read: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let table = Self {
            source,
            path: String::new(),
            offset: 0,
            unread: keys,
            known: Vec::new(),
            forbidden: Vec::new(),
        };
        table.read_whole(read)
    }

    /// Where the table starts in the file.
    pub(super) fn offset(&self) -> usize {
        self.offset
    }

    /// Whether `key` is there, and has not been read yet.
    pub(super) fn has(&self, key: &str) -> bool {
        self.unread.contains_key(key)
    }

    pub(super) fn get<T: DeserializeOwned>(&mut self, key: &str) -> Option<T> {
        self.convert(key, Ok)
    }

    pub(super) fn require<T: DeserializeOwned>(&mut self, key: &str) -> Option<T> {
        self.insist_on(key).get(key)
    }

    /// Reports `key` if it is missing.
    pub(super) fn insist_on(&mut self, key: &str) -> &mut Self {
        if !self.has(key) {
            self.report(self.offset, &self.path_to(key), "this key is missing");
        }
        self
    }

    /// Reports `key` if it is there. It then reads as absent.
    pub(super) fn forbid(&mut self, key: &str, why: &str) {
        self.forbidden.push(key.to_owned());
        if let Some(value) = self.unread.remove(key) {
            self.report(value.span().start, &self.path_to(key), why);
        }
    }

    /// A string that is not blank.
    pub(super) fn name(&mut self, key: &str) -> Option<String> {
        self.convert(key, |name: String| match name.trim() {
            "" => Err("it is empty".to_owned()),
            _ => Ok(name),
        })
    }

    /// One of an enum's words. Anything else, such as `false`, gets an error that lists them.
    pub(super) fn choice<T: DeserializeOwned>(&mut self, key: &str) -> Option<T> {
        self.convert(key, |value: Value| {
            let word = match value {
                Value::String(word) => word,
                Value::Array(_) | Value::Object(_) => "…".to_owned(),
                scalar => scalar.to_string(),
            };
            T::deserialize(Value::String(word)).map_err(|error| error.to_string())
        })
    }

    /// A number that is above zero.
    pub(super) fn count<T: DeserializeOwned + Default + PartialEq>(
        &mut self,
        key: &str,
    ) -> Option<T> {
        self.convert(key, above_zero)
    }

    pub(super) fn duration(&mut self, key: &str) -> Option<Duration> {
        self.convert(key, |value| duration(&value))
    }

    /// A duration that is above zero.
    pub(super) fn time_limit(&mut self, key: &str) -> Option<Duration> {
        self.convert(key, |value| duration(&value).and_then(above_zero))
    }

    /// A value of the type `Raw` that `convert` accepts.
    pub(super) fn convert<Raw: DeserializeOwned, T>(
        &mut self,
        key: &str,
        convert: impl FnOnce(Raw) -> Result<T, String>,
    ) -> Option<T> {
        let value = self.take(key)?;
        let offset = value.span().start;
        Raw::deserialize(ValueDeserializer::from(value))
            .map_err(|error| without_text(error.message()))
            .and_then(convert)
            .inspect_err(|mistake| self.report(offset, &self.path_to(key), mistake))
            .ok()
    }

    pub(super) fn table<T>(&mut self, key: &str, read: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let value = self.take(key)?;
        self.enter(self.path_to(key), value, read)
    }

    /// An array of tables, such as `[[tier]]`.
    pub(super) fn tables<T>(&mut self, key: &str, read: impl Fn(&mut Self) -> T) -> Vec<T> {
        let Some(value) = self.take(key) else {
            return Vec::new();
        };
        let (path, offset) = (self.path_to(key), value.span().start);
        let items = match value.into_inner() {
            DeValue::Array(items) => items.into_iter().collect(),
            other => {
                self.report(offset, &path, "expected an array of tables, as with [[…]]");
                // With one pair of brackets too few, the table is still there to be checked.
                match other {
                    DeValue::Table(_) => vec![Spanned::new(offset..offset, other)],
                    _ => Vec::new(),
                }
            }
        };
        let items = items.into_iter().enumerate();
        items
            .filter_map(|(at, item)| self.enter(format!("{path}[{at}]"), item, &read))
            .collect()
    }

    /// A table whose keys are the user's to choose. `read` is given each of them.
    pub(super) fn map<T>(
        &mut self,
        key: &str,
        read: impl Fn(&mut Self, &str) -> Option<T>,
    ) -> BTreeMap<String, T> {
        let entries = self.table(key, |table| {
            let names: Vec<String> = table.unread.keys().map(ToString::to_string).collect();
            let mut entries = BTreeMap::new();
            for name in names {
                if let Some(entry) = read(table, &name) {
                    entries.insert(name, entry);
                }
            }
            entries
        });
        entries.unwrap_or_default()
    }

    fn enter<T>(
        &self,
        path: String,
        value: Spanned<DeValue<'a>>,
        read: impl FnOnce(&mut Self) -> T,
    ) -> Option<T> {
        let offset = value.span().start;
        let DeValue::Table(unread) = value.into_inner() else {
            self.report(offset, &path, "expected a table");
            return None;
        };
        let table = Self {
            source: self.source,
            path,
            offset,
            unread,
            known: Vec::new(),
            forbidden: Vec::new(),
        };
        Some(table.read_whole(read))
    }

    fn read_whole<T>(mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let value = read(&mut self);
        self.known.retain(|key| !self.forbidden.contains(key));
        for (at, key) in self.unread.keys().enumerate() {
            let mistake = match at {
                0 => format!("unknown key (the keys here: {})", self.known.join(", ")),
                _ => "unknown key".to_owned(),
            };
            self.report(key.span().start, &self.path_to(key.get_ref()), mistake);
        }
        value
    }

    fn take(&mut self, key: &str) -> Option<Spanned<DeValue<'a>>> {
        self.known.push(key.to_owned());
        self.unread.remove(key)
    }

    fn path_to(&self, key: &str) -> String {
        match &*self.path {
            "" => key.to_owned(),
            path => format!("{path}.{key}"),
        }
    }

    fn report(&self, offset: usize, path: &str, mistake: impl Display) {
        self.source
            .report(offset, format_args!("`{path}`: {mistake}"));
    }
}

fn above_zero<T: Default + PartialEq>(value: T) -> Result<T, String> {
    if value == T::default() {
        return Err("it must be above zero".to_owned());
    }
    Ok(value)
}

fn duration(value: &Value) -> Result<Duration, String> {
    let expected =
        |cause: &dyn Display| format!(r#"expected a duration such as "250ms" or "10s": {cause}"#);
    let text = value
        .as_str()
        .ok_or_else(|| expected(&"this is not a string"))?;
    humantime::parse_duration(text).map_err(|error| expected(&error))
}

/// serde quotes a string that it did not expect, and that may be a command with a key in it.
fn without_text(message: &str) -> String {
    let expected = message
        .strip_prefix("invalid type: string ")
        .and_then(|rest| rest.rsplit_once(", expected "));
    match expected {
        Some((_, expected)) => format!("invalid type: string, expected {expected}"),
        None => message.to_owned(),
    }
}
