//! Running a stored turn again, on the one loop, with the record in the place of the application.
//!
//! The prompt, the tools and the conversation are the record's, so that only the model differs.

use std::sync::Arc;

use serde_json::Value;
use tierline_providers::internal::check_history;

use super::notes::Notes;
use super::{answers, deliverable};
use crate::agent::launch::Launch;
use crate::agent::machine::Command;
use crate::agent::ownership::Ownership;
use crate::agent::setup::Setup;
use crate::agent::{Agent, Definition};
use crate::providers::ToolSpec;
use crate::record::{
    Change, Entry, Event, HookPoint, Intervention, Offer, Record, Start, Status, Timestamp,
};
use crate::tool::Input;
use crate::{Chain, Deliverable, Error, Tool, run};

/// What a replay takes from an agent. None of it is the application's code, but for the types of
/// inputs.
pub(crate) struct Replayer {
    /// The agent's id, chain and limits, and nothing else.
    bare: Definition<()>,
    /// The inputs of its tools and its deliverable, which are compiled and know their types.
    inputs: Vec<Input>,
    recovery_rounds: Option<u32>,
}

/// A stored turn that can be replayed.
pub(crate) struct Scene {
    pub(crate) record: Arc<Record>,
    /// How each of its replays begins.
    start: Start,
    tools: Vec<(Input, Offer)>,
    deliverable: Option<Deliverable>,
}

impl Replayer {
    pub(crate) fn of<Ctx, Out>(agent: &Agent<Ctx, Out>) -> Self {
        let live = &*agent.definition;
        let mut bare = Definition::new(live.id.clone(), live.chain.clone());
        bare.always_forces = live.always_forces;
        bare.limits = live.limits;
        bare.when_full = live.when_full;
        bare.compact_at_tokens = live.compact_at_tokens;
        bare.turn_timeout = live.turn_timeout;
        bare.allowance = live.allowance.clone();

        let owed = live.deliverable.as_ref();
        let of_tools = live.tools.iter().map(|tool| tool.input.clone());
        Self {
            bare,
            inputs: of_tools.chain(owed.map(|it| it.input.clone())).collect(),
            recovery_rounds: owed.map(|it| it.recovery_rounds),
        }
    }

    pub(crate) fn agent(&self) -> &Arc<str> {
        &self.bare.id
    }

    pub(crate) fn chain(&self) -> &Chain {
        &self.bare.chain
    }

    /// The error says why `record` cannot be replayed, in words that follow the turn's id.
    pub(crate) fn scene(&self, record: Record) -> Result<Scene, String> {
        let recorded = self.check(&record)?;
        let submission = recorded.submission();
        let tools = recorded.tools.iter().filter(|it| Some(*it) != submission);
        Ok(Scene {
            start: opening(&record, recorded)?,
            tools: tools
                .map(|offer| (self.input(&offer.spec), offer.clone()))
                .collect(),
            deliverable: submission.map(|offer| self.deliverable(&record, offer)),
            record: Arc::new(record),
        })
    }

    fn check<'r>(&self, record: &'r Record) -> Result<&'r Start, String> {
        let Some(start) = record.start().filter(|start| start.api.is_none()) else {
            return Err("is a request to a model, and not an agent's turn".to_owned());
        };
        if start.agent != *self.agent() {
            return Err(format!("belongs to the agent `{}`", start.agent));
        }
        if record.status() == Status::Running {
            return Err("is running or has crashed, so it has no outcome to compare".to_owned());
        }
        check_hooks_passed(record)?;
        Ok(start)
    }

    fn input(&self, spec: &ToolSpec) -> Input {
        let unchanged = self.inputs.iter().find(|input| input.spec == *spec);
        unchanged.map_or_else(|| Input::untyped(spec.clone()), Input::clone)
    }

    fn deliverable(&self, record: &Record, offer: &Offer) -> Deliverable {
        let spec = deliverable::bare_spec(offer);
        let mut owed = Deliverable::from_spec(spec.clone());
        owed.input = self.input(&spec);
        if let Some(rounds) = self.recovery_rounds {
            owed.recovery_rounds = rounds;
        }
        deliverable::checked_as_recorded(owed, record, offer)
    }

    /// Replays the scene on `chain`. If that fails, the record says so.
    pub(crate) async fn run(&self, scene: &Scene, chain: Chain) -> Record {
        let start = Arc::new(scene.start_on(&chain));
        let ended = async {
            let definition = self.definition(scene, chain)?;
            let ownership = Ownership::of_new_turn(&definition, &start.turn);
            let launch = Launch::new(Setup::new(Arc::new(definition), ()), None);
            let command = Command::Start(start.clone());
            launch.drive::<Value>(ownership, &command, None).await
        };
        match ended.await {
            Ok(outcome) => outcome.into_record(),
            Err(error) => match error.record() {
                Some(record) if record.failure().is_some() => record.clone(),
                _ => never_begun(start, &error),
            },
        }
    }

    fn definition(&self, scene: &Scene, chain: Chain) -> Result<Definition<()>, Error> {
        let mut definition = self.bare.clone();
        definition.chain = chain;
        definition.deliverable.clone_from(&scene.deliverable);
        let recollection = answers::recollection(&scene.record);
        for (input, offer) in &scene.tools {
            let tool = Tool::recorded(input.clone(), offer.effect, recollection.clone());
            definition.tools.push(Arc::new(tool));
        }
        if let Some(notes) = Notes::of(&scene.record) {
            definition.hooks.add("replay".into(), notes);
        }
        definition.seal()?;
        Ok(definition)
    }
}

impl Scene {
    fn start_on(&self, chain: &Chain) -> Start {
        let mut start = Start {
            turn: run::new_id(),
            chain: chain.id().into(),
            ..self.start.clone()
        };
        // This tier may need a wrapper that the tiers of that time did not.
        let offer = self.deliverable.as_ref().map(|owed| owed.offer(chain));
        if let Some(wrapped) = offer.filter(|offer| offer.wrapped) {
            for offer in Arc::make_mut(&mut start.tools) {
                if offer.spec.name() == wrapped.spec.name() {
                    offer.clone_from(&wrapped);
                }
            }
        }
        start
    }
}

/// No hook runs in a replay, so it must not send what the hooks refused or never saw.
fn check_hooks_passed(record: &Record) -> Result<(), String> {
    let refusal = record
        .interventions()
        .find(|hooked| hooked.point == HookPoint::BeforeRequest && hooked.stopped_the_turn());
    if let Some(Intervention { hook, .. }) = refusal {
        return Err(format!("has a request that the hook `{hook}` refused"));
    }
    if !record.has_reached_a_tier() {
        return Err("ended before it reached any tier".to_owned());
    }
    Ok(())
}

/// The recorded start, free of all that tied it to a tier, a key, a budget or another turn.
fn opening(record: &Record, recorded: &Start) -> Result<Start, String> {
    // A hook may have masked what no provider is to see.
    let amended = record
        .interventions()
        .filter_map(|hooked| match &hooked.change {
            Change::Input { input } => Some(input),
            _ => None,
        });
    let mut start = Start {
        input: amended.last().unwrap_or(&recorded.input).clone(),
        pinned: None,
        caller: None,
        own_keys: Vec::new(),
        own_tools: Vec::new(),
        hooks: Vec::new(),
        budgets: Vec::new(),
        had_unnamed_budget: false,
        open_drafts: Vec::new(),
        ..recorded.clone()
    };
    start.history.push(start.input.clone());
    check_history(&start.history)
        .map_err(|fault| format!("has a conversation that cannot be sent: {fault}"))?;
    start.history.pop();
    Ok(start)
}

/// The record of a replay that failed before any request, as when its tier refuses a schema.
fn never_begun(start: Arc<Start>, error: &Error) -> Record {
    let mut record = Record::new(start.turn.clone());
    let failed = Event::Failed {
        kind: error.kind(),
        message: error.to_string(),
    };
    for (seq, event) in (0..).zip([Event::Started(start), failed]) {
        let at = Timestamp::now();
        record.push(Entry { seq, at, event });
    }
    record
}
