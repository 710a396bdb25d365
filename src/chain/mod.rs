//! The fallback chain: tiers in order of preference, and how a request moves along them.

// For one request, `drive` asks `routing`, which is pure, for each move. A `runner` makes one try
// at one tier, which needs an `admission`, and its `attempt` is one exchange with one endpoint.

mod admission;
mod attempt;
mod breaker;
mod by_schema;
mod call;
mod checks;
mod drive;
mod estimate;
mod exhausted;
mod guard;
#[cfg(feature = "config")]
mod inherit;
mod keys;
mod needing;
mod outlet;
mod pacer;
mod policy;
mod relayed;
mod request;
mod routing;
mod runner;
mod sharing;
mod shown;
mod status;
mod tailoring;
mod tier;
mod window;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

pub use breaker::BreakerState;
pub use call::{Answer, Call};
pub(crate) use checks::bad_schema;
#[cfg(feature = "relay")]
pub(crate) use checks::{check_request, check_specs};
pub use needing::Needing;
#[cfg(feature = "relay")]
pub(crate) use outlet::{Outlet, Speaker};
pub use policy::{Blame, Handling, Policy};
pub(crate) use request::{ChainRequest, Place, Showing};
pub(crate) use runner::Answered;
pub use status::{Settings, TierStatus};
pub use tier::Tier;

use self::policy::Defaults;
use self::sharing::Sharing;
use self::tier::AnyTier;
use crate::providers::{AtLeast, Capability, Dynamic, Level, Request};
use crate::{Error, clock};

/// Tiers in order of preference. `L` is the level of the weakest, so the type does not grow with
/// the chain.
///
/// Clones share the tiers' connections, breakers, rates and concurrency limits.
///
/// ```
/// # use tierline::testing::{Say, Script};
/// use tierline::Chain;
/// use tierline::providers::Reason;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tierline::Error> {
/// # let primary = Script::new([Say::fail(Reason::Quota)]).forced("primary");
/// # let backup = Script::new([Say::text("Hello.")]).text_only("backup");
/// let answer = Chain::new("greeting", primary).fallback(backup).retries(1).call("Hi").await?;
///
/// assert_eq!(answer.reply.text(), "Hello.");
/// assert_eq!(answer.record.fallbacks_taken().next().map(|past| past.reason), Some(Reason::Quota));
/// # Ok(()) }
/// ```
pub struct Chain<L = Dynamic> {
    inner: Arc<Inner>,
    level: PhantomData<fn() -> L>,
}

#[derive(Clone)]
struct Inner {
    id: Arc<str>,
    tiers: Vec<AnyTier>,
    settings: Settings,
    policy: Arc<dyn Policy>,
    sharing: Sharing,
}

impl<L: Level> Chain<L> {
    /// A chain of one tier, which may be a [`Tier`] or any [`Adapter`](crate::providers::Adapter).
    pub fn new(id: impl Into<Arc<str>>, first: impl Into<Tier<L>>) -> Self {
        let tiers = vec![first.into().erase()];
        let inner = Inner {
            id: id.into(),
            tiers,
            settings: Settings::default(),
            policy: Arc::new(Defaults),
            sharing: Sharing::default(),
        };
        Self {
            inner: Arc::new(inner),
            level: PhantomData,
        }
    }

    /// Adds a tier at the end. The chain's level becomes the weaker of its own and the tier's.
    pub fn fallback<Next: Level>(mut self, tier: impl Into<Tier<Next>>) -> Chain<L::Weakest<Next>> {
        Arc::make_mut(&mut self.inner)
            .tiers
            .push(tier.into().erase());
        self.relabel()
    }

    /// Adds a tier that does not weaken the chain, as inside an `if` or a loop.
    /// [`widen`](Self::widen) first.
    pub fn push<Next>(&mut self, tier: impl Into<Tier<Next>>)
    where
        Next: AtLeast<L>,
    {
        Arc::make_mut(&mut self.inner)
            .tiers
            .push(tier.into().erase());
    }

    /// Forgets which tier is the weakest, for a level that can be named:
    /// [`Deliverables`](crate::providers::Deliverables), [`Tools`](crate::providers::Tools),
    /// [`ForcedTools`](crate::providers::ForcedTools) or [`Dynamic`].
    pub fn widen<Floor: Level>(self) -> Chain<Floor>
    where
        L: AtLeast<Floor>,
    {
        self.relabel()
    }

    /// The checked way back up. The error names every tier that is below `Floor`.
    pub fn require<Floor: Level>(self) -> Result<Chain<Floor>, Error> {
        match Floor::CAPABILITY.and_then(|floor| self.below(floor)) {
            Some(tiers) => Err(Error::setup(format!(
                "the chain `{}` has {tiers}",
                self.id()
            ))),
            None => Ok(self.relabel()),
        }
    }

    /// One model request, with retries and fallback. It may offer tools, and runs none.
    pub fn call(&self, request: impl Into<Request>) -> Call {
        Call::new(self.clone().relabel(), request.into())
    }

    /// How many more attempts a tier gets for one request. The default is 2.
    #[must_use]
    pub fn retries(self, retries: u32) -> Self {
        self.with(|settings| settings.retries = retries)
    }

    /// The wait before the first retry. It doubles up to 30 seconds, less up to a quarter of
    /// jitter. The default is 500 ms.
    #[must_use]
    pub fn backoff(self, first_wait: Duration) -> Self {
        self.with(|settings| settings.backoff = clock::bounded(first_wait))
    }

    /// A longer `Retry-After` moves on to the next tier at once. So does an attempt that took
    /// longer than this to fail, if a later tier is ready. The default is 5 seconds.
    #[must_use]
    pub fn max_retry_wait(self, limit: Duration) -> Self {
        self.with(|settings| settings.max_retry_wait = clock::bounded(limit))
    }

    /// How many retries a tier has in hand, over all turns. Each success earns one back, so an
    /// outage cannot multiply traffic. The default is 20, and it is never below
    /// [`retries`](Self::retries).
    #[must_use]
    pub fn retry_budget(self, retries: u32) -> Self {
        self.with(|settings| settings.retry_budget = retries)
    }

    /// Limits the wait for text, reasoning or arguments. Pings do not count. The default is 5
    /// minutes.
    #[must_use]
    pub fn first_output_timeout(self, limit: Duration) -> Self {
        self.with(|settings| settings.first_output_timeout = clock::bounded(limit))
    }

    /// Limits the gaps in output once it has begun. The default is 3 minutes.
    #[must_use]
    pub fn idle_timeout(self, limit: Duration) -> Self {
        self.with(|settings| settings.idle_timeout = clock::bounded(limit))
    }

    /// Limits one attempt. The default is 20 minutes.
    #[must_use]
    pub fn attempt_timeout(self, limit: Duration) -> Self {
        self.with(|settings| settings.attempt_timeout = clock::bounded(limit))
    }

    /// Limits how long a stream may go unread, since its work holds a tier's slot, a breaker's
    /// probe and a turn's lease. The work then stops as if the stream were dropped, up to a tenth
    /// of the limit late. The default is 5 minutes.
    #[must_use]
    pub fn reader_timeout(self, limit: Duration) -> Self {
        self.with(|settings| settings.reader_timeout = clock::bounded(limit))
    }

    /// How many failed attempts in a row open a breaker. The default is 5.
    #[must_use]
    pub fn breaker_failures(self, failures: u32) -> Self {
        self.with(|settings| settings.breaker_failures = failures)
    }

    /// How long a breaker stays open before it lets one probe through. The default is 30 seconds.
    #[must_use]
    pub fn breaker_cooldown(self, cooldown: Duration) -> Self {
        self.with(|settings| settings.breaker_cooldown = clock::bounded(cooldown))
    }

    /// Also starts the next tier when one has shown no output for this long. The first to show
    /// output wins, and the other is cancelled without blame. If the later tier wins, that is a
    /// fallback with the reason `outrun`. Off by default, since both may be billed.
    #[must_use]
    pub fn hedge_after(self, wait: Duration) -> Self {
        self.with(|settings| settings.hedge_after = Some(clock::bounded(wait)))
    }

    /// Whether a content filter or a refusal moves on to the next tier. By default it ends the
    /// turn.
    #[must_use]
    pub fn fall_back_on_content_filter(self, fall_back: bool) -> Self {
        self.with(|settings| settings.fall_back_on_content_filter = fall_back)
    }

    /// Whether spans carry prompts, replies, arguments and results. By default they do not.
    #[must_use]
    pub fn trace_content(self, trace: bool) -> Self {
        self.with(|settings| settings.trace_content = trace)
    }

    /// Lets you reject replies, reclassify failures and change what each reason leads to.
    #[must_use]
    pub fn policy(mut self, policy: impl Policy) -> Self {
        Arc::make_mut(&mut self.inner).policy = Arc::new(policy);
        self
    }

    /// The chain's id.
    pub fn id(&self) -> &str {
        &self.inner.id
    }

    /// The settings in force.
    pub fn settings(&self) -> &Settings {
        &self.inner.settings
    }

    /// Each tier, and its health at this moment.
    pub fn tiers(&self) -> Vec<TierStatus> {
        self.inner.tiers.iter().map(TierStatus::of).collect()
    }

    /// Closes every breaker, and forgets providers' rate-limit hints and spent retries. A
    /// [shared](Self::share) chain does so for all replicas.
    pub fn reset_health(&self) {
        for tier in &self.inner.tiers {
            tier.reset();
        }
    }

    fn with(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut Arc::make_mut(&mut self.inner).settings);
        self
    }

    pub(crate) fn relabel<To>(self) -> Chain<To> {
        Chain {
            inner: self.inner,
            level: PhantomData,
        }
    }

    /// Each tier as a chain by itself, with health of its own, no breaker and no limit on
    /// concurrency.
    #[cfg(any(feature = "measure", feature = "testing"))]
    pub(crate) fn each_alone(&self) -> impl Iterator<Item = Chain> {
        self.inner.tiers.iter().map(|tier| self.with_only(tier))
    }

    /// The same for each endpoint of each tier.
    #[cfg(any(feature = "measure", feature = "testing"))]
    pub(crate) fn each_endpoint_alone(&self) -> impl Iterator<Item = Chain> {
        let endpoints = self.inner.tiers.iter().flat_map(AnyTier::split);
        endpoints.map(|tier| self.with_only(&tier))
    }

    #[cfg(any(feature = "measure", feature = "testing"))]
    fn with_only(&self, tier: &AnyTier) -> Chain {
        let inner = Inner {
            tiers: vec![tier.detached()],
            sharing: Sharing::Off,
            ..Inner::clone(&self.inner)
        };
        let alone = Chain::<Dynamic> {
            inner: Arc::new(inner),
            level: PhantomData,
        };
        alone
            .breaker_failures(u32::MAX)
            .breaker_cooldown(Duration::ZERO)
    }

    /// This chain with breakers and rate limits of its own. Its endpoints still take turns with
    /// this one's.
    #[cfg(feature = "measure")]
    pub(crate) fn with_own_breakers(&self) -> Self {
        let tiers = self
            .inner
            .tiers
            .iter()
            .map(AnyTier::with_own_breakers)
            .collect();
        Self {
            inner: Arc::new(Inner {
                tiers,
                ..Inner::clone(&self.inner)
            }),
            level: PhantomData,
        }
    }

    /// Describes the tiers that are below `floor`, if there are any.
    pub(crate) fn below(&self, floor: Capability) -> Option<String> {
        let weak = self
            .inner
            .tiers
            .iter()
            .filter(|tier| tier.capability() < floor);
        let names: Vec<String> = weak.map(|tier| format!("`{}`", tier.id)).collect();
        let lack = if floor.can_force_tool() {
            "cannot force a tool"
        } else if floor.supports_tools() {
            "cannot call tools"
        } else {
            "cannot call tools or be held to a schema"
        };
        (!names.is_empty()).then(|| format!("tiers that {lack}: {}", names.join(", ")))
    }

    /// How many tiers are at `floor` or above.
    pub(crate) fn tiers_from(&self, floor: Capability) -> usize {
        let tiers = self.inner.tiers.iter();
        tiers.filter(|tier| tier.capability() >= floor).count()
    }

    /// Whether the guard would let some tier be sent `request`.
    #[cfg(any(feature = "measure", feature = "testing"))]
    pub(crate) fn can_be_sent(&self, request: &Request) -> bool {
        let request = tierline_providers::internal::view(request);
        let mut tiers = self.inner.tiers.iter();
        tiers.any(|tier| guard::objection(tier, request).is_none())
    }

    /// Removes every tier's keys from `text`.
    pub(crate) fn redact(&self, text: &mut String) {
        for endpoint in self.inner.tiers.iter().flat_map(|tier| &tier.endpoints) {
            endpoint.adapter.redact(text);
        }
    }
}

impl<L> Clone for Chain<L> {
    fn clone(&self) -> Self {
        Self {
            inner: self.inner.clone(),
            level: PhantomData,
        }
    }
}

impl<L> fmt::Debug for Chain<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tiers: Vec<&str> = self.inner.tiers.iter().map(|tier| &*tier.id).collect();
        f.debug_struct("Chain")
            .field("id", &self.inner.id)
            .field("tiers", &tiers)
            .finish_non_exhaustive()
    }
}
