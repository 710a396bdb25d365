//! Marks on the ids and signatures that a client is handed, which say who issued them.
//!
//! Clients send these back, so any replica knows whose reasoning it has, with no state. Clients may
//! also store them, so their form must not change.
//!
//! A mark is `tl`, a letter and the issuer's number. An id ends in `_`, a mark and a nonce. A
//! signature starts with a mark and `_`.

use std::fmt;
use std::iter::repeat_with;

use super::Object;
use crate::original::issuer_number;

const MARK_BYTES: usize = "tlp".len() + 8;
const NONCE_BYTES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mark {
    pub(super) issuer: u32,
    /// Whether what is marked is the provider's own, and can be sent back to it.
    is_returnable: bool,
}

impl Mark {
    pub(super) fn new(issuer: &str, is_returnable: bool) -> Self {
        Self {
            issuer: issuer_number(issuer),
            is_returnable,
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let (letters, number) = text.split_at_checked(3)?;
        let is_returnable = match letters {
            "tlp" => true,
            "tlm" => false,
            _ => return None,
        };
        Some(Self {
            issuer: u32::from_str_radix(number, 16).ok()?,
            is_returnable,
        })
    }

    /// The mark on an id, and the id without it.
    pub(super) fn on_id(id: &str) -> Option<(Self, &str)> {
        let (bare, suffix) = id.rsplit_once('_')?;
        let (mark, nonce) = suffix.split_at_checked(MARK_BYTES)?;
        (nonce.len() == NONCE_BYTES).then_some((Self::parse(mark)?, bare))
    }

    /// The mark on a signature, and the signature without it.
    pub(super) fn on_signature(signature: &str) -> Option<(Self, &str)> {
        let (mark, rest) = signature.split_at_checked(MARK_BYTES)?;
        Some((Self::parse(mark)?, rest.strip_prefix('_')?))
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let letter = if self.is_returnable { 'p' } else { 'm' };
        write!(f, "tl{letter}{:08x}", self.issuer)
    }
}

/// Marks what one reply holds. Its nonce makes ids unique where a provider repeats its own.
pub(crate) struct Stamp {
    mark: Mark,
    nonce: String,
}

impl Stamp {
    pub(super) fn new(mark: Mark) -> Self {
        Self {
            mark,
            nonce: random_word(NONCE_BYTES),
        }
    }

    pub(crate) fn id(&self, bare: &str) -> String {
        format!("{bare}_{}{}", self.mark, self.nonce)
    }

    pub(super) fn signature(&self, bare: &str) -> String {
        format!("{}_{bare}", self.mark)
    }

    /// Marks the id in a field, if there is one.
    pub(crate) fn mark_id(&self, object: &mut Object<'_>, field: &str) {
        if object.has(field) {
            object.set(field, self.id(&object.text(field)));
        }
    }

    pub(crate) fn mark_signature(&self, object: &mut Object<'_>, field: &str) {
        object.set(field, self.signature(&object.text(field)));
    }
}

pub(super) fn random_word(length: usize) -> String {
    repeat_with(fastrand::alphanumeric).take(length).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_that_clients_have_stored_are_still_read() {
        let mark = Mark::new("alpha/0/openai/gpt", true);
        let id = Mark::on_id("call_a_b_tlpfc2df7830123abCD");
        assert_eq!(id, Some((mark, "call_a_b")));
        assert_eq!(Mark::on_signature("tlpfc2df783_a_b"), Some((mark, "a_b")));
    }

    #[test]
    fn other_text_has_no_mark() {
        for text in ["", "_", "call_1", "é_ééééééééééx", "tlx00000000_a"] {
            assert_eq!(Mark::on_id(text), None);
            assert_eq!(Mark::on_signature(text), None);
        }
    }
}
