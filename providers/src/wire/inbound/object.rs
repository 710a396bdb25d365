//! Changing a few fields of a JSON object while all others stay byte for byte as they were.

use std::borrow::Cow;
use std::fmt::{self, Display, Write as _};

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::wire::lenient::{Text, unquote};

/// The fields of an object in their order, each with the text of its value.
pub(super) struct Entries<'a>(pub(super) Vec<(Cow<'a, str>, &'a RawValue)>);

impl<'de: 'a, 'a> Deserialize<'de> for Entries<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct EachEntry;

        impl<'de> Visitor<'de> for EachEntry {
            type Value = Entries<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut entries = Vec::with_capacity(8);
                while let Some((name, value)) = map.next_entry::<Text<'de>, _>()? {
                    entries.push((name.0, value));
                }
                Ok(Entries(entries))
            }
        }

        deserializer.deserialize_map(EachEntry)
    }
}

/// A field that is null reads as one that is missing.
#[derive(Clone, Default)]
pub(crate) struct Object<'a> {
    /// Each name, and the JSON of its value.
    fields: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    /// The text that it was parsed from, until it is changed.
    source: Option<&'a str>,
}

impl<'a> Object<'a> {
    pub(crate) fn parse(json: &'a str) -> Option<Self> {
        let Entries(entries) = serde_json::from_str(json).ok()?;
        let fields = entries.into_iter();
        Some(Self {
            fields: fields.map(|(name, raw)| (name, raw.get().into())).collect(),
            source: Some(json),
        })
    }

    /// An object whose first field is this `type`.
    pub(crate) fn of_type(kind: &str) -> Self {
        Self::default().with("type", kind)
    }

    pub(crate) fn into_owned(self) -> Object<'static> {
        let own = |text: Cow<'_, str>| Cow::Owned(text.into_owned());
        let fields = self.fields.into_iter();
        Object {
            fields: fields.map(|(name, json)| (own(name), own(json))).collect(),
            source: None,
        }
    }

    /// The JSON of a field.
    pub(crate) fn json(&self, name: &str) -> Option<&str> {
        let (_, json) = &self.fields[self.position(name)?];
        (json != "null").then_some(json)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.json(name).is_some()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.fields.iter().all(|(_, json)| json == "null")
    }

    pub(crate) fn get<'s, T: Deserialize<'s>>(&'s self, name: &str) -> Option<T> {
        serde_json::from_str(self.json(name)?).ok()
    }

    /// A field's string, which is empty if the field holds none.
    pub(crate) fn text(&self, name: &str) -> Cow<'_, str> {
        let string = self.json(name).filter(|json| json.starts_with('"'));
        string
            .and_then(|json| unquote(json).ok())
            .unwrap_or_default()
    }

    pub(crate) fn object(&self, name: &str) -> Option<Object<'_>> {
        Object::parse(self.json(name)?)
    }

    /// The objects in a field's list.
    pub(crate) fn objects(&self, name: &str) -> Vec<Object<'_>> {
        let items: Vec<&RawValue> = self.get(name).unwrap_or_default();
        let objects = items.iter().filter_map(|raw| Object::parse(raw.get()));
        objects.collect()
    }

    pub(crate) fn set(&mut self, name: &str, value: impl Serialize) {
        // Only a map whose keys are no strings can fail, and none is ever set.
        self.set_json(name, serde_json::to_string(&value).unwrap_or_default());
    }

    pub(crate) fn set_json(&mut self, name: &str, json: impl Into<Cow<'a, str>>) {
        let json = json.into();
        match self.position(name) {
            Some(at) if self.fields[at].1 == json => return,
            Some(at) => self.fields[at].1 = json,
            None => self.fields.push((name.to_owned().into(), json)),
        }
        self.source = None;
    }

    pub(crate) fn with(mut self, name: &str, value: impl Serialize) -> Self {
        self.set(name, value);
        self
    }

    pub(crate) fn with_json(mut self, name: &str, json: impl Display) -> Self {
        self.set_json(name, json.to_string());
        self
    }

    pub(crate) fn remove(&mut self, name: &str) {
        if let Some(at) = self.position(name) {
            self.fields.remove(at);
            self.source = None;
        }
    }

    /// Changes the object in a field, if there is one, and gives what `change` does.
    pub(crate) fn edit<T>(
        &mut self,
        name: &str,
        change: impl FnOnce(&mut Object<'_>) -> T,
    ) -> Option<T> {
        let mut inner = self.object(name)?;
        let result = change(&mut inner);
        if inner.source.is_none() {
            self.set_json(name, inner.to_string());
        }
        Some(result)
    }

    /// Changes each object in a field's list, and removes those for which `keep` says no.
    pub(crate) fn retain(&mut self, name: &str, mut keep: impl FnMut(&mut Object<'_>) -> bool) {
        let is_list = self.json(name).is_some_and(|json| json.starts_with('['));
        let Some(items) = is_list.then(|| self.get::<Vec<&RawValue>>(name)).flatten() else {
            return;
        };
        let mut kept: Vec<Cow<'_, str>> = Vec::with_capacity(items.len());
        for raw in &items {
            match Object::parse(raw.get()) {
                None => kept.push(raw.get().into()),
                Some(mut item) => {
                    if keep(&mut item) {
                        kept.push(
                            item.source
                                .map_or_else(|| item.to_string().into(), Cow::from),
                        );
                    }
                }
            }
        }
        if kept.len() < items.len() || kept.iter().any(|item| matches!(item, Cow::Owned(_))) {
            self.set_json(name, list(kept));
        }
    }

    /// Changes each object in a field's list.
    pub(crate) fn edit_each(&mut self, name: &str, mut change: impl FnMut(&mut Object<'_>)) {
        self.retain(name, |item| {
            change(item);
            true
        });
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|(known, _)| known == name)
    }
}

impl Display for Object<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(source) = self.source {
            return f.write_str(source);
        }
        f.write_char('{')?;
        for (at, (name, json)) in self.fields.iter().enumerate() {
            let comma = if at == 0 { "" } else { "," };
            match name {
                // A name that could be borrowed had no escapes.
                Cow::Borrowed(name) => write!(f, r#"{comma}"{name}":{json}"#)?,
                Cow::Owned(name) => write!(f, "{comma}{}:{json}", Value::from(name.as_str()))?,
            }
        }
        f.write_char('}')
    }
}

/// The JSON of a list, from that of its items.
pub(crate) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut json = String::from("[");
    for item in items {
        let comma = if json.len() == 1 { "" } else { "," };
        let _ = write!(json, "{comma}{item}");
    }
    json + "]"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_not_changed_keeps_its_order_and_its_digits() {
        let json = r#"{"z": 1e400, "a\n": [{"id": "x"}, 7, {"id": "y", "n": 1.10}], "m": null}"#;
        let mut object = Object::parse(json).unwrap();
        object.edit_each("a\n", |_| {});
        assert_eq!(object.to_string(), json);

        object.retain("a\n", |item| item.text("id") == "y");
        object.set("new", "\"");
        let changed = r#"{"z":1e400,"a\n":[7,{"id": "y", "n": 1.10}],"m":null,"new":"\""}"#;
        assert_eq!(object.to_string(), changed);
    }
}
