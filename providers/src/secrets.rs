//! Keeping credentials out of text, even when a provider echoes them.

use std::sync::Arc;

use secrecy::{ExposeSecret as _, SecretString};

const MASK: &str = "[redacted]";

/// Local servers are given keys such as `ollama`. Masking those in replies would mangle honest
/// text.
const SHORTEST_REAL_KEY: usize = 12;

/// Each list has its longest secret first, so that masking one cannot leave the tail of another.
#[derive(Clone, Debug, Default)]
pub(crate) struct Secrets {
    everywhere: Vec<Arc<SecretString>>,
    in_errors: Vec<Arc<SecretString>>,
}

impl Secrets {
    pub(crate) fn add_key(&mut self, key: &str) {
        self.add_shared_key(Arc::new(key.into()));
    }

    pub(crate) fn add_shared_key(&mut self, key: Arc<SecretString>) {
        match key.expose_secret().len() {
            0 => {}
            SHORTEST_REAL_KEY.. => insert(&mut self.everywhere, key),
            _ => insert(&mut self.in_errors, key),
        }
    }

    /// Adds a header or query value, which may or may not be a credential.
    pub(crate) fn add_possible_key(&mut self, value: &str) {
        let token = value.strip_prefix("Bearer ").unwrap_or(value);
        if token.len() >= SHORTEST_REAL_KEY {
            insert(&mut self.in_errors, Arc::new(token.into()));
        }
    }

    pub(crate) fn could_be_in_a_reply(&self) -> bool {
        !self.everywhere.is_empty()
    }

    /// Whether [`mask`](Self::mask) would change `text`.
    pub(crate) fn are_in(&self, text: &str) -> bool {
        let mut keys = self.everywhere.iter();
        keys.any(|key| text.contains(key.expose_secret()))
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
            let mut tail = text.len().saturating_sub(key.len())..text.len();
            tail.find(|&at| {
                key.first() == text.as_bytes().get(at) && key.starts_with(&text.as_bytes()[at..])
            })
        });
        starts.min().unwrap_or(text.len())
    }
}

fn insert(secrets: &mut Vec<Arc<SecretString>>, secret: Arc<SecretString>) {
    let length = secret.expose_secret().len();
    let place = secrets.partition_point(|other| other.expose_secret().len() >= length);
    secrets.insert(place, secret);
}

fn mask(secrets: &[Arc<SecretString>], text: &mut String) {
    for secret in secrets.iter().map(|secret| secret.expose_secret()) {
        if text.contains(secret) {
            *text = text.replace(secret, MASK);
        }
    }
}
