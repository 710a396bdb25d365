//! Keeping a chain's health in step with other replicas', through a store.
//!
//! Requests read and change only what is in memory. A task tells the store of the changes, and
//! brings back what the others have told it.

use std::sync::{Arc, Weak};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::{Mutex, Notify};
use tokio::time::{sleep, timeout};
use tracing::instrument::WithSubscriber as _;
use tracing::{info, warn};

use super::Chain;
use super::breaker::Breaker;
use super::pacer::{Pacer, Rates};
use crate::Error;
use crate::providers::Level;
use crate::store::shared::{Bulletin, Debts, Health, Tables};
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
    subjects: Vec<Subject>,
    tables: Arc<dyn Tables>,
    /// Whether the last exchange failed. It is held across each, so they do not overlap.
    is_down: Mutex<bool>,
}

/// Something that has a row in the store.
struct Subject {
    name: Arc<str>,
    part: Part,
}

enum Part {
    Breaker(Arc<Breaker>),
    Pacer(Arc<Pacer>),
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
            subjects: self.subjects(),
            tables,
            is_down: Mutex::new(false),
        });
        for subject in &link.subjects {
            match &subject.part {
                Part::Breaker(breaker) => breaker.share(bell.clone()),
                Part::Pacer(pacer) => pacer.share(bell.clone()),
            }
        }
        link.exchange(Purpose::ToListen).await;
        tokio::spawn(keep_in_step(Arc::downgrade(&link), bell).with_current_subscriber());
        Arc::make_mut(&mut self.inner).sharing = Sharing::On(link);
        Ok(self)
    }

    /// Writes a [shared](Self::share) chain's latest health to its store. Call this before the
    /// process exits, unless you [drain](crate::Agent::drain) an agent on the chain.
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

    fn subjects(&self) -> Vec<Subject> {
        let mut subjects = Vec::new();
        for tier in &self.inner.tiers {
            let mut add = |which: Value, part| {
                let name = json!([self.id(), tier.id, which]).to_string().into();
                subjects.push(Subject { name, part });
            };
            for (at, endpoint) in tier.endpoints.iter().enumerate() {
                add(json!(at), Part::Breaker(endpoint.breaker.clone()));
            }
            if let Some(pacer) = &tier.pacer {
                // A debt means nothing at another rate, so a rate that is changed starts afresh.
                let Rates { requests, tokens } = pacer.rates;
                add(json!([requests, tokens]), Part::Pacer(pacer.clone()));
            }
        }
        subjects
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
        let bulletins: Vec<Bulletin> = self.subjects.iter().map(Subject::bulletin).collect();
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

        let told = self.subjects.iter().zip(&bulletins);
        match answer {
            Ok(known) => {
                for ((subject, bulletin), health) in told.zip(known) {
                    subject.adopt(bulletin, &health);
                }
            }
            Err(_) => told.for_each(|(subject, bulletin)| subject.put_back(bulletin)),
        }
    }
}

impl Subject {
    fn bulletin(&self) -> Bulletin {
        let (breaker, used) = match &self.part {
            Part::Breaker(breaker) => (breaker.take_news(), Debts::default()),
            Part::Pacer(pacer) => (None, pacer.take_untold()),
        };
        Bulletin {
            subject: self.name.clone(),
            breaker,
            used,
        }
    }

    fn adopt(&self, told: &Bulletin, known: &Health) {
        match &self.part {
            Part::Breaker(breaker) => breaker.adopt(known),
            Part::Pacer(pacer) => pacer.adopt(told.used, known.debts),
        }
    }

    fn put_back(&self, untold: &Bulletin) {
        if let (Part::Breaker(breaker), Some(news)) = (&self.part, untold.breaker) {
            breaker.put_back(news);
        }
    }
}
