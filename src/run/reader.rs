//! The watch on a stream's reader, which bounds how long a stalled one holds up what turns share.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::task::AbortHandle;
use tokio::time::sleep;

use super::listener::Inbox;
use crate::{BoxFuture, telemetry};

/// How often the watch looks in one `reader_timeout`. It may be one look late, and is never early.
const LOOKS: u32 = 10;

/// Work that its reader drives, and that the watch can take away.
pub(super) struct Work<T> {
    /// `None` once it has ended or was stopped.
    pub(super) future: Mutex<Option<BoxFuture<'static, T>>>,
    /// Set by each read and cleared by each look, so that a read needs no clock and no timer.
    was_read: AtomicBool,
}

impl<T> Work<T> {
    pub(super) fn new(future: BoxFuture<'static, T>) -> Self {
        Self {
            future: Mutex::new(Some(future)),
            was_read: AtomicBool::new(true),
        }
    }

    pub(super) fn mark_read(&self) {
        self.was_read.store(true, Ordering::Relaxed);
    }
}

/// A task that drops the work once nobody has read it for `timeout`. It ends when this is dropped.
pub(super) struct Watch(AbortHandle);

impl Watch {
    pub(super) fn start<T: 'static>(
        work: Weak<Work<T>>,
        inbox: Arc<Inbox>,
        timeout: Duration,
    ) -> Self {
        Self(tokio::spawn(watch(work, inbox, timeout)).abort_handle())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.0.abort();
    }
}

async fn watch<T>(work: Weak<Work<T>>, inbox: Arc<Inbox>, timeout: Duration) {
    let mut looks_unread = 0;
    loop {
        sleep(timeout / LOOKS).await;
        let Some(work) = work.upgrade() else { return };
        // Only a reader holds this lock, while it drives the work.
        let Ok(mut future) = work.future.try_lock() else {
            continue;
        };
        if work.was_read.swap(false, Ordering::Relaxed) {
            looks_unread = 0;
        } else {
            looks_unread += 1;
        }
        if looks_unread == LOOKS {
            telemetry::reader_stalled(timeout);
            *future = None;
            return;
        }
        drop(future);
        // A reader that waits for a quiet model has not stalled, and shows it by reading again.
        inbox.wake_reader();
    }
}
