//! The one error type.

use std::fmt;
use std::time::Duration;

use serde_json::{Value, json};

use crate::record::{ErrorKind, Record};
use crate::store::StoreError;

/// Why a turn or a call failed, what to do about it, and what had already happened.
#[derive(Clone, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Error(Box<Inner>);

#[derive(Clone)]
struct Inner {
    kind: ErrorKind,
    advice: Advice,
    message: String,
    retry_after: Option<Duration>,
    record: Option<Record>,
    is_earlier: bool,
    overflow: Option<u32>,
}

/// What the caller of a failed turn should do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Advice {
    /// The same input will fail the same way.
    FixInput,
    /// The cause should pass. [`Error::retry_after`] says when, if that is known.
    TryLater,
    /// The turn ran out of time, steps, tokens or money.
    RaiseLimit,
    /// A key, a model's name, a tool or a setting is wrong.
    FixSetup,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, advice: Advice, message: impl Into<String>) -> Self {
        Self(Box::new(Inner {
            kind,
            advice,
            message: message.into(),
            retry_after: None,
            record: None,
            is_earlier: false,
            overflow: None,
        }))
    }

    pub(crate) fn of(kind: ErrorKind, message: impl Into<String>) -> Self {
        let advice = match kind {
            ErrorKind::Config => Advice::FixSetup,
            ErrorKind::Refused | ErrorKind::Conflict | ErrorKind::Cancelled => Advice::FixInput,
            ErrorKind::Limit => Advice::RaiseLimit,
            ErrorKind::Exhausted | ErrorKind::Undelivered | ErrorKind::Store => Advice::TryLater,
        };
        Self::new(kind, advice, message)
    }

    pub(crate) fn earlier(kind: ErrorKind, message: &str) -> Self {
        let message = format!("the draft is settled, and its turn had already failed: {message}");
        let mut error = Self::of(kind, message);
        error.0.is_earlier = true;
        error
    }

    pub(crate) fn setup(message: impl Into<String>) -> Self {
        Self::of(ErrorKind::Config, message)
    }

    /// An error for input that cannot be used, for code that wraps tierline and reports in its
    /// terms.
    pub fn bad_input(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Config, Advice::FixInput, message)
    }

    pub(crate) fn with_retry_after(mut self, wait: Option<Duration>) -> Self {
        self.0.retry_after = wait;
        self
    }

    pub(crate) fn while_doing(mut self, what: &str) -> Self {
        self.0.message = format!("while {what}: {}", self.0.message);
        self
    }

    pub(crate) fn with_overflow(mut self, window: Option<u32>) -> Self {
        self.0.overflow = window;
        self
    }

    /// The largest window among the tiers that would have taken a smaller request.
    pub(crate) fn overflow(&self) -> Option<u32> {
        self.0.overflow
    }

    pub(crate) fn with_record(mut self, record: Record) -> Self {
        self.0.record = Some(record);
        self
    }

    /// What kind of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What the caller should do.
    pub fn advice(&self) -> Advice {
        self.0.advice
    }

    /// How long until a tier that is rate-limited or open takes requests again.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    /// Whether this only repeats an earlier failure. Deciding a draft of a failed turn acts on the
    /// decision, and then gives the turn's old error. The [record](Self::record) says what became
    /// of the draft.
    pub fn is_earlier_failure(&self) -> bool {
        self.0.is_earlier
    }

    /// What had already happened: attempts, actions and usage. `None` if nothing had.
    pub fn record(&self) -> Option<&Record> {
        self.0.record.as_ref()
    }

    /// The failure in the shape of [`Record::summary`].
    pub fn summary(&self) -> Value {
        let mut summary = self.record().unwrap_or(&Record::new("".into())).summary();
        if self.record().is_none() {
            summary["turn"] = Value::Null;
        }
        summary["status"] = json!("failed");
        summary["error"] = json!({"kind": self.kind(), "message": self.0.message});
        if let Some(wait) = self.retry_after() {
            summary["error"]["retry_after_ms"] = json!(crate::clock::millis(wait).ceil() as u64);
        }
        summary
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        let (kind, advice) = match error {
            StoreError::Conflict(_) => (ErrorKind::Conflict, Advice::TryLater),
            StoreError::Unreadable(_) | StoreError::Unsupported(_) => {
                (ErrorKind::Store, Advice::FixSetup)
            }
            StoreError::Unavailable(_) => (ErrorKind::Store, Advice::TryLater),
        };
        Self::new(kind, advice, error.to_string())
    }
}

/// Leaves the record out: this is what `main` prints, and the record holds the whole conversation.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Error")
            .field("kind", &self.0.kind)
            .field("message", &self.0.message)
            .finish_non_exhaustive()
    }
}
