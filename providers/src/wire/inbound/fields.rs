//! Reading an object one field at a time, so that what is left over can be named.

use std::borrow::Cow;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::Malformed;
use super::object::Entries;
use crate::wire::lenient::Text;

/// The fields of an object that have not been read. Nulls are not among them.
///
/// A field whose value has an unexpected form stays unread, as an unknown field does. Providers add
/// forms to old fields too, and a tier of the same protocol may know them.
#[derive(Default)]
pub(crate) struct Fields<'a> {
    unread: Vec<(Cow<'a, str>, &'a RawValue)>,
    /// The names of those that are known, and had an unexpected form.
    misshapen: Vec<Cow<'a, str>>,
}

impl<'de: 'a, 'a> Deserialize<'de> for Fields<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Entries(mut entries) = Entries::deserialize(deserializer)?;
        // A provider might take the other of the two, and so get what the guard never saw.
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        if let Some(pair) = entries.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            let name = &pair[0].0;
            return Err(D::Error::custom(format_args!("{name:.64?} is there twice")));
        }
        entries.retain(|(_, value)| value.get() != "null");
        Ok(Self {
            unread: entries,
            misshapen: Vec::new(),
        })
    }
}

impl<'a> Fields<'a> {
    pub(crate) fn has(&self, name: &str) -> bool {
        self.position(name).is_some()
    }

    pub(crate) fn take<T: Deserialize<'a>>(&mut self, name: &str) -> Option<T> {
        self.take_as(name, Some)
    }

    /// Takes a field if `convert` accepts its value.
    pub(crate) fn take_as<T: Deserialize<'a>, U>(
        &mut self,
        name: &str,
        convert: impl FnOnce(T) -> Option<U>,
    ) -> Option<U> {
        let at = self.position(name)?;
        let (name, json) = &self.unread[at];
        let value = serde_json::from_str(json.get()).ok().and_then(convert);
        if value.is_some() {
            self.unread.remove(at);
        } else {
            self.misshapen.push(name.clone());
        }
        value
    }

    /// Takes a field that no provider would accept in another form.
    pub(crate) fn take_strictly<T: Deserialize<'a>>(
        &mut self,
        name: &str,
    ) -> Result<Option<T>, Malformed> {
        let Some(at) = self.position(name) else {
            return Ok(None);
        };
        let value = serde_json::from_str(self.unread.remove(at).1.get());
        value.map_err(|error| Malformed(format!("`{name}` is malformed: {error:.200}")))
    }

    pub(crate) fn require<T: Deserialize<'a>>(&mut self, name: &str) -> Result<T, Malformed> {
        let value = self.take_strictly(name)?;
        value.ok_or_else(|| Malformed(format!("`{name}` is missing")))
    }

    pub(crate) fn text(&mut self, name: &str) -> Option<Cow<'a, str>> {
        self.take::<Text<'a>>(name).map(|text| text.0)
    }

    /// The same, with an empty string for a field that holds none.
    pub(crate) fn word(&mut self, name: &str) -> Cow<'a, str> {
        self.text(name).unwrap_or_default()
    }

    pub(crate) fn ignore(&mut self, names: &[&str]) {
        self.unread.retain(|(name, _)| !names.contains(&&**name));
    }

    /// Ignores each of these fields if it has this JSON, which asks for what happens anyway.
    pub(crate) fn ignore_defaults(&mut self, defaults: &[(&str, &str)]) {
        self.unread.retain(|(name, value)| {
            let json = value.get().trim_end_matches(".0");
            !defaults.contains(&(name, json))
        });
    }

    /// The name of each field that is left, and the words to put before it. `field` is such words.
    pub(super) fn unread(&self, field: &str) -> impl Iterator<Item = (&str, String)> {
        self.unread.iter().map(move |(name, _)| {
            let is_known = self.misshapen.contains(name);
            let part = if is_known { "this value of " } else { "" };
            (&**name, format!("{part}{field}"))
        })
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.unread.iter().position(|(known, _)| known == name)
    }
}
