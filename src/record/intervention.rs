//! What a hook amended or refused.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::providers::{Content, Message};

/// One thing that one [hook](crate::hook) amended or refused.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Intervention {
    /// The hook's name.
    pub hook: Arc<str>,
    /// When it ran.
    pub point: HookPoint,
    /// The call's id, at the points around a call.
    pub call: Option<Arc<str>>,
    /// What it did.
    pub change: Change,
}

/// The points at which hooks run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum HookPoint {
    /// Before the chain is asked for a reply.
    BeforeRequest,
    /// Before a reply enters the conversation.
    AfterReply,
    /// Before a call's scope check and its approval.
    BeforeCall,
    /// Before a call's result enters the conversation.
    AfterCall,
}

/// What a hook did in an [`Intervention`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Change {
    /// It refused, failed or panicked.
    #[non_exhaustive]
    Refused {
        /// Why.
        reason: String,
        /// The text of the reply or the result that was kept from the conversation.
        withheld: Option<String>,
    },
    /// It replaced the turn's input. The turn's start has the original.
    #[non_exhaustive]
    Input {
        /// What the model is sent.
        input: Message,
    },
    /// It added a note to the conversation.
    #[non_exhaustive]
    Note {
        /// What the model is told.
        note: Arc<str>,
    },
    /// It replaced a reply's text.
    #[non_exhaustive]
    Reply {
        /// The text before.
        was: String,
    },
    /// It replaced a call's arguments.
    #[non_exhaustive]
    Arguments {
        /// The new ones, as JSON.
        arguments: String,
    },
    /// It replaced a call's result.
    #[non_exhaustive]
    Result {
        /// The result before.
        was: Vec<Content>,
    },
}

impl Intervention {
    /// Whether it ended the turn.
    pub(crate) fn stopped_the_turn(&self) -> bool {
        self.call.is_none() && matches!(self.change, Change::Refused { .. })
    }

    /// The same without what may be large.
    pub(super) fn abridged(&self) -> Self {
        let change = match &self.change {
            Change::Refused { reason, .. } => Change::Refused {
                reason: reason.clone(),
                withheld: None,
            },
            Change::Input { .. } => Change::Input {
                input: Message::user(""),
            },
            Change::Note { .. } => Change::Note { note: "".into() },
            Change::Reply { .. } => Change::Reply { was: String::new() },
            Change::Result { .. } => Change::Result { was: Vec::new() },
            arguments @ Change::Arguments { .. } => arguments.clone(),
        };
        Self {
            hook: self.hook.clone(),
            call: self.call.clone(),
            change,
            ..*self
        }
    }
}

impl fmt::Display for Intervention {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`, {}: ", self.hook, self.point)?;
        match &self.change {
            Change::Refused { reason, .. } => write!(f, "refused ({reason})"),
            Change::Input { .. } => f.write_str("replaced the input"),
            Change::Note { .. } => f.write_str("added a note"),
            Change::Reply { .. } => f.write_str("replaced the text"),
            Change::Arguments { .. } => f.write_str("replaced the arguments"),
            Change::Result { .. } => f.write_str("replaced the result"),
        }
    }
}
