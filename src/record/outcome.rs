//! What a call can do, and what can become of it.

use serde::{Deserialize, Serialize};

/// What running a tool does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Effect {
    /// Changes nothing. Reads run side by side, and may run again after a crash.
    Read,
    /// Changes something. Writes run one at a time, in order.
    Write,
    /// Cannot be undone, or leaves the system. It waits for a person unless you say otherwise.
    Consequential,
}

/// What became of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum CallOutcome {
    /// Its turn to run has not come, as behind a held call.
    Queued,
    /// It waits for a person or a supplied result, or its child turn does.
    Held,
    /// It ran. For a submission: it was accepted.
    Ran,
    /// It ran and reported an error, or it is a read that timed out or panicked.
    Failed,
    /// A gate stopped it. The [`Cause`] says which.
    Refused,
    /// A person declined it, or nobody approved it in time.
    Denied,
    /// A write started and has no result: it timed out, panicked, was cut by a crash, or is still
    /// running.
    Unknown,
}

/// The gate that stopped a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Cause {
    /// No tool has that name.
    UnknownTool,
    /// The tool's grant was not held.
    NotGranted,
    /// The arguments failed the schema or the type.
    Invalid,
    /// The tool's own check refused it.
    OutOfScope,
    /// The output limit cut its reply off.
    Truncated,
    /// The turn had already made the same consequential call, or the same call `max_repeats` times
    /// in a row.
    Repeated,
    /// The turn had used all its tool calls.
    Limit,
    /// The round was forced to the submission tool.
    ForcedRound,
    /// The submission failed the deliverable's check.
    Rejected,
    /// The submission shared its reply with a call that did not succeed.
    Premature,
    /// An earlier submission in the same reply was accepted.
    Superseded,
    /// Nobody approved it in time.
    Expired,
    /// Its turn was cancelled first.
    Cancelled,
    /// A hook refused it.
    Hook,
}
