//! All that an agent is, without the types that its builder checked.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::driver::Summariser;
use super::machine::{Limits, Rules, ToolRule};
use crate::hook::Hooks;
use crate::providers::{Capability, ToolSpec};
use crate::record::Offer;
use crate::room::WhenFull;
use crate::run::Background;
use crate::store::{DEFAULT_LEASE, Store};
use crate::tool::{Approval, Input};
use crate::{Budget, Chain, Deliverable, Error, Tool};

pub(super) struct Definition<Ctx> {
    pub(super) id: Arc<str>,
    pub(super) chain: Chain,
    pub(super) prompt: Arc<str>,
    pub(super) tools: Vec<Arc<Tool<Ctx>>>,
    pub(super) deliverable: Option<Deliverable<Ctx>>,
    pub(super) hooks: Hooks<Ctx>,
    /// The names of the tools that a turn added to its copy of this.
    pub(super) own_tools: Vec<Arc<str>>,
    /// The tiers for which it put its own key in the chain.
    pub(super) own_keys: Vec<Arc<str>>,
    /// Whether every tier is known to force.
    pub(super) always_forces: bool,
    pub(super) limits: Limits,
    pub(super) when_full: WhenFull,
    pub(super) compact_at_tokens: Option<u64>,
    /// `None` if the chain writes the summaries.
    pub(super) summariser: Option<Summariser<Ctx>>,
    pub(super) turn_timeout: Duration,
    pub(super) lease: Duration,
    pub(super) recover_within: Duration,
    /// The limits on tokens and cost, of which each turn gets a fresh copy.
    pub(super) allowance: Budget,
    /// The named budgets that a turn gets back when it goes on, by their ids.
    pub(super) known_budgets: Arc<HashMap<Arc<str>, Budget>>,
    pub(super) store: Option<Arc<dyn Store>>,
    pub(super) background: Background,
    /// The tools and the submission tool, as of the last `seal`.
    pub(super) offers: Arc<[Offer]>,
    /// What the machine must know of each of those.
    tool_rules: Arc<[ToolRule]>,
}

impl<Ctx> Definition<Ctx> {
    pub(super) fn new(id: Arc<str>, chain: Chain) -> Self {
        Self {
            id,
            chain,
            prompt: Arc::default(),
            tools: Vec::new(),
            deliverable: None,
            hooks: Hooks::default(),
            own_tools: Vec::new(),
            own_keys: Vec::new(),
            always_forces: false,
            limits: Limits {
                max_steps: 50,
                max_tool_calls: usize::MAX,
                max_repeats: u32::MAX,
            },
            when_full: WhenFull::default(),
            compact_at_tokens: None,
            summariser: None,
            turn_timeout: Duration::from_hours(1),
            lease: DEFAULT_LEASE,
            recover_within: Duration::from_hours(24),
            allowance: Budget::new(),
            known_budgets: Arc::default(),
            store: None,
            background: Background::default(),
            offers: Arc::default(),
            tool_rules: Arc::default(),
        }
    }

    /// Checks all that can be checked before a request, and compiles the schemas.
    pub(super) fn seal(&mut self) -> Result<(), Error> {
        let mut rules: Vec<ToolRule> = self.tools.iter().map(|tool| rule_of_tool(tool)).collect();
        if let Some(deliverable) = &self.deliverable {
            rules.push(rule_of_submission(deliverable, &self.chain));
        }
        let specs: Vec<ToolSpec> = rules.iter().map(|rule| rule.offer.spec.clone()).collect();
        self.chain.check(&specs)?;
        self.chain.check_budget(&self.allowance)?;
        for input in self.inputs() {
            input.compile()?;
        }
        self.check_forcing()?;
        self.check_limits()?;
        self.check_room()?;

        self.offers = rules.iter().map(|rule| rule.offer.clone()).collect();
        self.tool_rules = rules.into();
        Ok(())
    }

    pub(super) fn know_budgets(&mut self, budgets: Vec<Budget>) -> Result<(), Error> {
        let mut known = HashMap::new();
        for budget in budgets {
            self.chain.check_budget(&budget)?;
            let unnamed = || Error::setup("a budget without an id cannot be among the known ones");
            let id = Arc::<str>::from(budget.id().ok_or_else(unnamed)?);
            if known.insert(id.clone(), budget).is_some() {
                return Err(Error::setup(format!("two budgets have the id `{id}`")));
            }
        }
        self.known_budgets = Arc::new(known);
        Ok(())
    }

    pub(super) fn rules(&self) -> Rules {
        let deliverable = self.deliverable.as_ref();
        Rules {
            agent: self.id.clone(),
            limits: self.limits,
            own_keys: self.own_keys.clone(),
            hooks: self.hooks.names(),
            budgets: Vec::new(),
            has_caller: false,
            tools: self.tool_rules.clone(),
            recovery_rounds: deliverable.map_or(0, |deliverable| deliverable.recovery_rounds),
            able_tiers: self.chain.tiers_from(self.least_level()),
            always_forces: self.always_forces,
        }
    }

    pub(super) fn tool(&self, name: &str) -> Option<&Tool<Ctx>> {
        let mut tools = self.tools.iter();
        tools
            .find(|tool| tool.info.spec.name() == name)
            .map(|tool| &**tool)
    }

    /// How long each hook gets with a call to this tool.
    pub(super) fn timeout_of(&self, tool: &str) -> Duration {
        self.tool(tool)
            .map_or(self.turn_timeout, |tool| tool.info.timeout)
    }

    /// The weakest level at which a tier can be offered the tools or the deliverable.
    pub(super) fn least_level(&self) -> Capability {
        if self.tools.is_empty() {
            Capability::SchemaOnly
        } else {
            Capability::UnforcedTools
        }
    }

    fn inputs(&self) -> impl Iterator<Item = &Input> {
        let submission = self
            .deliverable
            .as_ref()
            .map(|deliverable| &deliverable.input);
        self.tools.iter().map(|tool| &tool.input).chain(submission)
    }

    /// A catalog model's type may say that it can be forced on a host where that is not known.
    fn check_forcing(&self) -> Result<(), Error> {
        if self.always_forces
            && let Some(tiers) = self.chain.below(Capability::ForcedTools)
        {
            return Err(Error::setup(format!(
                "the agent `{}` forces its deliverable, but its chain has {tiers}. The catalog does \
                not say that their hosts can force them: if they can, use the model's `spec()`, and \
                declare that with `with_capability`",
                self.id
            )));
        }
        Ok(())
    }

    fn check_room(&self) -> Result<(), Error> {
        let unusable = if self.compact_at_tokens.is_some() && self.when_full == WhenFull::Fail {
            "compact_at_tokens is set, but when_full makes no room"
        } else if self.summariser.is_some() && self.when_full != WhenFull::Summarise {
            "it has a summariser, but when_full writes no summary"
        } else {
            return Ok(());
        };
        Err(Error::setup(format!("agent `{}`: {unusable}", self.id)))
    }

    fn check_limits(&self) -> Result<(), Error> {
        let zeros = [
            ("max_steps", self.limits.max_steps == 0),
            ("max_repeats", self.limits.max_repeats == 0),
            ("compact_at_tokens", self.compact_at_tokens == Some(0)),
            ("turn_timeout", self.turn_timeout.is_zero()),
            ("recover_within", self.recover_within.is_zero()),
            ("lease", self.lease.is_zero()),
        ];
        if let Some((name, _)) = zeros.iter().find(|(_, is_zero)| *is_zero) {
            return Err(Error::setup(format!(
                "agent `{}`: {name} must be above zero",
                self.id
            )));
        }
        for tool in &self.tools {
            if let Some(fault) = tool.info.fault() {
                let name = tool.info.spec.name();
                return Err(Error::setup(format!("tool `{name}`: {fault}")));
            }
        }
        Ok(())
    }
}

fn rule_of_tool<Ctx>(Tool { info, input, .. }: &Tool<Ctx>) -> ToolRule {
    ToolRule {
        offer: Offer {
            spec: info.spec.clone(),
            effect: info.effect,
            revision: info.revision.clone(),
            wrapped: false,
        },
        input: input.clone(),
        is_idempotent: info.idempotent,
        may_be_held: info.approval != Approval::Auto || info.is_supplied,
    }
}

fn rule_of_submission<Ctx>(deliverable: &Deliverable<Ctx>, chain: &Chain) -> ToolRule {
    ToolRule {
        offer: deliverable.offer(chain),
        input: deliverable.input.clone(),
        is_idempotent: false,
        may_be_held: false,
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
            hooks: self.hooks.clone(),
            own_tools: self.own_tools.clone(),
            own_keys: self.own_keys.clone(),
            summariser: self.summariser.clone(),
            allowance: self.allowance.clone(),
            known_budgets: self.known_budgets.clone(),
            store: self.store.clone(),
            background: self.background.clone(),
            offers: self.offers.clone(),
            tool_rules: self.tool_rules.clone(),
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
