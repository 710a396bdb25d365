//! What a record cannot say of its turn: whether anyone is running it, and what time it is.

use std::time::SystemTime;

use serde::Serialize;
use tierline::record::Timestamp;

#[derive(Clone, Copy)]
pub(crate) struct Standing {
    pub(super) activity: Activity,
    pub(super) now_ms: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Activity {
    /// It has ended, or waits for a person.
    AtRest,
    /// It has work, and an owner whose lease has not run out.
    Live,
    /// It has work and no owner: it crashed, was stopped, or waits for a worker.
    Ownerless,
}

impl Standing {
    pub(crate) fn now(activity: Activity) -> Self {
        Self {
            activity,
            now_ms: now_ms(),
        }
    }

    pub(super) fn has_passed(self, moment: Timestamp) -> bool {
        moment.unix_millis() <= self.now_ms
    }
}

pub(crate) fn now_ms() -> u64 {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    u64::try_from(since_epoch.as_millis()).unwrap_or(u64::MAX)
}
