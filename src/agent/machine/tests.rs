//! The machine under random replies, commands, crashes, deployments and waits, with no runtime.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;
use tierline_providers::internal;

use super::{Command, Limits, Machine, Next, Opening, Rules, ToolRule};
use crate::providers::{Message, Reply, ToolSpec};
use crate::record::{
    Action, CallOutcome, Cause, Decision, Effect, Entry, ErrorKind, Event, Index, Offer, Record,
    Start, Status, Timestamp,
};

use crate::tool::{Answer, AnswerContent, Input};

const EXPIRY: Duration = Duration::from_secs(10);
/// Far more than a turn of `max_steps` replies needs, so that a livelock fails instead of hanging.
const MOST_MOVES: usize = 500;

#[derive(Clone, Copy, PartialEq)]
enum Waits {
    Never,
    Pausing,
    AsDraft,
}

struct Tool {
    name: &'static str,
    effect: Effect,
    waits: Waits,
    is_idempotent: bool,
}

const fn tool(name: &'static str, effect: Effect, waits: Waits, is_idempotent: bool) -> Tool {
    Tool {
        name,
        effect,
        waits,
        is_idempotent,
    }
}

const TOOLS: [Tool; 9] = [
    tool("lookup", Effect::Read, Waits::Never, false),
    tool("salary", Effect::Read, Waits::Pausing, false),
    tool("export", Effect::Read, Waits::AsDraft, false),
    tool("note", Effect::Write, Waits::Never, false),
    tool("charge", Effect::Write, Waits::Never, true),
    tool("refund", Effect::Consequential, Waits::Pausing, false),
    tool("ship", Effect::Consequential, Waits::Pausing, true),
    tool("email", Effect::Consequential, Waits::AsDraft, true),
    tool("submit", Effect::Read, Waits::Never, false),
];

/// The agent, with every tool but the submission tool at this revision.
fn rules(revision: u8) -> Rules {
    let rule = |tool: &Tool| ToolRule {
        offer: Offer {
            spec: ToolSpec::new(tool.name, "", json!({"type": "object"})),
            effect: tool.effect,
            revision: (tool.name != "submit").then(|| revision.to_string()),
            wrapped: false,
        },
        input: Input::untyped(ToolSpec::new(tool.name, "", json!({"type": "object"}))),
        is_idempotent: tool.is_idempotent,
        may_be_held: tool.waits != Waits::Never,
    };
    Rules {
        agent: "desk".into(),
        limits: Limits {
            max_steps: 5,
            max_tool_calls: 14,
            max_repeats: 4,
        },
        tools: TOOLS.iter().map(rule).collect(),
        own_keys: Vec::new(),
        hooks: Vec::new(),
        budgets: Vec::new(),
        has_caller: false,
        recovery_rounds: 1,
        able_tiers: 1,
        always_forces: false,
    }
}

/// One turn, and a driver that makes up what the world would answer.
struct World {
    dice: Rng,
    record: Record,
    now: Timestamp,
    /// The turn began at revision zero.
    revision: u8,
    /// How often each write has been started.
    starts: HashMap<Arc<str>, u32>,
    /// The kinds of thing that have happened, to show that the test reaches them.
    seen: BTreeSet<&'static str>,
}

impl World {
    fn play(seed: u64) -> Self {
        let mut world = Self {
            dice: Rng::with_seed(seed),
            record: Record::new("turn".into()),
            now: Timestamp::EPOCH.plus(EXPIRY),
            revision: 0,
            starts: HashMap::new(),
            seen: BTreeSet::new(),
        };
        let start = world.start();
        world.carry_out(&Command::Start(start));
        for _ in 0..25 {
            world.now = world.now.plus(Duration::from_secs(world.dice.u64(..5)));
            world.revision = u8::from(world.one_in(6));
            world.check_index();
            let command = world.command();
            world.carry_out(&command);
        }
        world
    }

    fn one_in(&mut self, chances: u8) -> bool {
        self.dice.u8(..chances) == 0
    }

    fn start(&mut self) -> Arc<Start> {
        let offers: Vec<Offer> = rules(0)
            .tools
            .iter()
            .map(|rule| rule.offer.clone())
            .collect();
        let start = json!({
            "turn": "turn", "agent": "desk", "chain": "chain", "grants": [], "system": "",
            "tools": offers, "deliverable": self.dice.bool().then_some("submit"),
            "open_drafts": [], "history": [], "input": Message::user("Help."),
        });
        serde_json::from_value(start).unwrap()
    }

    fn command(&mut self) -> Command {
        // Now and then it is a call that cannot be decided.
        let calls = if self.one_in(5) {
            self.record.actions()
        } else {
            self.record.pending()
        };
        let Some(action) = self.dice.choice(&calls).filter(|_| !self.one_in(4)) else {
            return Command::Resume;
        };
        let decision = if self.one_in(4) {
            Decision::deny("ann", "no")
        } else if self.one_in(4) {
            Decision::approve_with("ann", json!({}))
        } else {
            Decision::approve("ann")
        };
        Command::Answer(Answer {
            call: action.id(),
            content: AnswerContent::Decision(Arc::new(decision)),
        })
    }

    /// A store lists a turn as having work exactly when resuming it would do some.
    fn check_index(&self) {
        let has_work = Index::of(&self.record)
            .work_at
            .is_some_and(|at| at <= self.now);
        let opening = Machine::open(rules(0), &self.record, &Command::Resume, self.now).unwrap();
        let is_retried = self.record.status() == Status::Failed;
        assert_eq!(matches!(opening, Opening::Work(_)), has_work || is_retried);
    }

    fn carry_out(&mut self, command: &Command) {
        let opening = Machine::open(rules(self.revision), &self.record, command, self.now);
        let Ok(Opening::Work(work)) = opening else {
            return;
        };
        let mut machine = work.machine;
        for event in work.first_events {
            self.store(&mut machine, event);
        }
        for _ in 0..MOST_MOVES {
            if self.one_in(12) {
                self.seen.insert("crash");
                return;
            }
            // An approval may expire between any two moves.
            self.now = self.now.plus(Duration::from_millis(self.dice.u64(..700)));
            if !self.make_move(&mut machine) {
                return;
            }
        }
        panic!("the turn does not stop: {:#?}", self.record);
    }

    /// Does what the machine says, and gives whether to go on.
    fn make_move(&mut self, machine: &mut Machine) -> bool {
        let actions = machine.actions().clone();
        match machine.next(|| self.now) {
            Next::Note(event) => self.store(machine, event),
            Next::Ask { force } => {
                assert_eq!(machine.status(), Status::Running);
                internal::check_history(internal::view(&machine.request).messages).unwrap();
                let event = self.reply(force);
                let has_failed = matches!(event, Event::Failed { .. });
                self.store(machine, event);
                return !has_failed;
            }
            Next::Read(calls) => {
                for action in &actions[calls.clone()] {
                    assert!(!action.is_write());
                    assert!(calls.len() == 1 || tool_of(action).waits == Waits::Never);
                    let event = self.hold(action).unwrap_or_else(|| self.result(action));
                    self.store(machine, event);
                }
            }
            Next::Write(at) => {
                assert!(
                    !self.starts.contains_key(&actions[at].id()),
                    "a write ran twice"
                );
                return self.write(machine, &actions[at]);
            }
            Next::Rerun(at) => {
                assert!(tool_of(&actions[at]).is_idempotent && self.revision == 0);
                self.seen.insert("rerun");
                return self.write(machine, &actions[at]);
            }
            Next::Delegate(_) => panic!("no tool here is an agent"),
            Next::Judge(at) => {
                let event = self.result(&actions[at]);
                self.store(machine, event);
            }
            Next::Pause(later) => {
                for at in later {
                    if let Some(hold @ Event::Held { draft: None, .. }) = self.hold(&actions[at]) {
                        self.store(machine, hold);
                    }
                }
                self.store(machine, Event::Paused);
                return false;
            }
            Next::Stop(last) => {
                if let Some(event) = last {
                    self.store(machine, event);
                }
                let work_at = Index::of(&self.record).work_at;
                assert!(
                    work_at.is_none_or(|at| at > self.now),
                    "it stopped with work left"
                );
                return false;
            }
        }
        true
    }

    fn reply(&mut self, forced: bool) -> Event {
        if self.one_in(6) {
            return Event::Failed {
                kind: ErrorKind::Exhausted,
                message: "an outage".to_owned(),
            };
        }
        let mut reply = Reply::new().with_text("Well.");
        let mut tool = self.dice.usize(..TOOLS.len());
        for _ in 0..self.dice.u8(..5) {
            if self.dice.bool() {
                tool = self.dice.usize(..TOOLS.len());
            }
            let order = u8::from(self.one_in(4));
            reply = reply.with_call(TOOLS[tool].name, json!({"order": order}).to_string());
        }
        Event::Replied {
            tier: "tier".into(),
            endpoint: 0,
            forced,
            reply: Arc::new(reply),
        }
    }

    /// The pipeline's approval gate. Whatever passes it is about to run.
    fn hold(&self, action: &Action) -> Option<Event> {
        assert!(action.result().is_none() && action.outcome() != CallOutcome::Held);
        let waits = tool_of(action).waits;
        if let Some(decision) = action.decision() {
            assert!(decision.approved, "a denied call ran");
            assert_eq!(self.revision, 0, "an approval passed to another revision");
            return None;
        }
        (waits != Waits::Never).then(|| Event::Held {
            call: action.id(),
            draft: (waits == Waits::AsDraft).then(|| "held".into()),
            expires_at: Some(self.now.plus(EXPIRY)),
            supplied: false,
        })
    }

    /// Gives whether the process survives it.
    fn write(&mut self, machine: &mut Machine, action: &Action) -> bool {
        if let Some(hold) = self.hold(action) {
            self.store(machine, hold);
            return true;
        }
        self.store(machine, Event::Running { call: action.id() });
        *self.starts.entry(action.id()).or_default() += 1;
        if self.one_in(3) {
            return false;
        }
        let event = self.result(action);
        self.store(machine, event);
        true
    }

    fn result(&mut self, action: &Action) -> Event {
        if self.one_in(5) {
            return action.settle(CallOutcome::Failed, None, "it broke");
        }
        action.settle(CallOutcome::Ran, None, "done")
    }

    fn store(&mut self, machine: &mut Machine, event: Event) {
        self.check(&event);
        machine.apply(&event);
        let seq = self.record.entries().len() as u64;
        self.record.push(Entry {
            seq,
            at: self.now,
            event,
        });
    }

    fn check(&mut self, event: &Event) {
        let status = self.record.status();
        assert!(
            status != Status::Completed || Status::after(event).is_none(),
            "it was reopened"
        );
        let Some(call) = event.call() else {
            if let Event::Repeated { .. } = event {
                self.seen.insert("told of a repeat");
            }
            return;
        };
        let actions = self.record.actions();
        let action = actions.iter().find(|action| action.call() == call).unwrap();
        assert!(action.result().is_none(), "a call got two results");
        match event {
            Event::Decided { decision, .. } => {
                assert_eq!(action.outcome(), CallOutcome::Held);
                assert!(!decision.approved || !action.has_expired(self.now));
            }
            Event::Settled {
                cause: Some(Cause::Expired),
                ..
            } => {
                assert!(action.has_expired(self.now));
                self.seen.insert("expiry");
            }
            Event::Running { .. } if status == Status::Failed => {
                self.seen.insert("a failed turn's draft");
            }
            _ => {}
        }
    }
}

fn tool_of(action: &Action) -> &'static Tool {
    TOOLS
        .iter()
        .find(|tool| tool.name == action.tool())
        .unwrap()
}

proptest! {
    #![proptest_config(Config {
        cases: 300,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn no_write_runs_twice_or_unapproved_and_the_index_knows_of_all_work(seed: u64) {
        World::play(seed);
    }
}

#[test]
fn the_random_turns_reach_the_hard_cases() {
    let seen: BTreeSet<&str> = (0..100).flat_map(|seed| World::play(seed).seen).collect();
    let hard = [
        "a failed turn's draft",
        "crash",
        "expiry",
        "rerun",
        "told of a repeat",
    ];
    assert_eq!(seen, BTreeSet::from(hard));
}
