//! A turn that uses everything, crashed between each two of its events.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tierline::providers::{Reason, ToolSpec};
use tierline::record::{CallOutcome, Status};
use tierline::store::{self, Store};
use tierline::testing::{Say, Script};
use tierline::{Agent, Chain, Decision, Deliverable, Effect, ErrorKind, Event, Record};

use crate::desk::{
    Desk, Office, calls, email, lookup, note, outcomes, record, refund, slow, types,
};
use crate::faulty::{Fault, Faulty};
use crate::place::Place;

on_stores!([memory, sqlite, postgres]: no_write_runs_twice_and_no_result_is_lost);

/// A reply depends only on its request, so the models are none the wiser for a crash.
fn models() -> (Script, Script) {
    let primary = Script::from_fn(|seen| match seen.results.len() {
        0 => calls(["lookup A", "lookup B", "note A"]),
        _ => Say::fail(Reason::BadRequest),
    });
    let backup = Script::from_fn(|seen| match (seen.results.len(), &seen.forced) {
        (3, _) => calls(["email A", "refund A", "charge A", "refund B"]),
        (_, None) => Say::text("All done."),
        (_, Some(submit)) => Say::call(submit, json!({"solved": true})),
    });
    (primary, backup)
}

fn agent((primary, backup): &(Script, Script), store: Arc<dyn Store>) -> Agent<Desk, Value> {
    let chain = Chain::new("chain", primary.forced("primary")).fallback(backup.forced("backup"));
    let charge = slow("charge", Effect::Write, Duration::ZERO).idempotent();
    let submit = Deliverable::from_spec(ToolSpec::new("submit", "", json!({"type": "object"})));
    let builder = Agent::builder("support", chain)
        .store(store)
        .deliverable(submit);
    builder
        .tool(lookup())
        .tool(note())
        .tool(email())
        .tool(refund())
        .tool(charge)
        .build()
        .unwrap()
}

/// Approves all that the turn holds, last first, so that the draft runs after the turn has ended.
async fn approve_all(agent: &Agent<Desk, Value>, desk: &Desk, mut turn: Record) -> Record {
    while let Some(call) = turn.pending().pop() {
        let approval = agent.decide(
            desk.clone(),
            turn.turn(),
            call.call(),
            Decision::approve("supervisor"),
        );
        turn = record(approval.force().await);
    }
    turn
}

async fn from_the_start(agent: &Agent<Desk, Value>, desk: &Desk, id: &str) -> Record {
    approve_all(
        agent,
        desk,
        record(agent.turn(desk.clone(), "Help.").id(id).await),
    )
    .await
}

async fn no_write_runs_twice_and_no_result_is_lost(place: &Place) {
    let store = place.open().await.unwrap();
    let whole = from_the_start(&agent(&models(), store.clone()), &Desk::default(), "whole").await;
    assert_eq!(outcomes(&whole), [CallOutcome::Ran; 8]);
    for kind in [
        "fallback", "recovery", "held", "paused", "decided", "resumed",
    ] {
        assert!(
            types(&whole).contains(&json!(kind)),
            "the turn has no `{kind}` event to crash at"
        );
    }

    for boundary in 0..whole.entries().len() {
        let (id, desk, models) = (format!("crash-{boundary}"), Desk::default(), models());
        let dying = Faulty::new(&store, Fault::CrashesAt(boundary as u64));
        let doomed = agent(&models, dying.clone());
        tokio::select! {
            _ = from_the_start(&doomed, &desk, &id) => unreachable!("{id} did not crash"),
            () = dying.crashed.notified() => {}
        }
        let before = store
            .load(&id)
            .await
            .unwrap()
            .map_or(Vec::new(), |turn| turn.entries().to_vec());
        assert_eq!(before.len(), boundary);

        let successor = agent(&models, store.clone());
        let done = if before.is_empty() {
            from_the_start(&successor, &desk, &id).await
        } else {
            approve_all(
                &successor,
                &desk,
                record(successor.resume(desk.clone(), &id).force().await),
            )
            .await
        };
        assert_eq!(done.deliverable(), whole.deliverable(), "{id}");
        assert!(done.entries().starts_with(&before), "{id}");
        assert_eq!(store.load(&id).await.unwrap().as_ref(), Some(&done), "{id}");
        let requests = types(&done)
            .iter()
            .filter(|kind| *kind == "requested")
            .count();
        assert_eq!(
            done.attempts().count(),
            requests,
            "{id}: a request is not listed"
        );

        let cut_off = before.last().and_then(|entry| match &entry.event {
            Event::Running { call, .. } => Some(&**call),
            _ => None,
        });
        assert_each_call_ran_once(&done, &whole, &desk, cut_off);
        let told = models.1.requests().pop().unwrap().results;
        let results = done
            .actions()
            .into_iter()
            .filter(|action| !["email", "submit"].contains(&action.tool()));
        results.for_each(|action| {
            assert!(
                told.iter().any(|text| Some(&**text) == action.result()),
                "{id}"
            )
        });
    }
}

/// Only the write that the crash cut off may differ from the whole turn's: it is unknown, or it is
/// idempotent and ran again under its key.
fn assert_each_call_ran_once(done: &Record, whole: &Record, desk: &Desk, cut_off: Option<&str>) {
    let (id, runs) = (done.turn(), desk.runs());
    assert_eq!(done.actions().len(), whole.actions().len(), "{id}");
    for (action, expected) in done.actions().iter().zip(whole.actions()) {
        let (was_cut_off, is_idempotent) =
            (cut_off == Some(action.call()), action.tool() == "charge");
        if was_cut_off && !is_idempotent {
            assert_eq!(action.outcome(), CallOutcome::Unknown, "{id}");
        } else {
            assert_eq!(action.result(), expected.result(), "{id}");
        }
        if action.effect() != Some(Effect::Read) {
            let what = expected.result().unwrap().trim_start_matches("did ");
            let keys: Vec<_> = runs
                .iter()
                .filter(|run| run.what == what)
                .map(|run| &*run.key)
                .collect();
            let times = 1 + usize::from(was_cut_off && is_idempotent);
            assert_eq!(
                keys,
                vec![format!("{id}:{}", action.call()); times],
                "{id}: {what}"
            );
        }
    }
}

#[tokio::test]
async fn a_crashed_turn_is_its_owners_until_the_lease_runs_out() {
    let store = store::memory();
    let dying = Faulty::new(&store, Fault::CrashesAt(2));
    let office = Office::on(
        dying.clone(),
        [note()],
        [calls(["note A"]), calls(["note A"])],
    );
    // The heartbeat must die too, so the turn runs on a runtime of its own.
    let turn = office.turn();
    let crash = move || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .build()
            .unwrap();
        runtime.spawn(turn.into_future());
        runtime.block_on(dying.crashed.notified());
    };
    std::thread::spawn(crash).join().unwrap();

    tokio::time::pause();
    let office = Office { store, ..office }.redeploy([note()]);
    assert_eq!(
        office.resume().await.unwrap_err().kind(),
        ErrorKind::Conflict
    );
    tokio::time::advance(Duration::from_secs(31)).await;
    assert_eq!(record(office.resume().await).status(), Status::Completed);
    assert_eq!(office.desk.ran(), ["note A"]);
}
