//! A tier under a key that one turn brought. Each such key has health of its own, so that what goes
//! wrong with it shuts out nobody else.

use std::collections::HashMap;
use std::hash::{BuildHasher as _, RandomState};
use std::sync::{Arc, Mutex};

use super::Chain;
use super::breaker::Breaker;
use super::tier::{AnyTier, Counters};
use crate::{Error, lock};

/// With this many keys known, the healthy ones that no turn uses are forgotten.
const SWEEP_FROM: usize = 1024;
/// With this many, so are the unhealthy ones. Each then costs one more failed request.
const MOST_KEYS: usize = 16 * SWEEP_FROM;

/// What one tier knows of the keys that turns have brought. It holds only their hashes.
#[derive(Default)]
pub(super) struct OwnKeys {
    hasher: RandomState,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    keys: HashMap<u64, KeyHealth>,
    left_by_last_sweep: usize,
}

#[derive(Clone)]
struct KeyHealth {
    /// One for each endpoint.
    breakers: Vec<Arc<Breaker>>,
    counters: Arc<Counters>,
}

impl OwnKeys {
    fn health(&self, key: &str, endpoints: usize) -> KeyHealth {
        let mut known = lock(&self.known);
        if known.keys.len() >= SWEEP_FROM.max(2 * known.left_by_last_sweep) {
            known.sweep();
        }
        let health = known.keys.entry(self.hasher.hash_one((key, endpoints)));
        let fresh = || KeyHealth {
            breakers: (0..endpoints).map(|_| Arc::default()).collect(),
            counters: Arc::default(),
        };
        health.or_insert_with(fresh).clone()
    }

    pub(super) fn forget_all(&self) {
        *lock(&self.known) = Known::default();
    }
}

impl Known {
    fn sweep(&mut self) {
        let has_room = self.keys.len() < MOST_KEYS;
        self.keys.retain(|_, health| {
            let is_in_use = Arc::strong_count(&health.counters) > 1;
            is_in_use || (has_room && health.breakers.iter().any(|breaker| breaker.has_news()))
        });
        self.left_by_last_sweep = self.keys.len();
    }
}

impl Chain {
    /// This chain with `key` for every endpoint of one tier. The tier's limits on concurrency
    /// and rates still hold.
    pub(crate) fn with_key(&self, tier: &str, key: &str) -> Result<Self, Error> {
        let mut chain = self.clone();
        let tiers = &mut Arc::make_mut(&mut chain.inner).tiers;
        let Some(found) = tiers.iter_mut().find(|known| *known.id == *tier) else {
            // The name is left out, since someone may have swapped it with the key.
            let message = format!(
                "a key was given for a tier that the chain `{}` lacks",
                self.id()
            );
            return Err(Error::bad_input(message));
        };
        use_key(found, key.trim())?;
        Ok(chain)
    }

    /// Takes the key that `lender` has for `tier`, and says whether it did. It must be the very
    /// same tier, since another of that name may be another provider's.
    pub(crate) fn borrow_key(&mut self, tier: &str, lender: &Self) -> bool {
        let Some(keyed) = lender.inner.tiers.iter().find(|known| *known.id == *tier) else {
            return false;
        };
        let is_same = |own: &AnyTier| Arc::ptr_eq(&own.own_keys, &keyed.own_keys);
        let Some(at) = self.inner.tiers.iter().position(is_same) else {
            return false;
        };
        Arc::make_mut(&mut self.inner).tiers[at] = keyed.clone();
        true
    }
}

fn use_key(tier: &mut AnyTier, key: &str) -> Result<(), Error> {
    let health = tier.own_keys.health(key, tier.endpoints.len());
    tier.counters = health.counters;
    for (endpoint, breaker) in tier.endpoints.iter_mut().zip(health.breakers) {
        let Some(adapter) = endpoint.adapter.for_key(key) else {
            let tier = &tier.id;
            return Err(Error::setup(format!(
                "the adapter of the tier `{tier}` cannot take a turn's own key"
            )));
        };
        endpoint.adapter = adapter;
        endpoint.breaker = breaker;
        // Providers do not take reasoning back from another account.
        endpoint.issuer = format!("{}/own-key", endpoint.issuer).into();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn many_keys_take_bounded_memory_and_an_unhealthy_one_is_remembered() {
        let keys = OwnKeys::default();
        keys.health("bad", 1).breakers[0].rate_limit(Duration::from_hours(1));
        for number in 0..5 * SWEEP_FROM {
            keys.health(&number.to_string(), 1);
        }
        assert!(lock(&keys.known).keys.len() <= SWEEP_FROM);
        assert!(keys.health("bad", 1).breakers[0].blocked().is_some());
    }
}
