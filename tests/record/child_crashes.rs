//! A parent and a child with edits and supplied results, crashed between each two of their events.

use std::sync::Arc;

use serde_json::json;
use tierline::record::{CallOutcome, Status};
use tierline::store::{Condition, Search, Store};
use tierline::testing::{Say, Script};
use tierline::{Agent, Decision, Effect, Record};

use crate::children::{as_tool, priced};
use crate::desk::{Desk, ask, calls, note, record, refund};
use crate::faulty::{Fault, Faulty};
use crate::place::Place;

on_stores!([memory, sqlite, postgres]: each_write_runs_once_with_its_edit_and_the_cost_adds_up);

/// A reply depends only on its request, so the model is none the wiser for a crash.
fn calling<const N: usize>(first: [&'static str; N]) -> Script {
    Script::from_fn(move |seen| match seen.results.len() {
        0 => calls(first),
        _ => Say::text("Done."),
    })
}

fn agent(store: Arc<dyn Store>) -> Agent<Desk> {
    let child = priced(
        "billing",
        &calling(["note A", "ask A", "refund A"]),
        [note(), ask(), refund()],
    );
    let tools = [as_tool("billing", Effect::Write, child), ask(), refund()];
    let parent = priced(
        "support",
        &calling(["ask B", "billing A", "refund B"]),
        tools,
    );
    parent.store(store).build().unwrap()
}

/// Answers all that the turn waits for, last first. Each approval puts the order in lower case.
async fn see_through(agent: &Agent<Desk>, desk: &Desk, mut turn: Record) -> Record {
    while let Some(held) = turn.pending().pop() {
        let answered = if held.is_supplied() {
            agent.supply(desk.clone(), turn.turn(), held.call(), Ok("yes".into()))
        } else {
            let edited = held.arguments().unwrap().to_string().to_lowercase();
            let approval = Decision::approve_with("supervisor", edited);
            agent.decide(desk.clone(), turn.turn(), held.call(), approval)
        };
        turn = record(answered.force().await);
    }
    turn
}

async fn from_the_start(agent: &Agent<Desk>, desk: &Desk, id: &str) -> Record {
    see_through(
        agent,
        desk,
        record(agent.turn(desk.clone(), "Help.").id(id).await),
    )
    .await
}

async fn each_write_runs_once_with_its_edit_and_the_cost_adds_up(place: &Place) {
    let store = place.open().await.unwrap();
    let counting = Faulty::new(&store, Fault::Refuses(usize::MAX));
    let desk = Desk::default();
    from_the_start(&agent(counting.clone()), &desk, "whole").await;
    let writes = ["note A", "refund a", "refund b"];
    assert_eq!(desk.ran(), writes);

    for boundary in 1..counting.events() {
        let (id, desk) = (format!("crash-{boundary}"), Desk::default());
        let dying = Faulty::new(&store, Fault::CrashesAfter(boundary));
        let doomed = agent(dying.clone());
        tokio::select! {
            _ = from_the_start(&doomed, &desk, &id) => unreachable!("{id} did not crash"),
            () = dying.crashed.notified() => {}
        }
        let successor = agent(store.clone());
        let resumed = record(successor.resume(desk.clone(), &id).force().await);
        let done = see_through(&successor, &desk, resumed).await;
        assert_eq!(
            (done.status(), desk.ran()),
            (Status::Completed, writes.map(String::from).into()),
            "{id}"
        );

        let child = store
            .load(done.actions()[1].child().unwrap())
            .await
            .unwrap()
            .unwrap();
        let own: f64 = done.attempts().filter_map(|attempt| attempt.cost).sum();
        assert_eq!(done.cost(), Some(own + child.cost().unwrap()), "{id}");
        let actions = [done.actions(), child.actions()].concat();
        let in_doubt = actions
            .iter()
            .filter(|action| action.outcome() != CallOutcome::Ran);
        assert!(in_doubt.count() <= 1, "{id}: {}", json!(actions));

        let together = Search::newest(10).only(Condition::Conversation(id.clone()));
        assert_eq!(
            store.search(&together).await.unwrap().turns.len(),
            2,
            "{id}"
        );
    }
}
