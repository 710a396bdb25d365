//! What a word is, so that a search finds the same turns in every store.
//!
//! What stands between spaces is cut into terms: a run of letters and digits, or one other
//! character. A word that is sought, such as `A-1`, is found where its terms stand in a row.

use std::collections::BTreeSet;

use crate::providers::{Content, Message};

/// A longer run is several terms, since an index limits their size.
const TERM_BYTES: usize = 128;

/// The terms of each distinct word of a turn's input. Two spaces separate words, and one terms.
pub(super) fn of_input(input: &Message) -> String {
    let Message::User(content) = input else {
        return String::new();
    };
    let texts = content.iter().filter_map(Content::as_text);
    let words: BTreeSet<String> = texts.flat_map(str::split_whitespace).map(terms).collect();
    words.into_iter().collect()
}

/// For each word that is sought, the text that [`of_input`] must contain.
pub(super) fn sought(words: &str) -> Vec<String> {
    words.split_whitespace().map(terms).collect()
}

/// The terms of `word` in lower case, with a space on each side of each.
fn terms(word: &str) -> String {
    let mut terms = String::from(" ");
    let mut run_bytes = 0;
    // By way of upper case, so that `ß` finds `SS`, and a final sigma any other.
    for c in word.to_uppercase().chars().flat_map(char::to_lowercase) {
        let is_in_run = c.is_alphanumeric() && !is_written_without_spaces(c);
        if run_bytes >= TERM_BYTES || (run_bytes > 0 && !is_in_run) {
            terms.push(' ');
            run_bytes = 0;
        }
        if is_in_run {
            terms.push(c);
            run_bytes += c.len_utf8();
        } else if !c.is_control() {
            terms.push(c);
            terms.push(' ');
        }
    }
    if run_bytes > 0 {
        terms.push(' ');
    }
    terms
}

/// Thai, Lao, Burmese, Khmer, Chinese, Japanese and Korean, in which a run is more than a word.
fn is_written_without_spaces(c: char) -> bool {
    matches!(
        u32::from(c),
        0x0E00..=0x0EFF
            | 0x1000..=0x109F
            | 0x1780..=0x17FF
            | 0x2E80..=0x9FFF
            | 0xAC00..=0xD7AF
            | 0xF900..=0xFAFF
            | 0xFF66..=0xFF9F
            | 0x20000..=0x3FFFF
    )
}
