//! All that an agent is, without the types that its builder checked.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use crate::providers::ToolSpec;
use crate::record::{Effect, Offer, Record};
use crate::run::Journal;
use crate::store::{Lease, Store};
use crate::tool::{Approval, Input};
use crate::{Budget, Chain, Deliverable, Error, Tool};

pub(super) struct Definition<Ctx> {
    pub(super) id: Arc<str>,
    pub(super) chain: Chain,
    pub(super) prompt: Arc<str>,
    pub(super) tools: Vec<Arc<Tool<Ctx>>>,
    pub(super) deliverable: Option<Deliverable<Ctx>>,
    /// Whether every tier is known to force.
    pub(super) always_forces: bool,
    pub(super) limits: Limits,
    /// The limits on tokens and cost, of which each turn gets a fresh copy.
    pub(super) allowance: Budget,
    pub(super) store: Option<Arc<dyn Store>>,
    /// Each receiver is work that may outlive a dropped turn.
    pub(super) background: watch::Sender<()>,
    /// The tools and the submission tool, as of the last `seal`.
    pub(super) offers: Arc<[Offer]>,
}

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub(super) max_steps: u32,
    pub(super) max_tool_calls: usize,
    pub(super) turn_timeout: Duration,
    pub(super) lease: Duration,
}

impl<Ctx> Definition<Ctx> {
    pub(super) fn new(id: Arc<str>, chain: Chain) -> Self {
        Self {
            id,
            chain,
            prompt: Arc::default(),
            tools: Vec::new(),
            deliverable: None,
            always_forces: false,
            limits: Limits {
                max_steps: 50,
                max_tool_calls: usize::MAX,
                turn_timeout: Duration::from_hours(1),
                lease: Duration::from_secs(30),
            },
            allowance: Budget::new(),
            store: None,
            background: watch::Sender::new(()),
            offers: Arc::default(),
        }
    }

    /// Checks all that can be checked before a request, and compiles the schemas.
    pub(super) fn seal(&mut self) -> Result<(), Error> {
        let tools = self
            .tools
            .iter()
            .map(|tool| (&tool.input, tool.info.effect));
        let inputs = tools.chain(
            self.deliverable
                .iter()
                .map(|deliverable| (&deliverable.input, Effect::Read)),
        );
        let specs: Vec<ToolSpec> = inputs
            .clone()
            .map(|(input, _)| input.spec.clone())
            .collect();
        self.chain.check(&specs)?;
        self.chain.check_budget(&self.allowance)?;
        inputs
            .clone()
            .try_for_each(|(input, _)| input.compile().map(drop))?;

        let Limits {
            max_steps,
            turn_timeout,
            lease,
            ..
        } = self.limits;
        if max_steps == 0 || turn_timeout.is_zero() || lease.is_zero() {
            return Err(Error::setup(format!(
                "agent `{}`: max_steps, turn_timeout and lease must be above zero",
                self.id
            )));
        }
        for info in self.tools.iter().map(|tool| &tool.info) {
            let name = info.spec.name();
            if info.timeout.is_zero() {
                return Err(Error::setup(format!(
                    "tool `{name}`: timeout must be above zero"
                )));
            }
            if info.effect == Effect::Read && info.approval != Approval::Auto {
                tracing::warn!("the tool `{name}` is a read, and reads never wait for approval");
            }
        }
        let offer = |(input, effect): (&Input, Effect)| Offer {
            spec: input.spec.clone(),
            effect,
            revision: self
                .tool(input.spec.name())
                .and_then(|tool| tool.info.revision.clone()),
        };
        self.offers = inputs.map(offer).collect();
        Ok(())
    }

    pub(super) fn journal(
        &self,
        lease: impl FnOnce() -> Lease,
        so_far: &Record,
    ) -> Option<Journal> {
        Some(Journal::new(
            self.store.clone()?,
            lease(),
            so_far,
            self.background.subscribe(),
        ))
    }

    pub(super) fn tool(&self, name: &str) -> Option<&Tool<Ctx>> {
        self.tools
            .iter()
            .find(|tool| tool.info.spec.name() == name)
            .map(|tool| &**tool)
    }
}

impl<Ctx> Clone for Definition<Ctx> {
    fn clone(&self) -> Self {
        Self {
            id: self.id.clone(),
            chain: self.chain.clone(),
            prompt: self.prompt.clone(),
            tools: self.tools.clone(),
            deliverable: self.deliverable.clone(),
            allowance: self.allowance.clone(),
            store: self.store.clone(),
            background: self.background.clone(),
            offers: self.offers.clone(),
            ..*self
        }
    }
}

impl<Ctx> fmt::Debug for Definition<Ctx> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Definition")
            .field("id", &self.id)
            .field("chain", &self.chain)
            .finish_non_exhaustive()
    }
}
