//! What every kind of turn is run with.

use std::sync::Arc;

use tokio::time::Instant;
use tracing::warn;

use super::Definition;
use super::interrupt::CancelSignal;
use crate::record::{Record, Start};
use crate::{Budget, Error};

type ReportId = Box<dyn FnOnce(Arc<str>) + Send + Sync>;

pub(super) struct Setup<Ctx> {
    pub(super) definition: Arc<Definition<Ctx>>,
    pub(super) context: Arc<Ctx>,
    pub(super) budgets: Vec<Budget>,
    pub(super) buffered: bool,
    pub(super) cancel_signal: Option<CancelSignal>,
    /// Only a child turn has one.
    pub(super) parent_deadline: Option<Instant>,
    pub(super) on_stored: Vec<ReportId>,
    /// Whether the command is only stored, and the work left to a worker.
    pub(super) is_enqueued: bool,
    /// Whether the turn added to the definition, which must then be checked again.
    is_extended: bool,
    /// What went wrong with an addition. It is reported when the turn is run.
    fault: Option<Error>,
}

impl<Ctx> Setup<Ctx> {
    pub(super) fn new(definition: Arc<Definition<Ctx>>, context: Ctx) -> Self {
        Self {
            definition,
            context: Arc::new(context),
            budgets: Vec::new(),
            buffered: false,
            cancel_signal: None,
            parent_deadline: None,
            on_stored: Vec::new(),
            is_enqueued: false,
            is_extended: false,
            fault: None,
        }
    }

    /// The turn's own copy of the definition, to add to.
    pub(super) fn extend(&mut self) -> &mut Definition<Ctx> {
        self.is_extended = true;
        Arc::make_mut(&mut self.definition)
    }

    pub(super) fn use_key(&mut self, tier: Arc<str>, key: &str) {
        if self.definition.own_keys.contains(&tier) {
            self.fault = Some(Error::bad_input(format!(
                "the turn has two keys for the tier `{tier}`"
            )));
            return;
        }
        match self.definition.chain.with_key(&tier, key) {
            Ok(chain) => {
                let definition = self.extend();
                definition.chain = chain;
                definition.own_keys.push(tier);
            }
            Err(error) => self.fault = Some(error),
        }
    }

    pub(super) fn budget_ids(&self) -> Vec<Arc<str>> {
        let ids = self.budgets.iter().filter_map(Budget::id);
        ids.map(Arc::from).collect()
    }

    pub(super) fn has_unnamed_budget(&self) -> bool {
        self.budgets.iter().any(Budget::is_unnamed_limit)
    }

    /// Whether a turn that began like this would go on past a limit that it had.
    pub(super) fn lacks_unnamed_budget(&self, start: &Start) -> bool {
        start.had_unnamed_budget && !self.has_unnamed_budget()
    }

    /// Warns of each named budget that `record` does not name, since it will not be recalled.
    pub(super) fn warn_of_late_budgets(&self, record: &Record) {
        let Some(start) = record.start() else { return };
        for id in self
            .budget_ids()
            .iter()
            .filter(|id| !start.budgets.contains(id))
        {
            warn!(
                "turn `{}` began without the budget `{id}`, so it draws on it only until it next \
                pauses or stops",
                start.turn
            );
        }
    }

    /// Adds the named budgets that `record` began with, if the agent knows them and the caller has
    /// not given them again.
    pub(super) fn recall_budgets(&mut self, record: &Record) {
        let Some(start) = record.start() else { return };
        let given = self.budget_ids();
        for id in start.budgets.iter().filter(|id| !given.contains(id)) {
            if let Some(known) = self.definition.known_budgets.get(id) {
                known.join(&mut self.budgets);
            }
        }
    }

    /// Checks all that the turn adds to its agent.
    pub(super) fn check(&mut self, pinned: Option<&str>) -> Result<(), Error> {
        if let Some(fault) = self.fault.take() {
            return Err(fault);
        }
        if self.is_extended {
            Arc::make_mut(&mut self.definition).seal()?;
        }
        self.definition.chain.check_use(pinned, &self.budgets)
    }
}
