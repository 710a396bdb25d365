//! A named budget's dealings with its store.
//!
//! Each reservation has a task of its own, from the first question to the settlement. A request that
//! is dropped at any point therefore leaves nothing reserved, and nothing unpaid.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tracing::instrument::WithSubscriber as _;
use tracing::warn;

use super::Claim;
use super::account::Account;
use super::period::{Period, today};
use crate::record::Amount;
use crate::store::shared::{Limits, Reservation, Reserved, Tables};
use crate::store::{RENEWALS_PER_LEASE, SharedState, StoreError};

/// A settlement that fails is tried again this often, for up to an hour.
const RETRY_PAUSE: Duration = Duration::from_secs(2);
const RETRIES: u32 = 1800;

/// Where a named budget is kept.
#[derive(Debug)]
pub(super) struct Home {
    pub(super) id: Arc<str>,
    pub(super) period: Period,
    tables: Arc<dyn Tables>,
}

impl PartialEq for Home {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
            && self.period == other.period
            && Arc::ptr_eq(&self.tables, &other.tables)
    }
}

impl Home {
    pub(super) fn new(id: Arc<str>, period: Period, SharedState(tables): SharedState) -> Self {
        Self { id, period, tables }
    }

    pub(super) async fn spent(&self) -> Result<Amount, StoreError> {
        let today = today();
        self.tables.spent(&self.id, self.period.start(&today)).await
    }

    /// Asks for a reservation. One that is granted is kept until `charged` says what to settle it
    /// at, or closes.
    pub(super) async fn reserve(
        &self,
        account: Arc<Account>,
        limits: Limits,
        claim: Claim<impl Send + 'static>,
        charged: oneshot::Receiver<Amount>,
    ) -> Result<Reserved, StoreError> {
        let day = today();
        let keeper = Keeper {
            tables: self.tables.clone(),
            account,
            reservation: Reservation {
                id: uuid::Uuid::now_v7().to_string().into(),
                budget: self.id.clone(),
                since: self.period.start(&day).to_owned(),
                day,
                limits,
                worst_case: claim.worst_case,
                length: claim.lease,
            },
        };
        let (answer, answered) = oneshot::channel();
        let work = keeper.run(answer, charged, claim.busy);
        tokio::spawn(work.with_current_subscriber());
        let stopped = |_| StoreError::Unavailable("the runtime is shutting down".to_owned());
        answered.await.map_err(stopped)?
    }
}

struct Keeper {
    tables: Arc<dyn Tables>,
    account: Arc<Account>,
    reservation: Reservation,
}

impl Keeper {
    async fn run(
        self,
        answer: oneshot::Sender<Result<Reserved, StoreError>>,
        charged: oneshot::Receiver<Amount>,
        busy: impl Send,
    ) {
        let reserved = self.tables.reserve(&self.reservation).await;
        let is_granted = reserved.as_ref().is_ok_and(|reserved| reserved.is_granted);
        if let Ok(reserved) = &reserved {
            self.account.learn(reserved.spent);
        }
        // If the request is gone, `charged` has closed.
        let _ = answer.send(reserved);
        if !is_granted {
            return;
        }
        let charged = self.renew_until(charged).await;
        let settled = self.tables.settle(&self.reservation, charged).await;
        self.account.charge(charged);
        if let Err(error) = settled {
            let (budget, Amount { tokens, cost }) = (&self.reservation.budget, charged);
            warn!(
                "the budget `{budget}` has not been charged {tokens} tokens and ${cost:.6}, which \
                is tried again while this process lives: {error}"
            );
            drop(busy);
            self.settle_later(charged).await;
        }
    }

    async fn renew_until(&self, mut charged: oneshot::Receiver<Amount>) -> Amount {
        let period = self.reservation.length / RENEWALS_PER_LEASE;
        loop {
            if let Ok(charged) = timeout(period, &mut charged).await {
                return charged.unwrap_or_default();
            }
            let renewed = timeout(period, self.tables.renew(&self.reservation)).await;
            if !matches!(renewed, Ok(Ok(()))) {
                let budget = &self.reservation.budget;
                warn!("a reservation from the budget `{budget}` was not renewed");
            }
        }
    }

    async fn settle_later(&self, charged: Amount) {
        for _ in 0..RETRIES {
            sleep(RETRY_PAUSE).await;
            if self.tables.settle(&self.reservation, charged).await.is_ok() {
                return;
            }
        }
        let budget = &self.reservation.budget;
        warn!("the budget `{budget}` was never charged for one request");
    }
}
