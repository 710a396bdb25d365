//! Keeping credentials out of text, even when a provider echoes them.

use secrecy::{ExposeSecret as _, SecretString};

const MASK: &str = "[redacted]";

/// Local servers are given keys such as `ollama`. Masking those in replies would mangle honest
/// text.
const SHORTEST_REAL_KEY: usize = 12;

#[derive(Clone, Debug, Default)]
pub(crate) struct Secrets {
    everywhere: Vec<SecretString>,
    in_errors: Vec<SecretString>,
}

impl Secrets {
    pub(crate) fn add_key(&mut self, key: &str) {
        if key.len() >= SHORTEST_REAL_KEY {
            self.everywhere.push(key.into());
        } else if !key.is_empty() {
            self.in_errors.push(key.into());
        }
    }

    /// Adds a header or query value, which may or may not be a credential.
    pub(crate) fn add_possible_key(&mut self, value: &str) {
        let token = value.strip_prefix("Bearer ").unwrap_or(value);
        if token.len() >= SHORTEST_REAL_KEY {
            self.in_errors.push(token.into());
        }
    }

    pub(crate) fn could_be_in_a_reply(&self) -> bool {
        !self.everywhere.is_empty()
    }

    pub(crate) fn mask(&self, text: &mut String) {
        mask(&self.everywhere, text);
    }

    pub(crate) fn mask_error(&self, text: &mut String) {
        mask(&self.everywhere, text);
        mask(&self.in_errors, text);
    }

    /// A quick test that clears most deltas.
    pub(crate) fn cannot_start_in(&self, text: &str) -> bool {
        text.len() < SHORTEST_REAL_KEY && self.safe_prefix(text) == text.len()
    }

    /// How much of `text` can be shown: all but an ending that the next delta might complete to a
    /// key.
    pub(crate) fn safe_prefix(&self, text: &str) -> usize {
        let starts = self.everywhere.iter().filter_map(|key| {
            let key = key.expose_secret().as_bytes();
            let tail = text.len().saturating_sub(key.len())..text.len();
            tail.into_iter().find(|&at| {
                key.first() == text.as_bytes().get(at) && key.starts_with(&text.as_bytes()[at..])
            })
        });
        starts.min().unwrap_or(text.len())
    }
}

fn mask(secrets: &[SecretString], text: &mut String) {
    for secret in secrets.iter().map(SecretString::expose_secret) {
        if text.contains(secret) {
            *text = text.replace(secret, MASK);
        }
    }
}
