//! The items of recent Responses replies, which later requests refer to by id.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::{fmt, mem};

use crate::lock;

/// The size of one generation. Two are kept.
const GENERATION_BYTES: usize = 8 << 20;
/// What an entry takes besides its text.
const ENTRY_BYTES: usize = 96;

/// Remembers the output items of one client's latest Responses replies, since its later requests
/// may give only their ids, as an `item_reference`.
///
/// Keep one for each client, so that none can read another's items. It holds about 16 MiB at most,
/// and forgets first what has gone unused longest. Clones share it.
#[derive(Clone, Default)]
pub struct ItemCache(Arc<Mutex<Generations>>);

#[derive(Default)]
struct Generations {
    young: HashMap<String, Arc<str>>,
    young_bytes: usize,
    old: HashMap<String, Arc<str>>,
}

impl ItemCache {
    /// An empty cache.
    pub fn new() -> Self {
        Self::default()
    }

    pub(super) fn remember(&self, items: Vec<(String, String)>) {
        let mut generations = lock(&self.0);
        for (id, json) in items {
            generations.insert(id, json.into());
        }
    }

    pub(super) fn recall(&self, id: &str) -> Option<Arc<str>> {
        let mut generations = lock(&self.0);
        if let Some(json) = generations.young.get(id) {
            return Some(json.clone());
        }
        let (id, json) = generations.old.remove_entry(id)?;
        generations.insert(id, json.clone());
        Some(json)
    }
}

impl Generations {
    fn insert(&mut self, id: String, json: Arc<str>) {
        let bytes = ENTRY_BYTES + id.len() + json.len();
        if bytes > GENERATION_BYTES {
            return;
        }
        if self.young_bytes + bytes > GENERATION_BYTES {
            self.old = mem::take(&mut self.young);
            self.young_bytes = 0;
        }
        if self.young.insert(id, json).is_none() {
            self.young_bytes += bytes;
        }
    }
}

impl fmt::Debug for ItemCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ItemCache").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_is_kept_for_as_long_as_it_is_used() {
        let items = ItemCache::new();
        let item = |id: &str| (id.to_owned(), "x".repeat(1 << 20));
        items.remember(vec![item("used"), item("unused")]);
        for number in 0..20 {
            items.remember(vec![item(&number.to_string())]);
            assert!(items.recall("used").is_some());
        }
        assert_eq!(items.recall("unused"), None);
    }
}
