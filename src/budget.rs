//! A limit on tokens and money that many turns can share.

use std::sync::{Arc, Mutex};

use crate::record::{ErrorKind, Record};
use crate::{Error, lock};

/// Tokens and money that any number of turns and calls draw on. Clones share one account.
///
/// It is checked before each request, so the requests in flight when it runs out may overdraw it.
/// Failed attempts count. Output that the provider did not report, as when a stream is cut, is
/// charged by [estimate](crate::record::Estimate).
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
    max_tokens: Option<u64>,
    max_cost: Option<f64>,
    spent: Arc<Mutex<Spent>>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Spent {
    tokens: u64,
    cost: f64,
}

impl Budget {
    /// A budget with no limit, which only counts.
    pub fn new() -> Self {
        Self::default()
    }

    /// Limits input and output tokens together.
    #[must_use]
    pub fn max_tokens(self, tokens: u64) -> Self {
        Self {
            max_tokens: Some(tokens),
            ..self
        }
    }

    /// Limits the cost, in US dollars. Every tier must then have a price.
    #[must_use]
    pub fn max_cost(self, dollars: f64) -> Self {
        Self {
            max_cost: Some(dollars),
            ..self
        }
    }

    /// The tokens charged so far.
    pub fn spent_tokens(&self) -> u64 {
        lock(&self.spent).tokens
    }

    /// The US dollars charged so far.
    pub fn spent_cost(&self) -> f64 {
        lock(&self.spent).cost
    }

    /// An account of its own with the same limits, from which `record` has already spent. `None` if
    /// there are no limits.
    pub(crate) fn left_after(&self, record: &Record) -> Option<Self> {
        if self.max_tokens.is_none() && self.max_cost.is_none() {
            return None;
        }
        let left = Self {
            spent: Arc::default(),
            ..*self
        };
        let charged = record.charged();
        left.charge(charged.tokens, charged.cost);
        Some(left)
    }

    /// Adds this to the budgets that a turn or a call draws on. An account that is there already,
    /// perhaps under other limits, is checked under each and charged once.
    pub(crate) fn join(&self, budgets: &mut Vec<Self>) {
        match budgets
            .iter_mut()
            .find(|other| Arc::ptr_eq(&other.spent, &self.spent))
        {
            Some(same) => {
                same.max_tokens = stricter(same.max_tokens, self.max_tokens);
                same.max_cost = stricter(same.max_cost, self.max_cost);
            }
            None => budgets.push(self.clone()),
        }
    }

    pub(crate) fn cost_limit(&self) -> Option<f64> {
        self.max_cost
    }

    pub(crate) fn charge(&self, tokens: u64, cost: f64) {
        let mut spent = lock(&self.spent);
        spent.tokens = spent.tokens.saturating_add(tokens);
        spent.cost += cost;
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let Spent { tokens, cost } = *lock(&self.spent);
        let message = match (self.max_tokens, self.max_cost) {
            (Some(limit), _) if tokens >= limit => {
                format!("max_tokens is {limit}, and {tokens} are spent")
            }
            (_, Some(limit)) if cost >= limit => {
                format!("max_cost is ${limit}, and ${cost:.6} is spent")
            }
            _ => return Ok(()),
        };
        Err(Error::of(ErrorKind::Limit, message))
    }
}

fn stricter<T: PartialOrd>(a: Option<T>, b: Option<T>) -> Option<T> {
    match (a, b) {
        (Some(a), Some(b)) => Some(if a <= b { a } else { b }),
        (a, b) => a.or(b),
    }
}
