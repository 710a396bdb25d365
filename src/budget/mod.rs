//! A limit on tokens and money that many turns can share.

mod account;
mod period;
mod stored;

use std::sync::Arc;
use std::time::Duration;

use self::account::Account;
pub(crate) use self::account::Reservation;
pub use self::period::Period;
use self::stored::Home;
use crate::Error;
use crate::record::{Amount, ErrorKind, Record};
use crate::store::Store;
use crate::store::shared::Limits;

/// Tokens and money that any number of turns and calls draw on. Clones share one account.
///
/// A request is sent while anything is left. It first reserves the most that it could cost, or waits
/// for other requests to settle, so those in flight overdraw the budget by at most one. Failed
/// attempts count. Output that the provider did not report, as when a stream is cut, is charged by
/// [estimate](crate::record::Estimate).
///
/// ```
/// # use tierline::testing::{Say, Script};
/// use tierline::{Budget, ErrorKind};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tierline::Error> {
/// # let model = Script::new([Say::text("Hello.").usage(900, 100)]).text_only("model");
/// # let chain = tierline::Chain::new("chain", model);
/// let budget = Budget::new().max_tokens(1000);
/// chain.call("Hi").budget(&budget).await?;
///
/// assert_eq!(budget.spent_tokens(), 1000);
/// assert_eq!(chain.call("Hi").budget(&budget).await.unwrap_err().kind(), ErrorKind::Limit);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Budget {
    limits: Limits,
    account: Arc<Account>,
}

/// A request that wants to draw on a budget.
#[derive(Clone)]
pub(crate) struct Claim<Busy> {
    pub(crate) worst_case: Amount,
    /// How long a reservation in a store outlasts this process.
    pub(crate) lease: Duration,
    /// Held until the store has been told what the request spent.
    pub(crate) busy: Busy,
}

impl Budget {
    /// A budget with no limit, which only counts.
    pub fn new() -> Self {
        Self::default()
    }

    /// A budget that is kept in `store`, so that it outlives this process, and is shared by all who
    /// use its `id`. Only the spending is stored: each process gives the period and the limits.
    ///
    /// While the store cannot be read, no request is sent.
    pub fn named(
        id: impl Into<Arc<str>>,
        period: Period,
        store: &Arc<dyn Store>,
    ) -> Result<Self, Error> {
        let id = id.into();
        if id.trim().is_empty() {
            return Err(Error::setup("a budget's id is empty"));
        }
        let home = Home::new(id, period, store.shared_state()?);
        Ok(Self {
            limits: Limits::default(),
            account: Arc::new(Account::at(home)),
        })
    }

    /// Limits input and output tokens together.
    #[must_use]
    pub fn max_tokens(mut self, tokens: u64) -> Self {
        self.limits.tokens = Some(tokens);
        self
    }

    /// Limits the cost, in US dollars. Every tier must then have a price.
    #[must_use]
    pub fn max_cost(mut self, dollars: f64) -> Self {
        self.limits.cost = Some(dollars);
        self
    }

    /// The id of a [named](Self::named) budget.
    pub fn id(&self) -> Option<&str> {
        self.account.home().map(|home| &*home.id)
    }

    /// When its spending starts again from nothing.
    pub fn period(&self) -> Period {
        self.account
            .home()
            .map_or(Period::Forever, |home| home.period)
    }

    /// What [`max_tokens`](Self::max_tokens) set.
    pub fn token_limit(&self) -> Option<u64> {
        self.limits.tokens
    }

    /// What [`max_cost`](Self::max_cost) set.
    pub fn cost_limit(&self) -> Option<f64> {
        self.limits.cost
    }

    /// The tokens charged so far. For a named budget, that is as of its last request or
    /// [`refresh`](Self::refresh).
    pub fn spent_tokens(&self) -> u64 {
        self.account.spent().tokens
    }

    /// The US dollars charged so far, as of the same moment.
    pub fn spent_cost(&self) -> f64 {
        self.account.spent().cost
    }

    /// Updates [`spent_tokens`](Self::spent_tokens) and [`spent_cost`](Self::spent_cost) from the
    /// store. It does nothing unless the budget is named.
    pub async fn refresh(&self) -> Result<(), Error> {
        if let Some(home) = self.account.home() {
            self.account.learn(home.spent().await?);
        }
        Ok(())
    }

    /// An account of its own with the same limits, from which `record` has already spent. `None` if
    /// there are no limits.
    pub(crate) fn left_after(&self, record: &Record) -> Option<Self> {
        if !self.limits.are_set() {
            return None;
        }
        let left = Self {
            limits: self.limits,
            account: Arc::default(),
        };
        left.charge(record.charged());
        Some(left)
    }

    /// Adds this to the budgets that a turn or a call draws on. An account that is there already,
    /// perhaps under other limits, is checked under each and charged once.
    ///
    /// All keep their budgets in one order, so that no two requests wait for each other.
    pub(crate) fn join(&self, budgets: &mut Vec<Self>) {
        let mut others = budgets.iter_mut();
        if let Some(same) = others.find(|other| other.account.is(&self.account)) {
            same.limits.tokens = stricter(same.limits.tokens, self.limits.tokens);
            same.limits.cost = stricter(same.limits.cost, self.limits.cost);
        } else {
            let at = budgets.partition_point(|other| other.rank() < self.rank());
            budgets.insert(at, self.clone());
        }
    }

    fn rank(&self) -> (Option<&str>, *const Account) {
        (self.id(), Arc::as_ptr(&self.account))
    }

    /// Charges an account in memory for what had no reservation.
    pub(crate) fn charge(&self, amount: Amount) {
        self.account.charge(amount);
    }

    /// Whether it has a limit that no other process could keep.
    pub(crate) fn is_unnamed_limit(&self) -> bool {
        self.id().is_none() && self.limits.are_set()
    }

    /// Whether anything is left, as far as this process knows.
    pub(crate) fn has_any_left(&self) -> bool {
        self.limits.exceed(self.account.spent())
    }

    /// Waits until the request may be sent, and reserves its worst case.
    pub(crate) async fn reserve(
        &self,
        claim: &Claim<impl Clone + Send + Sync + 'static>,
    ) -> Result<Reservation, Error> {
        let reserved = self.account.reserve(self.limits, claim).await;
        reserved.map_err(|refusal| match refusal {
            account::Refusal::Spent(spent) => self.spent_error(spent),
            account::Refusal::Unreadable(error) => {
                let id = self.id().unwrap_or_default();
                Error::from(error).while_doing(&format!("reading the budget `{id}`"))
            }
        })
    }

    fn spent_error(&self, Amount { tokens, cost }: Amount) -> Error {
        let mut message = match (self.limits.tokens, self.limits.cost) {
            (Some(limit), _) if tokens >= limit => {
                format!("max_tokens is {limit}, and {tokens} are spent")
            }
            (_, limit) => {
                let limit = limit.unwrap_or_default();
                format!("max_cost is ${limit}, and ${cost:.6} is spent")
            }
        };
        if let Some(id) = self.id() {
            let when = self.period().present();
            message = format!("the budget `{id}` is used up{when}: {message}");
        }
        Error::of(ErrorKind::Limit, message)
    }
}

fn stricter<T: PartialOrd>(a: Option<T>, b: Option<T>) -> Option<T> {
    match (a, b) {
        (Some(a), Some(b)) => Some(if a <= b { a } else { b }),
        (a, b) => a.or(b),
    }
}
