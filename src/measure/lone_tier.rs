//! A tier taken out of its chain, to be measured.

use std::sync::Arc;

use crate::providers::Level;
use crate::{Chain, Error};

pub(super) struct LoneTier {
    pub(super) id: Arc<str>,
    alone: Chain,
}

impl LoneTier {
    pub(super) fn each_of<L: Level>(chain: &Chain<L>) -> Result<Vec<Self>, Error> {
        chain.check(&[])?;
        let tiers = chain.tiers().into_iter().zip(chain.each_alone());
        let lone = tiers.map(|(status, alone)| Self {
            id: status.id,
            alone: alone.retries(0),
        });
        Ok(lone.collect())
    }

    /// The chain for one sample. With shared breakers, one sample's rate-limit hint or bad key would
    /// turn the others into skips.
    pub(super) fn chain(&self) -> Chain {
        self.alone.with_own_breakers()
    }
}
