//! What has gone wrong in a batch so far.

use std::ops::AddAssign;

use serde_json::Value;
use tierline::record::CallOutcome;
use tierline::{Effect, Error, Outcome, Record};

use crate::terminal::{self, Exit};

#[derive(Default)]
pub(super) struct Tally {
    pub(super) failed_lines: u64,
    paused_lines: u64,
    failed_writes: u64,
    unknown_writes: u64,
}

impl Tally {
    pub(super) fn of(ended: &Result<Outcome<Value>, Error>) -> Self {
        let mut tally = Self {
            failed_lines: ended.is_err().into(),
            paused_lines: matches!(ended, Ok(Outcome::Paused(_))).into(),
            ..Self::default()
        };
        let record = match ended {
            Ok(outcome) => Some(outcome.record()),
            Err(error) => error.record(),
        };
        for action in record.map(Record::actions).unwrap_or_default() {
            match (action.effect(), action.outcome()) {
                (Some(Effect::Read), _) => {}
                (_, CallOutcome::Failed) => tally.failed_writes += 1,
                (_, CallOutcome::Unknown) => tally.unknown_writes += 1,
                _ => {}
            }
        }
        tally
    }

    pub(super) fn exit(&self) -> Exit {
        if self.failed_lines > 0 {
            Exit::Failed
        } else if self.paused_lines > 0 {
            Exit::Paused
        } else {
            Exit::Completed
        }
    }

    /// A turn can complete although its write did not, so the exit status does not show these.
    pub(super) fn warn_of_writes(&self) {
        if self.failed_writes > 0 {
            terminal::warning(format_args!(
                "writes that failed: {}. Their results' `actions` say which",
                self.failed_writes
            ));
        }
        if self.unknown_writes > 0 {
            terminal::warning(format_args!(
                "writes whose outcome is unknown: {}. `tierline turns --unknown` lists their turns",
                self.unknown_writes
            ));
        }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.failed_lines += other.failed_lines;
        self.paused_lines += other.paused_lines;
        self.failed_writes += other.failed_writes;
        self.unknown_writes += other.unknown_writes;
    }
}
