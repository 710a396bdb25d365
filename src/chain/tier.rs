//! One place in a chain.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::time::Duration;

use tierline_providers::internal;
use tokio::sync::Semaphore;

use super::breaker::Breaker;
use super::keys::OwnKeys;
use super::pacer::{Pacer, Rates};
use super::routing::Blocked;
use crate::providers::{
    Adapter, Capability, Exchange, Failure, Level, ModelSpec, Price, Reply, Setting, SetupError,
    ToolSpec,
};
use crate::{BoxFuture, clock};

/// One place in a chain: a model at level `L`, and how long to wait for it.
///
/// A bare adapter converts into a tier that is named after its model. Clones share health and
/// limits.
pub struct Tier<L> {
    inner: AnyTier,
    level: PhantomData<fn() -> L>,
}

#[derive(Clone)]
pub(super) struct AnyTier {
    pub(super) id: Arc<str>,
    /// Never empty.
    pub(super) endpoints: Vec<TierEndpoint>,
    pub(super) max_concurrency: Option<usize>,
    pub(super) slots: Option<Arc<Semaphore>>,
    pub(super) pacer: Option<Arc<Pacer>>,
    pub(super) max_queue_wait: Option<Duration>,
    pub(super) max_wait: Option<Duration>,
    pub(super) counters: Arc<Counters>,
    pub(super) own_keys: Arc<OwnKeys>,
}

#[derive(Default)]
pub(super) struct Counters {
    retries_owed: AtomicU32,
    requests: AtomicU64,
}

/// One address or key behind a tier.
#[derive(Clone)]
pub(super) struct TierEndpoint {
    pub(super) adapter: Arc<dyn AnyAdapter>,
    pub(super) spec: ModelSpec,
    pub(super) model: Arc<str>,
    pub(super) provider: Arc<str>,
    /// Marks the reasoning that may come back here. It is stored, so its recipe must not change.
    pub(super) issuer: Arc<str>,
    pub(super) breaker: Arc<Breaker>,
    capability: Option<Capability>,
    weight: u32,
}

/// [`Adapter`] without its types.
pub(super) trait AnyAdapter: Send + Sync {
    fn send<'a>(&'a self, exchange: &'a Exchange<'a>) -> BoxFuture<'a, Result<Reply, Failure>>;
    fn check(&self, tools: &[ToolSpec]) -> Result<(), SetupError>;
    fn check_setting(&self, setting: &Setting, tools: &[ToolSpec]) -> Result<(), SetupError>;
    fn for_key(&self, key: &str) -> Option<Arc<dyn AnyAdapter>>;
    fn redact(&self, text: &mut String);
}

impl<A: Adapter> AnyAdapter for A {
    fn send<'a>(&'a self, exchange: &'a Exchange<'a>) -> BoxFuture<'a, Result<Reply, Failure>> {
        Box::pin(Adapter::send(self, exchange))
    }

    fn check(&self, tools: &[ToolSpec]) -> Result<(), SetupError> {
        Adapter::check(self, tools)
    }

    fn check_setting(&self, setting: &Setting, tools: &[ToolSpec]) -> Result<(), SetupError> {
        Adapter::check_setting(self, setting, tools)
    }

    fn for_key(&self, key: &str) -> Option<Arc<dyn AnyAdapter>> {
        Some(Arc::new(Adapter::for_key(self, key)?))
    }

    fn redact(&self, text: &mut String) {
        Adapter::redact(self, text);
    }
}

impl<L: Level> Tier<L> {
    /// A tier with one endpoint, of weight 1.
    pub fn new(id: impl Into<Arc<str>>, adapter: impl Adapter<Level = L>) -> Self {
        Self::weighted(id, 1, adapter)
    }

    /// A tier whose first endpoint has this weight. Add others with [`endpoint`](Self::endpoint).
    pub fn weighted(
        id: impl Into<Arc<str>>,
        weight: u32,
        adapter: impl Adapter<Level = L>,
    ) -> Self {
        let inner = AnyTier {
            id: id.into(),
            endpoints: Vec::new(),
            max_concurrency: None,
            slots: None,
            pacer: None,
            max_queue_wait: None,
            max_wait: None,
            counters: Arc::default(),
            own_keys: Arc::default(),
        };
        Self {
            inner,
            level: PhantomData,
        }
        .endpoint(weight, adapter)
    }

    /// Adds another address or key. Turns are spread by weight and stay where they start. Each
    /// endpoint has its own breaker, and when one fails the others are tried before the next tier.
    #[must_use]
    pub fn endpoint(mut self, weight: u32, adapter: impl Adapter<Level = L>) -> Self {
        let mut spec = adapter.spec();
        if L::CAPABILITY == Some(Capability::SchemaOnly) {
            spec = spec.with_json_schema(true);
        }
        let AnyTier { id, endpoints, .. } = &mut self.inner;
        endpoints.push(TierEndpoint {
            adapter: Arc::new(adapter),
            model: spec.name().into(),
            provider: spec.provider().into(),
            issuer: format!(
                "{id}/{}/{}/{}",
                endpoints.len(),
                spec.provider(),
                spec.name()
            )
            .into(),
            breaker: Arc::default(),
            capability: internal::capability::<L>(&spec),
            spec,
            weight,
        });
        self
    }

    /// Limits the requests in flight. Further ones queue.
    #[must_use]
    pub fn max_concurrency(mut self, requests: usize) -> Self {
        self.inner.max_concurrency = Some(requests);
        self.inner.slots = Some(Arc::new(Semaphore::new(
            requests.min(Semaphore::MAX_PERMITS),
        )));
        self
    }

    /// Spaces the requests out to this rate, after a burst of at most one second's worth. Further
    /// ones queue.
    #[must_use]
    pub fn requests_per_minute(self, requests: u64) -> Self {
        self.paced(|rates| rates.requests = Some(requests))
    }

    /// Spaces the requests out to this rate of input and output tokens together. A request counts
    /// first with an estimate of its prompt, and with the rest once it has ended.
    #[must_use]
    pub fn tokens_per_minute(self, tokens: u64) -> Self {
        self.paced(|rates| rates.tokens = Some(tokens))
    }

    fn paced(mut self, change: impl FnOnce(&mut Rates)) -> Self {
        let mut rates = self.inner.rates();
        change(&mut rates);
        self.inner.pacer = Some(Arc::new(Pacer::new(rates)));
        self
    }

    /// How long a request queues for a slot or a rate before it moves on as `saturated`. Zero moves
    /// on at once.
    #[must_use]
    pub fn max_queue_wait(mut self, limit: Duration) -> Self {
        self.inner.max_queue_wait = Some(limit);
        self
    }

    /// How long a request waits out rate limits and an open breaker before it moves on, as a batch
    /// would rather do than pay for a dearer tier. Waiting out a rate limit in this way uses no
    /// retries.
    #[must_use]
    pub fn max_wait(mut self, limit: Duration) -> Self {
        self.inner.max_wait = Some(clock::bounded(limit));
        self
    }

    pub(super) fn erase(self) -> AnyTier {
        self.inner
    }
}

impl<A: Adapter> From<A> for Tier<A::Level> {
    fn from(adapter: A) -> Self {
        Self::new(adapter.spec().name(), adapter)
    }
}

impl AnyTier {
    pub(super) fn capability(&self) -> Capability {
        self.endpoints
            .iter()
            .map(|endpoint| endpoint.capability)
            .min()
            .flatten()
            .unwrap_or(Capability::TextOnly)
    }

    pub(super) fn specs(&self) -> impl Iterator<Item = &ModelSpec> {
        self.endpoints.iter().map(|endpoint| &endpoint.spec)
    }

    /// The window that all its endpoints have.
    pub(super) fn window_tokens(&self) -> u32 {
        let windows = self.specs().map(ModelSpec::window_tokens);
        windows.min().unwrap_or_default()
    }

    /// The shortest block, if every endpoint has one.
    pub(super) fn blocked(&self) -> Option<Blocked> {
        let mut shortest: Option<Blocked> = None;
        for endpoint in &self.endpoints {
            let blocked = endpoint.breaker.blocked()?;
            if shortest.is_none_or(|shortest| blocked.wait < shortest.wait) {
                shortest = Some(blocked);
            }
        }
        shortest
    }

    /// The endpoints that take requests now.
    pub(super) fn available(&self) -> impl Iterator<Item = usize> {
        (0..self.endpoints.len()).filter(|&at| self.endpoints[at].breaker.blocked().is_none())
    }

    /// How many more requests it would take at once, if that is limited.
    pub(super) fn free_slots(&self) -> Option<usize> {
        self.slots.as_deref().map(Semaphore::available_permits)
    }

    pub(super) fn rates(&self) -> Rates {
        self.pacer
            .as_ref()
            .map_or_else(Rates::default, |pacer| pacer.rates)
    }

    /// Whether a request would have to queue.
    pub(super) fn is_full(&self) -> bool {
        self.free_slots() == Some(0) || self.pacer.as_deref().is_some_and(Pacer::is_full)
    }

    /// Picks among the endpoints in `candidates`, in proportion to their weights.
    pub(super) fn pick(&self, candidates: &[usize]) -> Option<usize> {
        let weight = |at: usize| u64::from(self.endpoints[at].weight);
        let total: u64 = candidates.iter().copied().map(weight).sum();
        let ticket = self
            .counters
            .requests
            .fetch_add(1, Ordering::Relaxed)
            .checked_rem(total)?;
        let mut passed = 0;
        candidates.iter().copied().find(|&at| {
            passed += weight(at);
            ticket < passed
        })
    }

    /// Takes one retry from the allowance that all turns share.
    pub(super) fn spend_retry(&self, allowance: u32) -> bool {
        let spend = |owed: u32| (owed < allowance).then(|| owed + 1);
        self.counters
            .retries_owed
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, spend)
            .is_ok()
    }

    pub(super) fn earn_retry(&self) {
        let _ =
            self.counters
                .retries_owed
                .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |owed| {
                    owed.checked_sub(1)
                });
    }

    #[cfg(any(feature = "measure", feature = "testing"))]
    pub(super) fn detached(&self) -> Self {
        Self {
            counters: Arc::default(),
            slots: None,
            max_wait: None,
            ..self.with_own_breakers()
        }
    }

    /// A tier for each of its endpoints.
    #[cfg(any(feature = "measure", feature = "testing"))]
    pub(super) fn split(&self) -> impl Iterator<Item = Self> {
        self.endpoints.iter().map(|endpoint| Self {
            endpoints: vec![endpoint.clone()],
            ..self.clone()
        })
    }

    #[cfg(any(feature = "measure", feature = "testing"))]
    pub(super) fn with_own_breakers(&self) -> Self {
        let fresh = |endpoint: &TierEndpoint| TierEndpoint {
            breaker: Arc::default(),
            ..endpoint.clone()
        };
        Self {
            endpoints: self.endpoints.iter().map(fresh).collect(),
            ..self.clone()
        }
    }

    pub(super) fn reset(&self) {
        self.counters.retries_owed.store(0, Ordering::Relaxed);
        self.own_keys.forget_all();
        for endpoint in &self.endpoints {
            endpoint.breaker.reset();
        }
    }

    pub(super) fn check(&self, tools: &[ToolSpec]) -> Result<(), String> {
        if self.id.trim().is_empty() {
            return Err("its id is empty".to_owned());
        }
        let zeros = [
            ("max_concurrency", self.max_concurrency == Some(0)),
            ("requests_per_minute", self.rates().requests == Some(0)),
            ("tokens_per_minute", self.rates().tokens == Some(0)),
        ];
        if let Some((name, _)) = zeros.iter().find(|(_, is_zero)| *is_zero) {
            return Err(format!("{name} must be above zero"));
        }
        let offered = if self.capability().supports_tools() {
            tools
        } else {
            &[]
        };
        self.endpoints
            .iter()
            .try_for_each(|endpoint| endpoint.check(offered))
    }
}

impl TierEndpoint {
    fn check(&self, tools: &[ToolSpec]) -> Result<(), String> {
        let is_sound = |price: Price| {
            let rates = [
                price.input,
                price.output,
                price.cached_input,
                price.cache_write,
            ];
            rates.iter().all(|rate| rate.is_finite() && *rate >= 0.0)
        };
        if self.capability.is_none() {
            Err(format!(
                "the model `{}` has no declared capability, and none is guessed",
                self.model
            ))
        } else if self.weight == 0
            || self.spec.window_tokens() == 0
            || self.spec.max_output_tokens() == 0
        {
            Err("weight, window_tokens and max_output_tokens must be above zero".to_owned())
        } else if !self.spec.price().is_none_or(is_sound) {
            Err("a price must be a number that is not negative".to_owned())
        } else {
            self.adapter.check(tools).map_err(|error| error.to_string())
        }
    }
}

impl<L> Clone for Tier<L> {
    fn clone(&self) -> Self {
        Self {
            inner: self.inner.clone(),
            level: PhantomData,
        }
    }
}

impl<L> fmt::Debug for Tier<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tier")
            .field("id", &self.inner.id)
            .finish_non_exhaustive()
    }
}
