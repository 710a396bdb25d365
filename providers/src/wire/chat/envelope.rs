//! Skipping the fields that every chunk of a Chat Completions stream repeats, which are half its
//! bytes.

const PAYLOAD: &str = r#""choices":"#;

#[derive(Default)]
pub(in crate::wire) struct Envelope {
    /// The start of an earlier chunk, up to and including `PAYLOAD`.
    known: String,
    opened: String,
}

impl Envelope {
    /// `chunk` without its envelope, if that is one that was read before.
    pub(super) fn open(&mut self, chunk: &str) -> Option<&str> {
        let payload = chunk
            .strip_prefix(&self.known)
            .filter(|_| !self.known.is_empty())?;
        self.opened.clear();
        self.opened.extend(["{", PAYLOAD, payload]);
        Some(&self.opened)
    }

    /// Takes note of the envelope of a chunk that was read without error. Only a flat one will do:
    /// it can hold no usage, and `PAYLOAD` after it is sure to be a key of the chunk itself.
    pub(super) fn learn(&mut self, chunk: &str) {
        let fields = chunk
            .strip_prefix('{')
            .and_then(|rest| rest.split_once(PAYLOAD))
            .map(|(fields, _)| fields);
        if let Some(fields) = fields.filter(|fields| !fields.contains(['{', '[', '\\'])) {
            self.known = ["{", fields, PAYLOAD].concat();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn opened(first: &str, second: &str) -> Option<String> {
        let mut envelope = Envelope::default();
        envelope.learn(first);
        envelope.open(second).map(str::to_owned)
    }

    #[test]
    fn only_the_same_flat_envelope_is_skipped() {
        let first = r#"{"id":"a","choices":[]}"#;
        assert_eq!(
            opened(first, r#"{"id":"a","choices":[1],"usage":2}"#).unwrap(),
            r#"{"choices":[1],"usage":2}"#
        );
        assert_eq!(opened(first, r#"{"id":"a","error":1,"choices":[]}"#), None);
        for unsafe_to_skip in [
            r#"{"usage":{"n":1},"choices":[]}"#,
            r#"{"x":{"choices":1}}"#,
            r#"{"a\"choices":1}"#,
        ] {
            assert_eq!(opened(unsafe_to_skip, unsafe_to_skip), None);
        }
    }
}
