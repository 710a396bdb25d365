//! A failing store, and requests that cannot be met: a clear error, no write, and nothing lost.

use std::time::Duration;

use serde_json::json;
use tierline::providers::ToolSpec;
use tierline::record::CallOutcome::{Denied, Ran, Unknown};
use tierline::record::FORMAT;
use tierline::testing::{Say, Script};
use tierline::{
    Advice, Agent, Decision, Effect, Error, ErrorKind, Event, Record, Tool, ToolError, store,
};

use crate::desk::{
    Desk, Office, assert_says, builder, calls, note, outcomes, record, refund, slow,
};
use crate::faulty::{Fault, Faulty};

async fn paused_office() -> (Office, Record) {
    let office = Office::new([note(), refund()], [calls(["note A", "refund A"])]);
    let paused = office.run().await;
    (office, paused)
}

async fn assert_untouched(office: &Office, paused: &Record) {
    assert_eq!(office.stored().await, *paused);
    assert_eq!(office.desk.ran(), ["note A"]);
}

#[tokio::test]
async fn an_unknown_turn_or_call_is_named() {
    let (office, paused) = paused_office().await;
    let (agent, desk) = (&office.agent, || office.desk.clone());
    let call = paused.pending().remove(0);
    for error in [
        agent.resume(desk(), "absent").await,
        agent
            .decide(
                desk(),
                "absent",
                call.call(),
                Decision::approve("supervisor"),
            )
            .await,
        agent.turn(desk(), "And?").after("absent").await,
        office
            .decide("absent", Decision::approve("supervisor"))
            .await,
    ] {
        let error = error.unwrap_err();
        assert_eq!(error.advice(), Advice::FixInput);
        assert_says(error, "`absent`");
    }
    assert_untouched(&office, &paused).await;
}

#[tokio::test]
async fn a_paused_turn_cannot_be_gone_on_from_and_only_its_held_call_decided() {
    let (office, paused) = paused_office().await;
    assert_says(
        office
            .agent
            .turn(Desk::default(), "And?")
            .after("ticket")
            .await
            .unwrap_err(),
        "is paused",
    );
    assert_says(
        office.approve(&paused.actions()[0]).await.unwrap_err(),
        "does not wait for a decision",
    );
    assert_untouched(&office, &paused).await;
}

#[tokio::test]
async fn a_second_decision_is_a_conflict_that_names_the_first() {
    let decisions = [Decision::approve("first"), Decision::deny("first", "no")];
    for (first, said) in decisions
        .into_iter()
        .zip(["approved by first", "denied by first"])
    {
        let (office, paused) = paused_office().await;
        let call = paused.pending().remove(0);
        let (done, ran) = (
            record(office.decide(call.call(), first).await),
            office.desk.ran(),
        );
        for second in [Decision::approve("second"), Decision::deny("second", "no")] {
            let error = office.decide(call.call(), second).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Conflict);
            assert_says(error, said);
        }
        assert_eq!((office.stored().await, office.desk.ran()), (done, ran));
    }
}

#[test]
fn a_serialised_turn_in_a_newer_format_is_called_newer_and_not_damaged() {
    let read = |format| {
        let turn =
            json!({"format": format, "turn": "t", "events": [{"type": "yet-to-be-invented"}]});
        serde_json::from_value::<Record>(turn).unwrap_err()
    };
    assert_says(read(FORMAT + 1), "upgrade tierline");
    assert_says(read(FORMAT), "is damaged");
}

#[tokio::test]
async fn a_call_whose_tool_has_changed_cannot_be_approved_until_it_is_restored() {
    let (office, paused) = paused_office().await;
    let call = paused.pending().remove(0);
    let reshaped = Tool::from_spec(
        ToolSpec::new("refund", "", json!({"type": "object"})),
        Effect::Consequential,
        async |_, _| Ok::<_, ToolError>("paid in full"),
    );
    let demoted = slow("refund", Effect::Write, Duration::ZERO).erase();
    for changed in [None, Some(reshaped), Some(demoted)] {
        let agent = builder(&office.model, [])
            .dynamic_tools(changed)
            .store(office.store.clone());
        let approval = Decision::approve("supervisor");
        let error = agent
            .build()
            .unwrap()
            .decide(office.desk.clone(), "ticket", call.call(), approval)
            .await;
        assert_says(error.unwrap_err(), "restore the tool, deny its call");
        assert_untouched(&office, &paused).await;
    }
    assert_eq!(outcomes(&record(office.approve(&call).await)), [Ran, Ran]);
}

#[tokio::test]
async fn a_call_whose_tool_is_gone_can_be_denied() {
    let (office, paused) = paused_office().await;
    let denied = office
        .redeploy([note()])
        .decide(paused.pending()[0].call(), Decision::deny("admin", "gone"));
    assert_eq!(outcomes(&record(denied.await)), [Ran, Denied]);
}

#[tokio::test]
async fn another_agent_cannot_take_a_turn_up() {
    let (office, paused) = paused_office().await;
    let other = Agent::builder("sales", office.agent.chain().clone()).store(office.store.clone());
    let other = other.dynamic_tools([refund().erase()]).build().unwrap();
    let approval = Decision::approve("supervisor");
    let error = other
        .decide(
            office.desk.clone(),
            "ticket",
            paused.pending()[0].call(),
            approval,
        )
        .await;
    assert_says(error.unwrap_err(), "belongs to the agent `support`");
    assert_untouched(&office, &paused).await;
}

/// Runs the turn `ticket` and approves what it holds.
async fn see_through(agent: &Agent<Desk>, desk: &Desk) -> Result<Record, Error> {
    let mut turn = agent
        .turn(desk.clone(), "Help.")
        .id("ticket")
        .await?
        .record()
        .clone();
    while let Some(call) = turn.pending().pop() {
        let decided = agent.decide(
            desk.clone(),
            "ticket",
            call.call(),
            Decision::approve("supervisor"),
        );
        turn = decided.await?.record().clone();
    }
    Ok(turn)
}

/// Runs a turn with two writes on a store with `fault`, and then again on the mended store.
/// Gives how many appends were tried, and the turn in the end.
async fn survive(fault: Fault) -> (usize, Record) {
    let model = Script::from_fn(|seen| match seen.results.len() {
        0 => calls(["note A", "refund A"]),
        _ => Say::text("Done."),
    });
    let agent = |store| {
        builder(&model, [note(), refund()])
            .store(store)
            .build()
            .unwrap()
    };
    let (store, desk) = (store::memory(), Desk::default());
    let faulty = Faulty::new(&store, fault);

    if let Err(error) = see_through(&agent(faulty.clone()), &desk).await {
        assert_eq!(
            (error.kind(), error.advice()),
            (ErrorKind::Store, Advice::TryLater),
            "{fault:?}"
        );
        assert_says(error, "the disk is full");
    }
    let stored = store.load("ticket").await.unwrap();
    let events = stored
        .iter()
        .flat_map(Record::entries)
        .map(|entry| &entry.event);
    let intents: Vec<_> = events
        .filter_map(|event| {
            if let Event::Running { call, .. } = event {
                Some(format!("ticket:{call}"))
            } else {
                None
            }
        })
        .collect();
    assert!(
        desk.runs().iter().all(|run| intents.contains(&run.key)),
        "a write had no intent: {fault:?}"
    );

    let done = see_through(&agent(store), &desk).await.unwrap();
    for (action, what) in done.actions().iter().zip(["note A", "refund A"]) {
        let runs = desk.ran().iter().filter(|ran| *ran == what).count();
        assert!(
            matches!((action.outcome(), runs), (Ran, 1) | (Unknown, 0 | 1)),
            "{what}: {fault:?}"
        );
    }
    (faulty.appends(), done)
}

#[tokio::test(start_paused = true)]
async fn whichever_append_fails_no_write_runs_without_intent_or_twice() {
    let (appends, _) = survive(Fault::Refuses(usize::MAX)).await;
    assert!(appends >= 6, "each write alone makes two");
    for at in 0..appends {
        let (_, done) = survive(Fault::Refuses(at)).await;
        assert_eq!(
            outcomes(&done),
            [Ran, Ran],
            "one failure at append {at} lost a result"
        );
        survive(Fault::LosesAnswer(at)).await;
        survive(Fault::FullFrom(at)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_that_cannot_be_stored_is_in_the_error() {
    let full_after_the_intent = Faulty::new(&store::memory(), Fault::FullFrom(2));
    let office = Office::on(
        full_after_the_intent,
        [note()],
        [calls(["note A", "note B"])],
    );
    let error = office.turn().await.unwrap_err();
    assert_eq!(
        error.record().unwrap().actions()[0].result(),
        Some("did note A")
    );
    assert_eq!(office.desk.ran(), ["note A"]);
}
