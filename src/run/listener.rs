//! What passes from the work to its reader.

use std::collections::VecDeque;
use std::mem;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::Duration;

use crate::lock;
use crate::record::{Event, Record};

/// The work's end of an [`Events`](super::Events). A write that has started keeps it alive.
pub(crate) struct Listener(pub(super) Arc<Inbox>);

/// The reader's end.
#[derive(Default)]
pub(super) struct Inbox {
    mail: Mutex<Mail>,
    /// Outside the lock, since an attempt reads it for each delta.
    nanos_away: AtomicU64,
}

#[derive(Default)]
struct Mail {
    events: VecDeque<Event>,
    /// Set only while the reader waits, for the events of a write's own task.
    reader: Option<Waker>,
    last_record: Option<Record>,
    /// Whether the [`Listener`] is gone, so that nothing more can come.
    is_closed: bool,
}

impl Listener {
    pub(crate) fn send(&self, events: impl IntoIterator<Item = Event>) {
        self.0.post(|mail| mail.events.extend(events));
    }

    /// Hands over the record as the work is dropped, for a reader that may yet come back.
    pub(crate) fn leave(&self, record: Record) {
        self.0.post(|mail| mail.last_record = Some(record));
    }

    /// How long the work has stood still for its reader.
    pub(crate) fn time_away(&self) -> Duration {
        Duration::from_nanos(self.0.nanos_away.load(Ordering::Relaxed))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.0.post(|mail| mail.is_closed = true);
    }
}

impl Inbox {
    fn post(&self, change: impl FnOnce(&mut Mail)) {
        let mut mail = lock(&self.mail);
        change(&mut mail);
        if let Some(reader) = mail.reader.take() {
            reader.wake();
        }
    }

    pub(super) fn wake_reader(&self) {
        self.post(|_| {});
    }

    /// The reader is about to drive the work itself, so it needs no waking.
    pub(super) fn stop_waiting(&self) {
        lock(&self.mail).reader = None;
    }

    pub(super) fn add_time_away(&self, away: Duration) {
        self.nanos_away
            .fetch_add(away.as_nanos() as u64, Ordering::Relaxed);
    }

    /// Moves the new events into `ready`, which is empty, or has the reader woken for the next.
    /// Says whether the inbox is closed.
    pub(super) fn collect(&self, ready: &mut VecDeque<Event>, reader: &Waker) -> bool {
        let mut mail = lock(&self.mail);
        mem::swap(&mut mail.events, ready);
        if ready.is_empty() {
            mail.reader = Some(reader.clone());
        }
        mail.is_closed
    }

    pub(super) fn take_record(&self) -> Option<Record> {
        lock(&self.mail).last_record.take()
    }
}
