//! Keeping a chain's health in step with other replicas', through a store.
//!
//! Requests read and change only what is in memory. A task tells the store of the changes, and
//! brings back what the others have told it.

use std::sync::{Arc, Weak};
use std::time::Duration;

use serde_json::json;
use tokio::sync::{Mutex, Notify};
use tokio::time::{sleep, timeout};
use tracing::instrument::WithSubscriber as _;
use tracing::{info, warn};

use super::Chain;
use super::breaker::Breaker;
use super::pacer::Pacer;
use crate::Error;
use crate::providers::Level;
use crate::store::shared::{Bulletin, Tables};
use crate::store::{SharedState, Store};

/// The least time between two exchanges with the store.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
/// How much longer a process with nothing to tell waits before it asks.
const QUIET_PAUSE: Duration = Duration::from_millis(950);

#[derive(Clone, Default)]
pub(super) enum Sharing {
    #[default]
    Off,
    /// A file asks for it, and no store has been given yet.
    #[cfg(feature = "config")]
    Wanted,
    On(Arc<Link>),
}

pub(super) struct Link {
    chain: Arc<str>,
    tiers: usize,
    endpoints: Vec<SharedEndpoint>,
    tables: Arc<dyn Tables>,
    /// Whether the last exchange failed. It is held across each, so they do not overlap.
    is_down: Mutex<bool>,
}

struct SharedEndpoint {
    name: Arc<str>,
    breaker: Arc<Breaker>,
    /// A tier's rates travel with its first endpoint.
    pacer: Option<Arc<Pacer>>,
}

impl<L: Level> Chain<L> {
    /// Shares breakers, providers' rate-limit hints and the tiers' rates with every chain of this id
    /// that uses `store`. Call it once the chain has all its tiers.
    ///
    /// It reads what is known now, and then keeps in step in the background for as long as the chain
    /// lives. No request waits for the store. While the store is down, the chain goes on with what it
    /// knows, and warns.
    pub async fn share(mut self, store: &Arc<dyn Store>) -> Result<Self, Error> {
        let SharedState(tables) = store.shared_state()?;
        let bell = Arc::new(Notify::new());
        let link = Arc::new(Link {
            chain: self.inner.id.clone(),
            tiers: self.inner.tiers.len(),
            endpoints: self.shared_endpoints(),
            tables,
            is_down: Mutex::new(false),
        });
        for endpoint in &link.endpoints {
            endpoint.breaker.share(bell.clone());
            if let Some(pacer) = &endpoint.pacer {
                pacer.share(bell.clone());
            }
        }
        link.exchange(Purpose::ToListen).await;
        tokio::spawn(keep_in_step(Arc::downgrade(&link), bell).with_current_subscriber());
        Arc::make_mut(&mut self.inner).sharing = Sharing::On(link);
        Ok(self)
    }

    /// Tells the store of a [shared](Self::share) chain what it has not heard yet. Call this before
    /// the process exits, unless you [drain](crate::Agent::drain) an agent on the chain.
    pub async fn flush_health(&self) {
        if let Sharing::On(link) = &self.inner.sharing {
            link.exchange(Purpose::OnlyToTell).await;
        }
    }

    #[cfg(feature = "config")]
    pub(crate) fn wanting_to_share(mut self) -> Self {
        Arc::make_mut(&mut self.inner).sharing = Sharing::Wanted;
        self
    }

    pub(super) fn check_sharing(&self) -> Result<(), String> {
        match &self.inner.sharing {
            #[cfg(feature = "config")]
            Sharing::Wanted => Err(
                "`shared = true` needs a store: give it one with `Config::with_store`".to_owned(),
            ),
            Sharing::On(link) if link.tiers < self.inner.tiers.len() => {
                Err("a tier was added after `share`, and would not be shared".to_owned())
            }
            Sharing::On(_) | Sharing::Off => Ok(()),
        }
    }

    fn shared_endpoints(&self) -> Vec<SharedEndpoint> {
        let mut shared = Vec::new();
        for tier in &self.inner.tiers {
            for (at, endpoint) in tier.endpoints.iter().enumerate() {
                shared.push(SharedEndpoint {
                    name: json!([self.id(), tier.id, at]).to_string().into(),
                    breaker: endpoint.breaker.clone(),
                    pacer: tier.pacer.clone().filter(|_| at == 0),
                });
            }
        }
        shared
    }
}

async fn keep_in_step(link: Weak<Link>, bell: Arc<Notify>) {
    loop {
        sleep(SHORTEST_PAUSE).await;
        let _ = timeout(QUIET_PAUSE, bell.notified()).await;
        let Some(link) = link.upgrade() else { return };
        link.exchange(Purpose::ToListen).await;
    }
}

/// Why the store is spoken to.
#[derive(PartialEq)]
enum Purpose {
    ToListen,
    OnlyToTell,
}

impl Link {
    async fn exchange(&self, purpose: Purpose) {
        let mut is_down = self.is_down.lock().await;
        let bulletins: Vec<Bulletin> = self
            .endpoints
            .iter()
            .map(SharedEndpoint::bulletin)
            .collect();
        if purpose == Purpose::OnlyToTell && !bulletins.iter().any(Bulletin::has_news) {
            return;
        }
        let answer = self.tables.exchange(&bulletins).await;
        let chain = &self.chain;
        match (&answer, *is_down) {
            (Err(error), false) => {
                warn!("the chain `{chain}` shares no health for now, and goes on alone: {error}");
            }
            (Ok(_), true) => info!("the chain `{chain}` shares its health again"),
            _ => {}
        }
        *is_down = answer.is_err();

        let told = self.endpoints.iter().zip(&bulletins);
        match answer {
            Ok(known) => {
                for ((endpoint, bulletin), health) in told.zip(known) {
                    endpoint.breaker.adopt(&health);
                    if let Some(pacer) = &endpoint.pacer {
                        pacer.adopt(bulletin.used, health.debts);
                    }
                }
            }
            Err(_) => {
                for (endpoint, bulletin) in told {
                    if let Some(news) = bulletin.breaker {
                        endpoint.breaker.put_back(news);
                    }
                }
            }
        }
    }
}

impl SharedEndpoint {
    fn bulletin(&self) -> Bulletin {
        Bulletin {
            endpoint: self.name.clone(),
            breaker: self.breaker.take_news(),
            used: self
                .pacer
                .as_deref()
                .map(Pacer::take_untold)
                .unwrap_or_default(),
        }
    }
}
