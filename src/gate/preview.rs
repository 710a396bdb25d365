//! A deliverable as it forms.

use std::fmt;
use std::marker::PhantomData;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::record::Event;

/// Follows a turn's events, and gives as much of the deliverable as has been written.
///
/// `T` is a type that a part of the deliverable fits, such as a struct of `Option`s, or a
/// `Value`. No gate has seen it: it is for showing, and only the turn's output is verified.
///
/// ```
/// # use tierline::testing::{Say, Script};
/// use tierline::{Agent, Chain, Deliverable, Preview};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tierline::Error> {
/// # let model = Script::new([Say::text(r#"{"value":["milk", "eggs"]}"#)]).schema_only("model");
/// let agent = Agent::builder("cook", Chain::new("chain", model))
///     .deliverable::<Vec<String>>(Deliverable::new("submit", "Submit the shopping list."))
///     .build()?;
/// let mut events = agent.turn((), "Pancakes").stream();
/// let mut preview = Preview::<Vec<String>>::new();
/// let mut shown = Vec::new();
/// while let Some(event) = events.next().await {
///     if preview.update(&event) {
///         shown.extend(preview.value());
///     }
/// }
/// assert_eq!(shown, [vec!["milk"], vec!["milk", "eggs"]]);
/// # Ok(()) }
/// ```
pub struct Preview<T = Value> {
    written: String,
    deliverable_at: String,
    /// The call that is being followed, until its reply ends.
    call: Option<usize>,
    value: PhantomData<fn() -> T>,
}

impl<T> Preview<T> {
    /// A preview of which nothing is written yet.
    pub fn new() -> Self {
        Self {
            written: String::new(),
            deliverable_at: String::new(),
            call: None,
            value: PhantomData,
        }
    }

    /// Takes the turn's next event, and says whether the value may have changed. It starts again
    /// when an attempt dies, and when a later reply submits again.
    pub fn update(&mut self, event: &Event) -> bool {
        match event {
            Event::Arguments {
                index,
                text,
                deliverable_at: Some(at),
                ..
            } if self.call.is_none_or(|call| call == *index) => {
                if self.call.replace(*index).is_none() {
                    self.written.clear();
                    self.deliverable_at.clone_from(at);
                }
                self.written.push_str(text);
                true
            }
            Event::Discard if self.call.is_some() => {
                *self = Self::new();
                true
            }
            Event::Replied { .. } => {
                self.call = None;
                false
            }
            _ => false,
        }
    }

    /// What has been written, if it fits `T`. A string is there as far as it goes, and a number
    /// only once it is whole. This reads all of it again, so call it once for each frame that you
    /// draw.
    pub fn value(&self) -> Option<T>
    where
        T: DeserializeOwned,
    {
        completions(&self.written).find_map(|json| {
            let arguments: Value = serde_json::from_str(&json).ok()?;
            T::deserialize(arguments.pointer(&self.deliverable_at)?).ok()
        })
    }
}

impl<T> Default for Preview<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> fmt::Debug for Preview<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Preview").finish_non_exhaustive()
    }
}

/// Ways to close the start of some JSON, from the one that keeps the most.
fn completions(json: &str) -> impl Iterator<Item = String> {
    let scan = Scan::of(json);
    let closers: String = scan.closers.iter().rev().collect();
    let mut ends = Vec::new();
    if let Some(start) = scan.open_string.filter(|_| !scan.expects_key) {
        // An escape may be cut, or be the first of a surrogate pair.
        let escapes = json[start..].rmatch_indices('\\').take(2);
        ends.push((json.len(), "\""));
        ends.extend(escapes.map(|(at, _)| (start + at, "\"")));
    }
    ends.push((scan.whole, ""));
    ends.into_iter()
        .map(move |(end, quote)| [&json[..end], quote, &closers].concat())
}

/// Where the start of some JSON stands.
#[derive(Default)]
struct Scan {
    /// What would close each container that is open.
    closers: Vec<char>,
    /// How much of it needs only those closers.
    whole: usize,
    /// Where the string that is open began.
    open_string: Option<usize>,
    expects_key: bool,
}

impl Scan {
    fn of(json: &str) -> Self {
        let mut scan = Self::default();
        let mut bytes = json.bytes().enumerate();
        while let Some((at, byte)) = bytes.next() {
            match (scan.open_string, byte) {
                (None, _) => scan.outside_a_string(at, byte),
                (Some(_), b'\\') => drop(bytes.next()),
                (Some(_), b'"') => {
                    scan.open_string = None;
                    if !scan.expects_key {
                        scan.whole = at + 1;
                    }
                }
                (Some(_), _) => {}
            }
        }
        scan
    }

    fn outside_a_string(&mut self, at: usize, byte: u8) {
        match byte {
            b'"' => self.open_string = Some(at),
            b':' => self.expects_key = false,
            b',' => {
                self.whole = at;
                self.expects_key = self.closers.last() == Some(&'}');
            }
            b'{' | b'[' => {
                self.closers.push(if byte == b'{' { '}' } else { ']' });
                self.whole = at + 1;
                self.expects_key = byte == b'{';
            }
            b'}' | b']' => {
                self.closers.pop();
                self.whole = at + 1;
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn preview<T: DeserializeOwned>(written: &str) -> Option<T> {
        let preview = Preview {
            written: written.to_owned(),
            ..Preview::new()
        };
        preview.value()
    }

    #[test]
    fn every_start_of_a_value_shows_a_start_of_it() {
        let whole =
            r#"{"note": "é\"}\\ \ud83d\ude00", "rows": [{"n": 120}, {}, [true]], "z": null}"#;
        let last: Value = serde_json::from_str(whole).unwrap();
        let mut note = String::new();
        for end in (1..=whole.len()).filter(|end| whole.is_char_boundary(*end)) {
            let shown: Value = preview(&whole[..end]).unwrap();
            let longer = shown["note"].as_str().unwrap_or_default();
            assert!(longer.starts_with(&note), "{}", &whole[..end]);
            note = longer.to_owned();
            assert!([Value::Null, json!(120)].contains(&shown["rows"][0]["n"]));
        }
        assert_eq!(preview(whole), Some(last));
    }

    #[test]
    fn a_word_that_does_not_fit_the_type_yet_is_left_out() {
        use crate::record::Effect;

        assert_eq!(preview(r#"["read", "wri"#), Some(vec![Effect::Read]));
        assert_eq!(preview::<Value>("Sorry, I"), None);
    }
}
