//! Appending JSON to a buffer, so that a body can grow without being encoded again.

use serde::Serialize;

pub(crate) struct Json(pub(super) Vec<u8>);

impl Json {
    /// Appends text that is already JSON.
    #[inline]
    pub(super) fn raw(&mut self, json: &str) -> &mut Self {
        self.0.extend_from_slice(json.as_bytes());
        self
    }

    /// Starts the next element of the open array or object with `json`.
    #[inline]
    pub(super) fn next(&mut self, json: &str) -> &mut Self {
        if !matches!(self.0.last(), Some(b'[' | b'{')) {
            self.0.push(b',');
        }
        self.raw(json)
    }

    pub(super) fn value(&mut self, value: &(impl Serialize + ?Sized)) -> &mut Self {
        let written = serde_json::to_writer(&mut self.0, value);
        debug_assert!(
            written.is_ok(),
            "strings and JSON values always serialise into a Vec"
        );
        self
    }

    #[inline]
    pub(super) fn field(&mut self, name: &str, value: &(impl Serialize + ?Sized)) -> &mut Self {
        self.next("\"").raw(name).raw("\":").value(value)
    }

    /// Adds a field to the object that `ending` has just closed. If the buffer ends in any other
    /// way, there is no such object.
    pub(super) fn insert_field(&mut self, name: &str, value: &impl Serialize, ending: &str) {
        if self.0.ends_with(ending.as_bytes()) {
            self.0.truncate(self.0.len() - ending.len());
            self.field(name, value).raw(ending);
        }
    }

    pub(super) fn field_if_some(
        &mut self,
        name: &str,
        value: Option<&impl Serialize>,
    ) -> &mut Self {
        match value {
            Some(value) => self.field(name, value),
            None => self,
        }
    }
}
