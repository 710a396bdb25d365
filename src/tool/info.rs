//! What a tool declares about itself.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::providers::ToolSpec;
use crate::record::Effect;

/// What a tool declares about itself. The [`Tool`](super::Tool) method of each field's name sets
/// and explains it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ToolInfo {
    /// Its name, description and input schema.
    pub spec: ToolSpec,
    /// What running it does.
    pub effect: Effect,
    /// The grant that a turn needs for it.
    pub grant: Option<String>,
    /// What it can reach.
    pub scope: Option<String>,
    /// What is left behind when it fails.
    pub failure_mode: Option<String>,
    /// Whether a call waits for a person.
    pub approval: Approval,
    /// Whether `approval` applies only to the calls that a rule picks.
    pub approval_is_conditional: bool,
    /// How long a held call can be approved.
    pub approval_expires_after: Option<Duration>,
    /// How long a call may run.
    pub timeout: Duration,
    /// Whether it may run again after a crash.
    pub idempotent: bool,
    /// Which implementation it is.
    pub revision: Option<String>,
    /// Whether it has no handler, and the caller supplies its results.
    pub is_supplied: bool,
    /// Whether a turn of another agent answers its calls.
    pub is_agent: bool,
}

impl ToolInfo {
    pub(super) fn new(spec: ToolSpec, effect: Effect) -> Self {
        Self {
            spec,
            effect,
            grant: None,
            scope: None,
            failure_mode: None,
            approval: match effect {
                Effect::Consequential => Approval::Pause,
                Effect::Read | Effect::Write => Approval::Auto,
            },
            approval_is_conditional: false,
            approval_expires_after: None,
            timeout: Duration::from_mins(1),
            idempotent: false,
            revision: None,
            is_supplied: false,
            is_agent: false,
        }
    }

    /// A setting that cannot be honoured, if there is one.
    pub(crate) fn fault(&self) -> Option<&'static str> {
        let has_approval = self.approval != Approval::Auto || self.approval_expires_after.is_some();
        if self.timeout.is_zero() {
            Some("timeout must be above zero")
        } else if self.is_supplied && has_approval {
            Some("a supplied tool takes no approval settings, since its caller sees every call")
        } else if self.is_supplied && self.idempotent {
            Some("a supplied tool cannot be idempotent, since tierline never runs it")
        } else if self.is_agent && self.approval == Approval::Draft {
            Some("an agent cannot be a draft, since its turn must end before its parent's")
        } else if self.is_agent && self.idempotent {
            Some("an agent need not be idempotent, since its turn is resumed and never run again")
        } else {
            None
        }
    }
}

/// Whether a call waits for a person.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Approval {
    /// It runs at once.
    Auto,
    /// The turn pauses until someone decides.
    Pause,
    /// The model is told that it is held, and the turn goes on. It runs if someone approves it
    /// later.
    Draft,
}
