//! Reading a chunk without parsing it, where it differs from an earlier one only in its text. Most
//! servers send nearly all of a reply so.

/// A chunk that held text and nothing else, with a gap for the text.
#[derive(Default)]
pub(in crate::wire) struct Template {
    /// Up to and including the opening quote.
    before: String,
    /// From the closing quote on.
    after: String,
}

/// Where a string lies in a chunk, with its quotes. It counts from the end, which is the same with
/// and without the envelope.
#[derive(Clone, Copy)]
pub(super) struct Gap {
    bytes: usize,
    bytes_after: usize,
}

impl Gap {
    /// `None` unless `value` is a slice of `json` that is a string.
    pub(super) fn of(value: &str, json: &str) -> Option<Self> {
        let quote = value.as_bytes().first().filter(|byte| **byte == b'"')?;
        let end = json.as_bytes().element_offset(quote)? + value.len();
        Some(Self {
            bytes: value.len(),
            bytes_after: json.len().checked_sub(end)?,
        })
    }
}

impl Template {
    pub(super) fn learn(&mut self, chunk: &str, gap: Gap) {
        let end = chunk.len() - gap.bytes_after;
        chunk[..=end - gap.bytes].clone_into(&mut self.before);
        chunk[end - 1..].clone_into(&mut self.after);
    }

    /// The text of `chunk`, if it fits and has no escapes.
    pub(super) fn text_of<'c>(&self, chunk: &'c str) -> Option<&'c str> {
        let text = chunk
            .strip_suffix(&self.after)?
            .strip_prefix(&self.before)?;
        let is_plain = |byte| byte >= b' ' && byte != b'"' && byte != b'\\';
        (!self.before.is_empty() && text.bytes().all(is_plain)).then_some(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_chunk_that_differs_in_plain_text_fits() {
        let mut template = Template::default();
        assert_eq!(template.text_of("7"), None);

        let first = r#"{"a":"é","b":1}"#;
        template.learn(first, Gap::of(&first[5..9], first).unwrap());
        assert_eq!(template.text_of(r#"{"a":" ü}","b":1}"#), Some(" ü}"));
        assert_eq!(template.text_of(r#"{"a":"","b":1}"#), Some(""));
        for other in [
            r#"{"a":"x","b":2}"#,
            r#"{"a":"x","error":"y","b":1}"#,
            r#"{"a":"\n","b":1}"#,
            r#"{"a":","b":1}"#,
            "{\"a\":\"\t\",\"b\":1}",
        ] {
            assert_eq!(template.text_of(other), None, "{other}");
        }
    }
}
