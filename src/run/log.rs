//! The one place where events are written.

use std::mem;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use super::{Background, Journal, Listener};
use crate::budget::{Claim, Reservation};
use crate::record::{Amount, Entry, Event, Record, Timestamp};
use crate::store::DEFAULT_LEASE;
use crate::{Budget, Error, lock, telemetry};

pub(crate) struct Log {
    record: Mutex<Record>,
    attempts: AtomicU32,
    budgets: Vec<Budget>,
    /// The reservations that a store has yet to settle.
    settling: OnceLock<Background>,
    audience: Option<Audience>,
    journal: Option<Journal>,
}

/// Who is shown a log's events as they happen.
#[derive(Clone)]
pub(crate) enum Audience {
    Reader(Arc<Listener>),
    /// The reader of the turn whose call this one answers. Holding that turn's log also keeps its
    /// lease, for as long as a write of this one runs.
    Parent {
        log: Arc<Log>,
        call: Arc<str>,
        turn: Arc<str>,
    },
}

impl Audience {
    pub(crate) fn show(&self, events: impl IntoIterator<Item = Event>) {
        match self {
            Self::Reader(listener) => listener.send(events),
            Self::Parent { log, call, turn } => {
                let wrap = |event| Event::Child {
                    call: call.clone(),
                    turn: turn.clone(),
                    event: Box::new(event),
                };
                log.show(events.into_iter().map(wrap).collect::<Vec<_>>());
            }
        }
    }
}

impl Log {
    pub(crate) fn new(
        record: Record,
        journal: Option<Journal>,
        audience: Option<Audience>,
        budgets: Vec<Budget>,
    ) -> Self {
        let sent = record
            .entries()
            .iter()
            .filter(|entry| matches!(entry.event, Event::Requested { .. }))
            .count();
        Self {
            attempts: AtomicU32::new(sent as u32),
            record: Mutex::new(record),
            budgets,
            settling: OnceLock::new(),
            audience,
            journal,
        }
    }

    /// Records an event. It reaches the store with the next flush.
    pub(crate) fn note(&self, event: Event) {
        if let Event::Fallback(fallback) = &event {
            let request = self.read(|record| {
                record
                    .start()
                    .filter(|it| it.api.is_some())
                    .map(|it| it.turn.clone())
            });
            telemetry::fell_back(fallback, request.as_deref());
        }
        self.publish(self.stage(event));
    }

    pub(crate) fn note_all(&self, events: impl IntoIterator<Item = Event>) {
        for event in events {
            self.note(event);
        }
    }

    /// Records an event only if the store has taken it.
    pub(crate) async fn commit(&self, event: Event) -> Result<(), Error> {
        let entry = self.stage(event);
        self.flush().await?;
        self.publish(entry);
        Ok(())
    }

    /// Stores everything, `events` too, and gives the turn up. The last of them is shown only then,
    /// so that whoever acts on it finds the turn stored and free.
    pub(crate) async fn close(&self, mut events: Vec<Event>) -> Result<(), Error> {
        let last = events.pop();
        self.note_all(events);
        let last = last.map(|event| self.stage(event));
        self.settled().await;
        if let Some(journal) = &self.journal {
            journal.close().await?;
        }
        if let Some(entry) = last {
            self.publish(entry);
        }
        Ok(())
    }

    pub(crate) fn journal(&self) -> Option<&Journal> {
        self.journal.as_ref()
    }

    pub(crate) async fn flush(&self) -> Result<(), Error> {
        match &self.journal {
            // Boxed so that a turn without a store does not carry this future in its own.
            Some(journal) => Ok(Box::pin(journal.flush()).await?),
            None => Ok(()),
        }
    }

    #[inline]
    fn stage(&self, event: Event) -> Entry {
        let entry = Entry {
            seq: lock(&self.record).entries().len() as u64,
            at: Timestamp::now(),
            event,
        };
        if let Some(journal) = &self.journal {
            journal.push(entry.clone());
        }
        entry
    }

    #[inline]
    fn publish(&self, entry: Entry) {
        if self.has_reader() {
            self.show([entry.event.clone()]);
        }
        lock(&self.record).push(entry);
    }

    /// Passes on events that are shown and never stored.
    pub(crate) fn show(&self, events: impl IntoIterator<Item = Event>) {
        if let Some(audience) = &self.audience {
            audience.show(events);
        }
    }

    #[inline]
    pub(crate) fn has_reader(&self) -> bool {
        self.listener().is_some()
    }

    #[inline]
    fn listener(&self) -> Option<&Listener> {
        match self.audience.as_ref()? {
            Audience::Reader(listener) => Some(listener),
            Audience::Parent { log, .. } => log.listener(),
        }
    }

    /// How long the work has stood still for its reader.
    #[inline]
    pub(crate) fn time_away(&self) -> Duration {
        self.listener().map_or(Duration::ZERO, Listener::time_away)
    }

    pub(crate) fn next_attempt(&self) -> u32 {
        self.attempts.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub(crate) fn budgets(&self) -> &[Budget] {
        &self.budgets
    }

    /// Reserves `worst_case` from every budget, and waits for room where others have reserved it.
    pub(crate) async fn reserve(&self, worst_case: Amount) -> Result<Vec<Reservation>, Error> {
        let journal = self.journal.as_ref();
        let settling = self.settling.get_or_init(Background::default);
        let claim = Claim {
            worst_case,
            lease: journal.map_or(DEFAULT_LEASE, Journal::lease_length),
            busy: (settling.enter(), journal.map(Journal::busy)),
        };
        let mut reservations = Vec::with_capacity(self.budgets.len());
        for budget in &self.budgets {
            reservations.push(budget.reserve(&claim).await?);
        }
        Ok(reservations)
    }

    /// Waits until named budgets have been charged, so that the process may exit.
    pub(crate) async fn settled(&self) {
        if let Some(settling) = self.settling.get() {
            // Boxed so that a turn without a budget does not carry this future in its own.
            Box::pin(settling.drained()).await;
        }
    }

    #[inline]
    pub(crate) fn read<T>(&self, read: impl FnOnce(&Record) -> T) -> T {
        read(&lock(&self.record))
    }

    pub(crate) fn take_record(&self) -> Record {
        mem::replace(&mut *lock(&self.record), Record::new(Arc::default()))
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        if let Some(Audience::Reader(listener)) = &self.audience {
            listener.leave(self.take_record());
        }
    }
}
