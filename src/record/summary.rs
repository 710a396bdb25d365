//! A turn's result as one JSON object.

use serde_json::{Value, json};

use super::Record;
use crate::providers::Reply;

impl Record {
    /// The result as the `tierline` command prints it with `--json`. Later releases only add
    /// fields.
    pub fn summary(&self) -> Value {
        let start = self.start();
        let error = |(kind, message)| json!({"kind": kind, "message": message});
        json!({
            "turn": self.turn(),
            "status": self.status(),
            "text": self.reply().map(Reply::text).unwrap_or_default(),
            "finish": self.reply().map(Reply::finish).unwrap_or_default(),
            "deliverable": self.deliverable(),
            "tier": self.tier(),
            "model": self.model(),
            "actor": start.map(|start| &start.actor),
            "parent": start.map(|start| &start.parent),
            "conversation": self.conversation(),
            "fallbacks_taken": self.fallbacks_taken().collect::<Vec<_>>(),
            "attempts": self.attempts().collect::<Vec<_>>(),
            "actions": self.actions(),
            "compactions": self.compactions().count(),
            "usage": self.usage(),
            "cost": self.cost(),
            "error": self.failure().map(error),
        })
    }
}
