//! What can stop a turn from outside: a lost lease, or a wish to cancel it.

use std::future::pending;
use std::pin::pin;

use futures_util::future::{Either, Shared, select};

use super::machine::CANCELLED;
use crate::record::ErrorKind;
use crate::run::Journal;
use crate::{BoxFuture, Error};

/// The caller's future that cancels the turn. It is shared because each step waits for it anew.
pub(super) type CancelSignal = Shared<BoxFuture<'static, ()>>;

#[derive(Clone, Copy)]
pub(super) struct Interrupts<'a> {
    pub(super) journal: Option<&'a Journal>,
    pub(super) signal: Option<&'a CancelSignal>,
    /// A turn that has completed cannot be, though its drafts still run.
    pub(super) can_be_cancelled: bool,
}

impl Interrupts<'_> {
    /// Does `work` unless the turn is interrupted first. If it already is, `work` never starts.
    pub(super) async fn unless<T>(
        self,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        if self.journal.is_none() && self.signal.is_none() {
            return work.await;
        }
        // Boxed so that a turn which nothing can interrupt does not carry this in its future.
        match select(Box::pin(self.first()), pin!(work)).await {
            Either::Left((interruption, _)) => Err(interruption),
            Either::Right((done, _)) => done,
        }
    }

    async fn first(self) -> Error {
        let lost = async {
            match self.journal {
                Some(journal) => journal.lost().await,
                None => pending().await,
            }
        };
        match select(pin!(lost), pin!(self.cancelled())).await {
            Either::Left((conflict, _)) => conflict.into(),
            Either::Right(_) => Error::of(ErrorKind::Cancelled, CANCELLED),
        }
    }

    /// Waits until the turn is to be cancelled.
    pub(super) async fn cancelled(self) {
        match (self.can_be_cancelled, self.journal, self.signal.cloned()) {
            (false, ..) | (true, None, None) => pending().await,
            (true, Some(journal), None) => journal.cancel_requested().await,
            (true, None, Some(signal)) => signal.await,
            (true, Some(journal), Some(signal)) => {
                select(pin!(journal.cancel_requested()), signal).await;
            }
        }
    }
}
