//! Going on with a stored turn when the time, the tools or the owner have changed.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use serde_json::json;
use tierline::providers::{Message, Reason, ToolSpec};
use tierline::record::CallOutcome::{Denied, Held, Queued, Ran, Unknown};
use tierline::record::{Entry, Index, Status};
use tierline::store::{self, Lease, Query, Renewal, Store, StoreFuture};
use tierline::testing::Say;
use tierline::tool::Approval;
use tierline::{Budget, Deliverable, Effect, ErrorKind, Record};
use tokio::time::{Instant, sleep};

use crate::desk::{
    DeskTool, HOUR, Office, assert_says, builder, calls, email, lookup, note, outcomes, record,
    refund, slow,
};
use crate::faulty::{Fault, Faulty};
use crate::place::Place;

on_stores!([memory, sqlite, postgres]: a_renewal_says_whether_the_lease_is_kept);

const SECOND: Duration = Duration::from_secs(1);

/// An office whose process died while the approved call of its first reply ran.
pub(crate) async fn crashed_during_approved(
    store: Arc<dyn Store>,
    tool: DeskTool,
    call: &str,
) -> Office {
    let office = Office::on(store, [tool.clone()], [calls([call])]);
    let held = office.run().await;
    let store = office.store.clone();
    // The decision, perhaps the end of the pause, and the intent to write are still stored.
    let stored_events = if held.status() == Status::Paused {
        3
    } else {
        2
    };
    let dying = Faulty::new(
        &store,
        Fault::CrashesAt(held.entries().len() as u64 + stored_events),
    );
    let doomed = Office {
        store: dying.clone(),
        ..office
    }
    .redeploy([tool]);
    tokio::select! {
        _ = doomed.approve(&held.pending()[0]) => unreachable!("it did not crash"),
        () = dying.crashed.notified() => {}
    }
    Office { store, ..doomed }
}

#[tokio::test]
async fn a_cut_write_runs_again_only_under_the_revision_that_was_approved() {
    for approval in [Approval::Pause, Approval::Draft] {
        let tool = |revision: &str| refund().approval(approval).idempotent().revision(revision);
        for (revision, outcome, runs) in [("old", Ran, 2), ("new", Unknown, 1)] {
            let office = crashed_during_approved(store::memory(), tool("old"), "refund A").await;
            let office = office.redeploy([tool(revision)]);
            assert_eq!(outcomes(&record(office.resume().force().await)), [outcome]);
            assert_eq!(office.desk.ran().len(), runs);
        }
    }
}

#[tokio::test]
async fn a_draft_that_a_crash_cut_off_is_indexed_as_work() {
    let office = crashed_during_approved(store::memory(), email(), "email A")
        .await
        .redeploy([email()]);
    let index = Index::of(&office.stored().await);
    assert_eq!((index.status, index.pending), (Status::Completed, 0));
    assert_eq!((index.approved, index.unknown), (1, 1));
    assert_eq!(index.work_at.map(|at| at.unix_millis()), Some(0));

    let index = Index::of(&record(office.resume().force().await));
    assert_eq!((index.approved, index.unknown, index.work_at), (0, 1, None));
}

#[tokio::test]
async fn a_failed_turns_draft_runs_and_the_error_says_that_it_is_old() {
    let office = Office::new(
        [email()],
        [calls(["email A"]), Say::fail(Reason::BadRequest)],
    );
    let failure = office.turn().await.unwrap_err();
    assert!(!failure.is_earlier_failure());

    let draft = failure.record().unwrap().pending().remove(0);
    let old = office.approve(&draft).await.unwrap_err();
    assert!(old.is_earlier_failure() && draft.is_draft());
    assert_eq!(outcomes(old.record().unwrap()), [Ran]);
    assert_eq!(office.model.requests().len(), 2);
    assert!(
        !office
            .approve(&draft)
            .await
            .unwrap_err()
            .is_earlier_failure()
    );
}

#[tokio::test(start_paused = true)]
async fn an_approval_that_expires_during_the_claim_does_not_run() {
    let tools = [refund().approval_expires_after(HOUR), note()];
    let slow_store = Faulty::new(&store::memory(), Fault::Slow(2 * SECOND));
    let office = Office::on(slow_store, tools, [calls(["refund A", "note A"])]);
    let held = office.run().await.pending().remove(0);
    sleep(HOUR - 3 * SECOND).await;
    assert_says(office.approve(&held).await.unwrap_err(), "has expired");

    let done = record(office.resume().await);
    assert_eq!(
        (outcomes(&done), office.stored().await),
        (vec![Denied, Ran], done)
    );
    assert_eq!(office.desk.ran(), ["note A"]);
}

#[tokio::test]
async fn approval_on_a_read_holds_it_and_the_calls_after_it() {
    let salary = slow("salary", Effect::Read, Duration::ZERO).approval(Approval::Pause);
    let reply = calls(["lookup A", "salary A", "lookup B", "salary B"]);
    let office = Office::new([lookup(), salary], [reply]);
    let paused = office.run().await;
    assert_eq!(outcomes(&paused), [Ran, Held, Queued, Held]);

    let held = paused.pending();
    assert_eq!(
        outcomes(&record(office.approve(&held[0]).await)),
        [Ran, Ran, Ran, Held]
    );
    assert_eq!(outcomes(&record(office.approve(&held[1]).await)), [Ran; 4]);
    assert_eq!(
        office.desk.ran(),
        ["lookup A", "salary A", "lookup B", "salary B"]
    );
}

#[tokio::test]
async fn a_read_can_be_a_draft() {
    let office = Office::new([lookup().approval(Approval::Draft)], [calls(["lookup A"])]);
    let done = office.run().await;
    assert_eq!(
        (done.status(), outcomes(&done)),
        (Status::Completed, vec![Held])
    );
    assert_eq!(
        outcomes(&record(office.approve(&done.pending()[0]).await)),
        [Ran]
    );
}

#[tokio::test]
async fn the_same_id_in_another_conversation_is_a_conflict() {
    let office = Office::new([], []);
    let turn = |id: &str| office.agent.turn(office.desk.clone(), "Yes.").id(id);
    let asked = |question: &str| [Message::user("Tidy up."), Message::assistant(question)];
    for id in ["a", "b"] {
        turn(id).await.unwrap();
    }
    for _ in 0..2 {
        turn("stored").after("a").await.unwrap();
        turn("given").history(asked("Delete A?")).await.unwrap();
    }
    let others = [
        turn("stored").after("b"),
        turn("stored"),
        turn("given").history(asked("Delete B?")),
        turn("given").after("a"),
        turn("given"),
        turn("a").after("b"),
        turn("a").pin("primary"),
    ];
    for other in others {
        let error = other.await.unwrap_err();
        assert_eq!((error.kind(), error.record()), (ErrorKind::Conflict, None));
    }
    assert_eq!(office.model.requests().len(), 4);
}

#[tokio::test]
async fn the_text_of_a_turn_that_owed_nothing_is_not_passed_off_as_a_deliverable() {
    let office = Office::new([], [Say::text("Approve")]);
    office.turn().enqueue().await.unwrap();
    let newer = || builder(&office.model, []).store(office.store.clone());
    let typed = newer().deliverable::<String>(Deliverable::new("submit", ""));
    let typed = typed.build().unwrap();

    let resumed = typed.resume(office.desk.clone(), "ticket").await;
    let read = typed.outcome("ticket").await;
    for error in [resumed.unwrap_err(), read.unwrap_err()] {
        assert_says(&error, "began before the agent had a deliverable");
        assert_eq!(error.record().unwrap().status(), Status::Completed);
    }

    let spec = ToolSpec::new("submit", "", json!({"type": "object"}));
    let untyped = newer().deliverable(Deliverable::from_spec(spec));
    let outcome = untyped.build().unwrap().outcome("ticket").await.unwrap();
    assert_eq!(outcome.unwrap().completed().unwrap().output, "Approve");
}

#[tokio::test]
async fn a_call_that_is_already_approved_is_not_advised_to_be_denied() {
    let office = Office::new([refund().revision("1")], [calls(["refund A"])]);
    let held = office.run().await.pending().remove(0);
    office.approve(&held).enqueue().await.unwrap();
    let error = office.redeploy([refund().revision("2")]).resume().await;
    assert_says(error.unwrap_err(), "restore the tool, or cancel the turn");
}

#[tokio::test]
async fn a_stored_turn_and_a_history_together_are_refused() {
    let office = Office::new([], []);
    let history = office.run().await.history();
    let turn = || office.agent.turn(office.desk.clone(), "And?");
    for both in [
        turn().after("ticket").history(history.clone()),
        turn().history(history).after("ticket"),
    ] {
        assert_says(both.await.unwrap_err(), "was given both");
    }
}

#[tokio::test]
async fn every_budget_of_a_turn_is_charged_once_and_checked() {
    let office = Office::new([], []);
    let (tenant, batch) = (Budget::new().max_tokens(15), Budget::new());
    let turn = || office.agent.turn(office.desk.clone(), "Help.");
    turn()
        .budget(&tenant)
        .budget(&batch)
        .budget(&batch)
        .await
        .unwrap();
    assert_eq!((tenant.spent_tokens(), batch.spent_tokens()), (15, 15));

    let error = turn().budget(&tenant).budget(&batch).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit);
}

#[tokio::test(start_paused = true)]
async fn an_owner_that_is_forced_out_stops_at_its_next_renewal() {
    let waits = [Say::text("").then_stall(), calls(["lookup A"])];
    for reply in waits {
        let stuck = slow("lookup", Effect::Read, HOUR).timeout(2 * HOUR);
        let office = Office::new([stuck], [reply]);
        let began = Instant::now();
        let owner = tokio::spawn(office.turn().into_future());
        sleep(SECOND).await;
        office
            .store
            .claim(&Lease::new("ticket", HOUR), true)
            .await
            .unwrap();

        assert_eq!(
            owner.await.unwrap().unwrap_err().kind(),
            ErrorKind::Conflict
        );
        assert_eq!(began.elapsed(), 10 * SECOND);
    }
}

/// A store whose every other renewal hangs, beginning with the first.
#[derive(Debug)]
struct Hiccups(Arc<dyn Store>, AtomicU32);

impl Store for Hiccups {
    fn renew<'a>(&'a self, lease: &'a Lease) -> StoreFuture<'a, ()> {
        if self.1.fetch_add(1, Ordering::Relaxed).is_multiple_of(2) {
            return Box::pin(pending());
        }
        self.0.renew(lease)
    }

    fn claim<'a>(&'a self, lease: &'a Lease, force: bool) -> StoreFuture<'a, Option<Record>> {
        self.0.claim(lease, force)
    }

    fn append<'a>(
        &'a self,
        lease: &'a Lease,
        entries: &'a [Entry],
        index: Index,
    ) -> StoreFuture<'a, ()> {
        self.0.append(lease, entries, index)
    }

    fn load<'a>(&'a self, turn: &'a str) -> StoreFuture<'a, Option<Record>> {
        self.0.load(turn)
    }

    fn list<'a>(&'a self, query: &'a Query) -> StoreFuture<'a, Vec<Record>> {
        self.0.list(query)
    }

    fn prune(&self, age: Duration) -> StoreFuture<'_, u64> {
        self.0.prune(age)
    }
}

#[tokio::test(start_paused = true)]
async fn a_renewal_that_hangs_does_not_cost_the_lease() {
    let store = Arc::new(Hiccups(store::memory(), AtomicU32::new(0)));
    let office = Office::on(store, [], [Say::text("At last.").after(200 * SECOND)]);
    let owner = tokio::spawn(office.turn().into_future());
    for _ in 0..190 {
        sleep(SECOND).await;
        assert_eq!(
            office.resume().await.unwrap_err().kind(),
            ErrorKind::Conflict
        );
    }
    owner.await.unwrap().unwrap();
}

async fn a_renewal_says_whether_the_lease_is_kept(place: &Place) {
    let store = place.open().await.unwrap();
    let old = crate::stores::create(&*store, "t", HOUR).await;
    assert_eq!(store.heartbeat(&old).await, Ok(Renewal::Kept));
    store.claim(&Lease::new("t", HOUR), true).await.unwrap();
    assert_eq!(store.heartbeat(&old).await, Ok(Renewal::Lost));
}
