//! What the machine knows of the agent that runs the turn now, which may not be the one that began
//! it.

use std::sync::Arc;

use super::schemas::differ_only_in_descriptions;
use crate::record::Offer;
use crate::tool::Input;

#[derive(Clone)]
pub(crate) struct Rules {
    pub(crate) agent: Arc<str>,
    pub(crate) limits: Limits,
    /// The tiers for which the turn has brought a key.
    pub(crate) own_keys: Vec<Arc<str>>,
    /// The names of its hooks.
    pub(crate) hooks: Vec<Arc<str>>,
    /// The named budgets that it draws on.
    pub(crate) budgets: Vec<Arc<str>>,
    /// Whether a parent turn runs it.
    pub(crate) has_caller: bool,
    /// The tools, and the submission tool.
    pub(crate) tools: Arc<[ToolRule]>,
    pub(crate) recovery_rounds: u32,
    /// How many of the chain's tiers can give the deliverable.
    pub(crate) able_tiers: usize,
    /// Whether every tier is known to force.
    pub(crate) always_forces: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) max_steps: u32,
    pub(crate) max_tool_calls: usize,
    pub(crate) max_repeats: u32,
}

#[derive(Clone)]
pub(crate) struct ToolRule {
    pub(crate) offer: Offer,
    pub(crate) input: Input,
    pub(crate) is_idempotent: bool,
    /// Whether some of its calls wait for a person or a supplied result.
    pub(crate) may_be_held: bool,
}

impl Rules {
    pub(super) fn tool(&self, name: &str) -> Option<&ToolRule> {
        self.tools
            .iter()
            .find(|tool| tool.offer.spec.name() == name)
    }
}

impl ToolRule {
    /// Whether a call that was made to `then` would do the same now. A description changes nothing.
    pub(super) fn is_still(&self, then: &Offer) -> bool {
        let now = &self.offer;
        now.effect == then.effect
            && now.revision == then.revision
            && differ_only_in_descriptions(now.spec.schema(), then.spec.schema())
    }
}
