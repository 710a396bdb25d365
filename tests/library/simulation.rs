//! Random chains, models, faults and cancellations on a virtual clock, with the promises as
//! invariants.

mod stored;

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::join_all;
use proptest::prelude::*;
use serde_json::json;
use tierline::chain::BreakerState;
use tierline::providers::{Capability, Message, Reason};
use tierline::record::CallOutcome;
use tierline::testing::{Say, Script, Seen};
use tierline::{Agent, Budget, Chain, Effect, Error, Event, Outcome, Record, Tier};
use tokio::runtime::{Builder, Runtime};
use tokio::time::{sleep, timeout};

use crate::support::*;

const MAX_STEPS: usize = 4;
const ROUNDS: usize = 2;
const RETRIES: usize = 1;
const SLOTS: usize = 3;
const CAPABILITIES: [Capability; 3] = [
    Capability::TextOnly,
    Capability::UnforcedTools,
    Capability::ForcedTools,
];

/// A chain of erratic models, and what they and the tools really did.
struct World {
    agent: Agent,
    tiers: Vec<(Capability, Script)>,
    runs: Runs,
    budget: Budget,
    dice: Arc<Dice>,
}

struct Dice {
    rng: Mutex<Rng>,
    serial: AtomicU64,
    /// Whether the models also call the tools that wait for a person.
    calls_gated_tools: AtomicBool,
    /// The tokens of the replies that come without a delay, which no cancellation can keep from
    /// being reported.
    sure_tokens: AtomicU64,
    all_tokens: AtomicU64,
}

impl Dice {
    fn roll(&self, sides: u64) -> u64 {
        self.rng.lock().unwrap().u64(..sides)
    }

    /// Anything a model or a provider might do. Whatever is in a broken reply is marked `CUT`.
    fn say(&self, seen: &Seen) -> Say {
        let id = self.serial.fetch_add(1, Ordering::Relaxed);
        let note = |mark: &str| json!({"id": format!("{mark}{id}")});
        let faults = [
            Reason::Unavailable,
            Reason::BadResponse,
            Reason::BadRequest,
            Reason::RateLimited,
            Reason::Quota,
        ];
        let kind = self.roll(20);
        let say = match kind {
            0 | 1 => {
                return Say::fail(faults[self.roll(5) as usize]).retry_after(secs(self.roll(8)));
            }
            2 => Say::text("CUT short")
                .and_call("note", note("CUT"))
                .then_cut(),
            3 => Say::text("CUT off")
                .and_call("submit", json!({"cents": 666}))
                .then_stall(),
            4 => Say::call("note", note("CUT")).truncated(),
            5 | 6 => Say::text("I have submitted it."),
            7 => Say::call("invented", "{").and_call("submit", json!({"cents": 666})),
            8 => submit(-1),
            9..=12 => Say::call("note", note("w")).and_call("lookup", note("r")),
            13..=16 if self.calls_gated_tools.load(Ordering::Relaxed) => {
                let gated = || ["refund", "ship", "email"][self.roll(3) as usize];
                Say::call(gated(), note("g"))
                    .and_call("note", note("w"))
                    .and_call(gated(), note("h"))
            }
            _ => submit(7),
        };
        let delay = Duration::from_millis(self.roll(2) * self.roll(7000));
        // A cut or a stall reports no usage, and is charged by the size of its request and output.
        let (least, most) = match kind {
            2 | 3 => (1, 200 + seen.body.to_string().len() as u64 / 4),
            _ => (15, 15),
        };
        self.all_tokens.fetch_add(most, Ordering::Relaxed);
        self.sure_tokens
            .fetch_add(if delay.is_zero() { least } else { 0 }, Ordering::Relaxed);
        say.after(delay)
    }
}

impl World {
    fn new(seed: u64, capabilities: &[Capability], hedges: bool) -> Self {
        fastrand::seed(seed);
        let zero = AtomicU64::default;
        let dice = Arc::new(Dice {
            rng: Mutex::new(Rng::with_seed(seed)),
            serial: zero(),
            calls_gated_tools: AtomicBool::new(false),
            sure_tokens: zero(),
            all_tokens: zero(),
        });
        let tiers = Vec::from_iter(capabilities.iter().map(|capability| {
            let dice = dice.clone();
            (*capability, Script::from_fn(move |seen| dice.say(seen)))
        }));
        let mut built = tiers.iter().enumerate().map(|(at, (capability, script))| {
            let tier = Tier::from(script.dynamic(spec(&at.to_string(), *capability)))
                .max_concurrency(SLOTS);
            if at % 2 == 0 {
                tier
            } else {
                tier.max_queue_wait(secs(1))
            }
        });
        let first = Chain::new("c", built.next().unwrap());
        let chain = built
            .fold(first, Chain::fallback)
            .retries(RETRIES as u32)
            .breaker_failures(3)
            .breaker_cooldown(secs(5));
        let chain = chain.first_output_timeout(secs(6)).idle_timeout(secs(2));
        let chain = if hedges {
            chain.hedge_after(secs(2))
        } else {
            chain
        };
        let agent = Agent::builder("x", chain)
            .max_steps(MAX_STEPS as u32)
            .build()
            .unwrap();
        Self {
            agent,
            tiers,
            runs: Runs::default(),
            budget: Budget::new(),
            dice,
        }
    }

    async fn turn(
        &self,
        tools: &[tierline::Tool<(), Order>; 2],
        owed: &tierline::Deliverable<(), Total>,
    ) -> Record {
        let turn = self
            .agent
            .turn((), "Hi")
            .tool(tools[0].clone())
            .tool(tools[1].clone())
            .deliverable(owed.clone());
        let ended = if self.dice.roll(2) == 0 {
            turn.budget(&self.budget).await
        } else {
            turn.budget(&self.budget).stream().finish().await
        };
        self.check_turn(ended)
    }

    fn check_turn(&self, ended: Result<Outcome<Total>, Error>) -> Record {
        let record = match ended.and_then(Outcome::completed) {
            Ok(done) => {
                assert_eq!(
                    done.output.cents, 7,
                    "a turn completed without a valid deliverable"
                );
                done.record
            }
            Err(error) => error.record().unwrap().clone(),
        };
        let history = record.history();
        let results = history.iter().flat_map(|message| {
            if let Message::Tool(results) = message {
                &results[..]
            } else {
                &[]
            }
        });
        let actions = record.actions();
        assert!(
            results
                .map(|result| &*result.call)
                .eq(actions.iter().map(|action| action.call())),
            "a call without exactly one result"
        );
        assert!(
            actions
                .iter()
                .all(|action| matches!(action.outcome(), CallOutcome::Ran | CallOutcome::Refused))
        );
        assert!(
            !json!(history).to_string().contains("CUT short")
                && !json!(history).to_string().contains("CUT off")
        );

        let requested = record
            .entries()
            .iter()
            .filter(|entry| matches!(entry.event, Event::Requested { .. }))
            .count();
        assert_eq!(requested, record.attempts().count());
        let tiers = self.tiers.len();
        // Each tier may lose a hedge to each other tier before its own attempts are spent.
        let per_request = tiers
            * (RETRIES + 1)
            * if self.agent.chain().settings().hedge_after.is_some() {
                2
            } else {
                1
            };
        assert!(
            requested <= (MAX_STEPS + ROUNDS * tiers) * per_request,
            "{requested} attempts"
        );
        record
    }

    /// Plays `turns` turns, eight at a time, and cancels one in `cancel_one_in`. Gives how many
    /// delivered.
    async fn play(&self, turns: usize, cancel_one_in: u64) -> usize {
        let tools = [
            self.runs.tool("note", Effect::Write),
            self.runs.tool("lookup", Effect::Read),
        ];
        let owed = total().recovery_rounds(ROUNDS as u32);
        let mut records = Vec::new();
        for _ in 0..turns / 8 {
            let wave = (0..8).map(|_| async {
                let is_cancelled = self.dice.roll(cancel_one_in) == 0;
                let patience = if is_cancelled {
                    Duration::from_millis(self.dice.roll(5000))
                } else {
                    secs(3000)
                };
                let ended = timeout(patience, self.turn(&tools, &owed)).await.ok();
                assert!(is_cancelled || ended.is_some(), "a turn did not end");
                ended
            });
            records.extend(join_all(wave).await);
            sleep(secs(self.dice.roll(10))).await;
        }
        self.agent.drain().await;
        self.check_aftermath(&records);
        records
            .iter()
            .flatten()
            .filter(|record| record.deliverable().is_some())
            .count()
    }

    fn check_aftermath(&self, records: &[Option<Record>]) {
        let ran = self.runs.ids();
        assert_eq!(
            ran.len(),
            HashSet::<&String>::from_iter(&ran).len(),
            "a call ran twice"
        );
        assert!(
            !ran.iter().any(|id| id.starts_with("CUT")),
            "a call ran from an incomplete reply"
        );
        for (capability, script) in &self.tiers {
            let requests = script.requests();
            assert!(
                capability.supports_tools() || requests.is_empty(),
                "a text-only tier was sent tools"
            );
            assert!(
                capability.can_force_tool() || requests.iter().all(|seen| seen.forced.is_none())
            );
        }
        for tier in self.agent.chain().tiers() {
            assert_eq!(tier.free_slots, Some(SLOTS), "a slot is stuck");
            assert_ne!(tier.breaker, BreakerState::Probing, "a probe is stuck");
        }
        let recorded: u64 = records
            .iter()
            .flatten()
            .flat_map(Record::attempts)
            .map(|attempt| attempt.estimate.map_or(attempt.usage, |it| it.usage))
            .filter_map(|usage| usage.total_tokens())
            .sum();
        let charged = self.budget.spent_tokens();
        let (sure, all) = (
            self.dice.sure_tokens.load(Ordering::Relaxed),
            self.dice.all_tokens.load(Ordering::Relaxed),
        );
        assert!(
            (sure..=all).contains(&charged),
            "{charged} tokens were charged, of {sure} to {all}"
        );
        if records.iter().all(Option::is_some) {
            assert_eq!(recorded, charged);
            assert_eq!(
                records.iter().flatten().flat_map(Record::attempts).count() as u64,
                self.dice.serial.load(Ordering::Relaxed)
            );
        }
    }
}

fn virtual_clock() -> Runtime {
    Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap()
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn the_promises_hold_on_any_chain(
        seed: u64,
        capabilities in prop::collection::vec(prop::sample::select(&CAPABILITIES[..]), 1..5),
        hedges: bool,
    ) {
        virtual_clock().block_on(World::new(seed, &capabilities, hedges).play(8, u64::MAX));
    }
}

#[test]
fn ten_thousand_turns_with_faults_and_cancellations() {
    let capabilities = [
        Capability::ForcedTools,
        Capability::TextOnly,
        Capability::UnforcedTools,
        Capability::ForcedTools,
    ];
    let play = |seed: u64| {
        virtual_clock()
            .block_on(World::new(seed, &capabilities, seed.is_multiple_of(2)).play(1000, 8))
    };
    let delivered: usize = (0..10).map(play).sum();
    assert!(
        (5000..10_000).contains(&delivered),
        "{delivered} turns delivered, so the faults are too few or too many"
    );
}
