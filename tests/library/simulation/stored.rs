//! The same erratic chains under turns that are stored: people approve, deny and dawdle, processes
//! race each other and die, and whoever is left resumes.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::{join, join_all};
use proptest::prelude::*;
use tierline::providers::Capability;
use tierline::record::{Action, CallOutcome, Cause, Entry, Index, Status};
use tierline::store::{self, Lease, Query, Renewal, Store, StoreError, StoreFuture};
use tierline::tool::Approval;
use tierline::{Agent, Context, Decision, Effect, Event, Record, Tool};
use tokio::time::{sleep, timeout};

use super::{Dice, World, virtual_clock};
use crate::support::*;

const LEASE: Duration = Duration::from_secs(6);
const EXPIRY: Duration = Duration::from_secs(20);
const CHAIN: [Capability; 2] = [Capability::ForcedTools, Capability::UnforcedTools];

/// One process's view of the store. It is slow, and nothing reaches it once the process has died.
struct Connection {
    store: Arc<dyn Store>,
    dice: Arc<Dice>,
    is_dead: AtomicBool,
}

impl Connection {
    fn send<'a, T: Send + 'a>(
        &'a self,
        operation: impl FnOnce() -> StoreFuture<'a, T> + Send + 'a,
    ) -> StoreFuture<'a, T> {
        Box::pin(async move {
            sleep(Duration::from_millis(self.dice.roll(400))).await;
            if self.is_dead.load(Ordering::Relaxed) {
                return Err(StoreError::Unavailable("the process is dead".to_owned()));
            }
            operation().await
        })
    }
}

impl Store for Connection {
    fn claim<'a>(&'a self, lease: &'a Lease, force: bool) -> StoreFuture<'a, Option<Record>> {
        self.send(move || self.store.claim(lease, force))
    }

    fn append<'a>(
        &'a self,
        lease: &'a Lease,
        entries: &'a [Entry],
        index: Index,
    ) -> StoreFuture<'a, ()> {
        self.send(move || self.store.append(lease, entries, index))
    }

    fn renew<'a>(&'a self, lease: &'a Lease) -> StoreFuture<'a, ()> {
        self.send(|| self.store.renew(lease))
    }

    fn heartbeat<'a>(&'a self, lease: &'a Lease) -> StoreFuture<'a, Renewal> {
        self.send(|| self.store.heartbeat(lease))
    }

    fn load<'a>(&'a self, turn: &'a str) -> StoreFuture<'a, Option<Record>> {
        self.send(|| self.store.load(turn))
    }

    fn list<'a>(&'a self, query: &'a Query) -> StoreFuture<'a, Vec<Record>> {
        self.send(|| self.store.list(query))
    }

    fn prune(&self, age: Duration) -> StoreFuture<'_, u64> {
        self.send(move || self.store.prune(age))
    }
}

impl std::fmt::Debug for Connection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Connection")
    }
}

struct Fleet {
    world: World,
    store: Arc<dyn Store>,
    /// How often a tool really ran under each key.
    runs: Arc<Mutex<HashMap<String, u32>>>,
}

impl Fleet {
    fn new(seed: u64, hedges: bool) -> Self {
        let world = World::new(seed, &CHAIN, hedges);
        world.dice.calls_gated_tools.store(true, Ordering::Relaxed);
        Self {
            world,
            store: store::memory(),
            runs: Arc::default(),
        }
    }

    fn roll(&self, sides: u64) -> u64 {
        self.world.dice.roll(sides)
    }

    fn tool(&self, name: &str, effect: Effect) -> Tool {
        let runs = self.runs.clone();
        let run = move |turn: Context, _: Order| {
            *runs
                .lock()
                .unwrap()
                .entry(turn.idempotency_key())
                .or_default() += 1;
            async {
                sleep(secs(2)).await;
                Ok("done")
            }
        };
        Tool::new(name, "", effect, run)
            .approval_expires_after(EXPIRY)
            .erase()
    }

    fn process(&self) -> (Agent<(), Total>, Arc<Connection>) {
        let connection = Arc::new(Connection {
            store: self.store.clone(),
            dice: self.world.dice.clone(),
            is_dead: AtomicBool::new(false),
        });
        let tools = [
            self.tool("lookup", Effect::Read),
            self.tool("note", Effect::Write),
            self.tool("refund", Effect::Consequential),
            self.tool("ship", Effect::Consequential).idempotent(),
            self.tool("email", Effect::Consequential)
                .approval(Approval::Draft),
        ];
        let agent = Agent::builder("desk", self.world.agent.chain().clone())
            .dynamic_tools(tools)
            .dynamic_deliverable(total())
            .store(connection.clone())
            .lease(LEASE);
        (agent.build().unwrap(), connection)
    }

    async fn stored(&self, turn: &str) -> Option<Record> {
        self.store.load(turn).await.unwrap()
    }

    /// A new process does one thing that a person or a service might do to the turn, and may die.
    async fn visit(&self, turn: &str) {
        let (agent, connection) = self.process();
        let pending = self
            .stored(turn)
            .await
            .map(|record| record.pending())
            .unwrap_or_default();
        let held = pending.get(self.roll(pending.len() as u64 + 1) as usize);
        let decide =
            |held: &Action, decision| agent.decide((), turn, held.call(), decision).into_future();
        let command = match (held, self.roll(6)) {
            (Some(held), 0) => decide(held, Decision::deny("ann", "no")),
            (Some(held), _) => decide(held, Decision::approve("ann")),
            (None, 0) => agent.resume((), turn).force().into_future(),
            (None, 1 | 2) => agent.resume((), turn).into_future(),
            (None, _) => agent.turn((), "Hi").id(turn).into_future(),
        };
        let is_doomed = self.roll(3) == 0;
        let life = if is_doomed {
            Duration::from_millis(self.roll(6000))
        } else {
            secs(3000)
        };
        match timeout(life, command).await {
            Ok(Ok(outcome)) => {
                let stored = self.stored(turn).await.unwrap();
                let told = outcome.record().entries();
                assert!(
                    stored.entries().starts_with(told),
                    "the caller was told what is not stored"
                );
            }
            Ok(Err(_)) => {}
            Err(_) => {
                assert!(is_doomed, "a turn did not end");
                // A turn that is only dropped still stores what it has.
                connection
                    .is_dead
                    .store(self.roll(4) > 0, Ordering::Relaxed);
            }
        }
    }

    async fn live_through(&self, turn: String) -> Record {
        for _ in 0..12 {
            if self.roll(3) == 0 {
                join(self.visit(&turn), self.visit(&turn)).await;
            } else {
                self.visit(&turn).await;
            }
            sleep(secs(self.roll(10))).await;
        }
        // Once the leases and the approvals have run out, each resume leaves less to do.
        let (agent, _) = self.process();
        for _ in 0..100 {
            sleep(2 * EXPIRY).await;
            let _ = agent.turn((), "Hi").id(&*turn).await;
            let record = self.stored(&turn).await.unwrap();
            if Index::of(&record).work_at.is_none() {
                return record;
            }
        }
        unreachable!("turn `{turn}` never came to rest");
    }

    async fn play(&self, turns: usize) -> Vec<Record> {
        let records = join_all((0..turns).map(|turn| self.live_through(turn.to_string()))).await;
        let mut runs = self.runs.lock().unwrap().clone();
        for record in &records {
            for action in record.actions() {
                let times = runs.remove(&format!("{}:{}", record.turn(), action.call()));
                check_runs(&action, times.unwrap_or(0));
            }
            if record.status() == Status::Completed {
                assert_eq!(record.deliverable().unwrap()["cents"], 7);
            }
        }
        assert_eq!(runs, HashMap::new(), "tools ran that no record knows of");
        records
    }
}

fn check_runs(action: &Action, times: u32) {
    if action.effect() == Some(Effect::Read) {
        return;
    }
    assert!(
        times <= 1 || action.tool() == "ship",
        "it ran {times} times: {action:?}"
    );
    match action.outcome() {
        CallOutcome::Ran => assert!(times > 0, "it never ran: {action:?}"),
        CallOutcome::Unknown => {}
        _ => assert_eq!(times, 0, "the record hides that it ran: {action:?}"),
    }
    if times > 0 && action.effect() == Some(Effect::Consequential) {
        assert!(
            action.decision().is_some_and(|decision| decision.approved),
            "{action:?}"
        );
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn stored_turns_write_once_and_only_with_approval(seed: u64, hedges: bool) {
        virtual_clock().block_on(Fleet::new(seed, hedges).play(4));
    }
}

#[test]
fn the_stored_turns_meet_every_fate() {
    let records = virtual_clock().block_on(Fleet::new(1, false).play(400));
    let actions: Vec<Action> = records.iter().flat_map(Record::actions).collect();
    let fates: HashSet<(&str, CallOutcome)> = actions
        .iter()
        .map(|action| (action.tool(), action.outcome()))
        .collect();
    for tool in ["refund", "email"] {
        for outcome in [CallOutcome::Ran, CallOutcome::Denied, CallOutcome::Unknown] {
            assert!(fates.contains(&(tool, outcome)), "no {tool} was {outcome}");
        }
    }
    assert!(
        actions
            .iter()
            .any(|action| action.cause() == Some(Cause::Expired))
    );

    let mut started = HashSet::new();
    let mut entries = records.iter().flat_map(Record::entries);
    let is_rerun = |entry: &Entry| match &entry.event {
        Event::Running { call, .. } => !started.insert(call.clone()),
        _ => false,
    };
    assert!(entries.any(is_rerun), "no idempotent write ran again");
}
