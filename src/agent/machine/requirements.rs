//! What whoever runs a turn now must still have of what it began with.

use super::{Machine, ToolRule};
use crate::Error;
use crate::record::{CallOutcome, Start, Status};

/// The way out where there is no held call to deny.
const CANCEL: &str = "or cancel the turn";

impl Machine {
    /// An approval is for the tool as it was when the call was held, a child turn is made by its
    /// tool, and a turn owes the deliverable that it began with.
    pub(super) fn check_tools_in_use(&self) -> Result<(), Error> {
        for action in self.actions().iter() {
            let is_about_to_run = action.is_approved() && action.outcome() == CallOutcome::Queued;
            if is_about_to_run || action.open_child().is_some() {
                self.require_unchanged(action.tool(), CANCEL)?;
                self.check_hooks()?;
            }
        }
        match &self.start.deliverable {
            Some(owed) if self.status() != Status::Completed => {
                self.require_unchanged(owed, CANCEL).map(drop)
            }
            _ => Ok(()),
        }
    }

    /// `way_out` is what else the caller can do than restore the tool.
    pub(super) fn require_unchanged(&self, tool: &str, way_out: &str) -> Result<&ToolRule, Error> {
        if let Some(unchanged) = self.unchanged_tool(tool) {
            return Ok(unchanged);
        }
        let change = match self.rules.tool(tool) {
            Some(_) => "has another input schema, effect or revision (in a file, its command) than",
            None => "is missing, and was there",
        };
        Err(Error::setup(format!(
            "the tool `{tool}` {change} when turn `{}` began. Nothing ran or was recorded: \
             restore the tool, {way_out}",
            self.start.turn
        )))
    }

    /// A hook may be all that keeps text from a provider, or a call from running.
    pub(super) fn check_hooks(&self) -> Result<(), Error> {
        let Start { turn, hooks, .. } = &*self.start;
        match hooks.iter().find(|hook| !self.rules.hooks.contains(hook)) {
            Some(hook) => Err(Error::setup(format!(
                "turn `{turn}` began with the hook `{hook}`, and does not go on without it: use \
                 an agent that has a hook of that name"
            ))),
            None => Ok(()),
        }
    }

    /// A turn does not go on without its hooks, its parent, or what it brought itself.
    pub(super) fn check_can_go_on(&self) -> Result<(), Error> {
        self.check_hooks()?;
        let Start {
            turn,
            caller,
            own_keys,
            own_tools,
            budgets,
            ..
        } = &*self.start;
        let rules = &self.rules;
        let obstacle = if let Some(caller) = caller.as_ref().filter(|_| !rules.has_caller) {
            format!(
                "is a child of turn `{}`: decide on that turn, or resume it",
                caller.turn
            )
        } else if let Some(tool) = own_tools.iter().find(|tool| rules.tool(tool).is_none()) {
            format!("brought the tool `{tool}`, and does not go on without it: add it again")
        } else if let Some(tier) = own_keys.iter().find(|tier| !rules.own_keys.contains(tier)) {
            format!("brought a key for the tier `{tier}`, and does not go on without one")
        } else if let Some(tier) = rules.own_keys.iter().find(|tier| !own_keys.contains(tier)) {
            format!("began with no key of its own for the tier `{tier}`, and cannot take one now")
        } else if let Some(budget) = budgets.iter().find(|id| !rules.budgets.contains(id)) {
            format!("draws on the budget `{budget}`, and does not go on without it: add it again")
        } else {
            return Ok(());
        };
        Err(Error::setup(format!("turn `{turn}` {obstacle}")))
    }
}
