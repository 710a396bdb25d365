//! Reading an event without parsing it, where it differs from an earlier one only in its text. Many
//! servers send nearly all of a reply so.

/// An event that held text and nothing else, with a gap for the text.
#[derive(Default)]
pub(super) struct Template {
    /// Up to and including the opening quote.
    before: String,
    /// What follows the closing quote.
    after: String,
}

/// Where a string's text lies in an event. It counts from the end, so it also holds for a copy of
/// the event that has another start.
#[derive(Clone, Copy)]
pub(super) struct Gap {
    bytes: usize,
    bytes_after: usize,
}

impl Gap {
    /// `text` is all that one of the strings in `json` holds. `None` unless it is a slice of `json`.
    pub(super) fn of(text: &str, json: &str) -> Option<Self> {
        let start = json.as_bytes().element_offset(text.as_bytes().first()?)?;
        Some(Self {
            bytes: text.len(),
            bytes_after: json.len() - start - text.len(),
        })
    }
}

impl Template {
    pub(super) fn learn(&mut self, event: &str, gap: Gap) {
        let end = event.len() - gap.bytes_after;
        event[..end - gap.bytes].clone_into(&mut self.before);
        event[end + 1..].clone_into(&mut self.after);
    }

    /// The text of `event`, if it fits and has no escapes.
    pub(super) fn text_of<'e>(&self, event: &'e str) -> Option<&'e str> {
        if self.before.is_empty() {
            return None;
        }
        let rest = event.strip_prefix(&self.before)?;
        let is_special = |byte| byte < b' ' || byte == b'"' || byte == b'\\';
        let (text, rest) = rest.split_at(rest.bytes().position(is_special)?);
        let after = rest.strip_prefix('"')?;
        let fits = after == self.after || (is_only_braces(after) && is_only_braces(&self.after));
        fits.then_some(text)
    }
}

/// Anthropic puts a varying number of spaces between the last two.
fn is_only_braces(ending: &str) -> bool {
    ending.bytes().filter(|byte| *byte != b' ').eq(*b"}}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_learning(event: &str) -> Template {
        let text = event.matches('é').next().unwrap();
        let mut template = Template::default();
        template.learn(event, Gap::of(text, event).unwrap());
        template
    }

    #[test]
    fn only_an_event_that_differs_in_plain_text_fits() {
        assert_eq!(Template::default().text_of(r#"7""#), None);
        let template = after_learning(r#"{"a":"é","b":1}"#);
        assert_eq!(template.text_of(r#"{"a":" ü}","b":1}"#), Some(" ü}"));
        assert_eq!(template.text_of(r#"{"a":"","b":1}"#), Some(""));
        for other in [
            r#"{"a":"x","b":2}"#,
            r#"{"a":"x","error":"y","b":1}"#,
            r#"{"a":"\n","b":1}"#,
            r#"{"a":","b":1}"#,
            r#"{"a":"x"}}"#,
            "{\"a\":\"\t\",\"b\":1}",
        ] {
            assert_eq!(template.text_of(other), None, "{other}");
        }
    }

    #[test]
    fn padding_between_the_last_braces_may_differ() {
        let template = after_learning(r#"{"a":{"b":"é"}  }"#);
        assert_eq!(template.text_of(r#"{"a":{"b":"x"}    }"#), Some("x"));
        assert_eq!(template.text_of(r#"{"a":{"b":"x"} "#), None);
    }
}
