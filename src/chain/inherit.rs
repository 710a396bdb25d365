//! Chains that have their tiers' health in common: a file's routes, and a file that was read again.

use std::sync::Arc;

use super::Chain;
use super::sharing::Sharing;
use super::tier::AnyTier;

impl Chain {
    /// The tiers with these ids, in this order, or `None` if there is none. They keep their health
    /// in common with this chain's, which alone tells a store of it.
    pub(crate) fn with_tiers(&self, ids: &[String]) -> Option<Self> {
        let find = |id: &String| self.inner.tiers.iter().find(|tier| *tier.id == **id);
        let tiers: Vec<AnyTier> = ids.iter().filter_map(find).cloned().collect();
        let mut chain = (!tiers.is_empty()).then(|| self.clone())?;
        let inner = Arc::make_mut(&mut chain.inner);
        inner.tiers = tiers;
        inner.sharing = Sharing::Off;
        Some(chain)
    }

    /// Has each tier use the health of its namesake in `other`, where `is_same` says of its id that
    /// both lead to the same place.
    pub(crate) fn inherit_health(&mut self, other: &Self, is_same: impl Fn(&str) -> bool) {
        for tier in &mut Arc::make_mut(&mut self.inner).tiers {
            let namesake = other.inner.tiers.iter().find(|known| known.id == tier.id);
            if let Some(namesake) = namesake.filter(|_| is_same(&tier.id)) {
                inherit(tier, namesake);
            }
        }
    }
}

/// A limit that has changed starts afresh.
fn inherit(tier: &mut AnyTier, from: &AnyTier) {
    for (endpoint, earlier) in tier.endpoints.iter_mut().zip(&from.endpoints) {
        if endpoint.issuer == earlier.issuer {
            endpoint.breaker = earlier.breaker.clone();
        }
    }
    if tier.max_concurrency == from.max_concurrency {
        tier.slots.clone_from(&from.slots);
    }
    if tier.rates() == from.rates() {
        tier.pacer.clone_from(&from.pacer);
    }
    tier.counters = from.counters.clone();
}
