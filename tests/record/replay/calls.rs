//! How a replay's calls are answered and compared.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use serde_json::json;
use tierline::record::{Action, CallOutcome, Status};
use tierline::testing::{Say, Script};
use tierline::{Agent, Chain, Context, Decision, Effect, Tool, ToolError, cancel};

use super::trial::{AGREES, NEITHER, OTHER_CALLS, Trial, told};
use crate::desk::{
    Desk, DeskTool, HOUR, Office, Order, ask, assert_says, builder, calls, email, lookup, note,
    outcomes, refund, script, slow,
};

const NO_RESULT: &str = "Failed: no result was available for this call.";

/// A tool whose results are `1`, `2` and so on.
fn counter(name: &str, effect: Effect) -> DeskTool {
    let runs = AtomicU32::new(0);
    Tool::new(name, "Counts.", effect, move |_, _| {
        let count = runs.fetch_add(1, Ordering::SeqCst) + 1;
        async move { Ok(count) }
    })
}

/// Replays the office's turn on a model that says the same, and checks that it is told the same.
async fn assert_replays_exactly(office: &Office, replies: impl IntoIterator<Item = Say>) -> Trial {
    let candidate = script(replies);
    let trial = Trial::on(&candidate, &office.store).await;
    assert_eq!(trial.verdicts(), [AGREES]);
    assert_eq!(told(&candidate), office.told());
    trial
}

#[tokio::test(start_paused = true)]
async fn each_way_in_which_a_call_can_end_is_told_as_it_was() {
    let broken = Tool::new("broken", "Fails.", Effect::Read, async |_, _| {
        Err::<(), ToolError>("the warehouse is down".into())
    });
    let tools = [
        lookup(),
        broken,
        slow("stuck", Effect::Write, HOUR),
        slow("guarded", Effect::Write, Duration::ZERO).grant("managers"),
        note().check(async |_, _| Err("it is not your order".into())),
    ];
    let reply = calls(["lookup A", "broken A", "stuck A", "guarded A", "note A"])
        .and_call("lookup", r#"{"order": 7}"#)
        .and_call("lookup", "{oops")
        .and_call("invented", "{}");
    let office = Office::new(tools, [reply.clone()]);
    let recorded = office.run().await;

    let trial = assert_replays_exactly(&office, [reply]).await;
    assert_eq!(
        outcomes(trial.comparisons[0].replayed()),
        outcomes(&recorded)
    );
    assert_eq!(outcomes(&recorded)[2], CallOutcome::Unknown);
}

#[tokio::test]
async fn what_people_decided_and_supplied_is_told_without_a_pause() {
    let reply = calls(["refund A", "refund B", "refund C", "ask D", "email E"]);
    let office = Office::new([refund(), ask(), email()], [reply.clone()]);
    let held = office.run().await.pending();
    let decisions = [
        Decision::approve("ann"),
        Decision::deny("ann", "too late"),
        Decision::approve_with("ann", json!({"order": "Z"})),
    ];
    for (action, decision) in held.iter().zip(decisions) {
        office.decide(action.call(), decision).await.unwrap();
    }
    let desk = office.desk.clone();
    let supplied = (office.agent).supply(desk, "ticket", held[3].call(), Ok("the blue one".into()));
    let draft = supplied.await.unwrap().record().pending().remove(0);
    // The model heard only that this was a draft, whatever became of it later.
    let edit = Decision::approve_with("ann", json!({"order": "Y"}));
    office.decide(draft.call(), edit).await.unwrap();

    assert_replays_exactly(&office, [reply]).await;
    for (result, words) in office.told().iter().zip([
        "did refund A",
        "too late",
        "were replaced",
        "the blue one",
        "draft",
    ]) {
        assert_says(result, words);
    }
}

#[tokio::test]
async fn a_tier_that_asks_for_the_edited_arguments_gets_their_result_and_has_diverged() {
    let office = Office::new([refund()], [calls(["refund A"])]);
    let held = office.run().await.pending().remove(0);
    let edit = Decision::approve_with("ann", json!({"order": "Z"}));
    office.decide(held.call(), edit).await.unwrap();

    let candidate = script([calls(["refund Z"])]);
    let trial = Trial::on(&candidate, &office.store).await;
    assert_eq!(told(&candidate), ["did refund Z"]);
    assert_eq!(trial.verdicts(), [OTHER_CALLS]);
}

#[tokio::test(start_paused = true)]
async fn an_approval_that_expired_is_told_as_it_was() {
    let tool = refund().approval_expires_after(HOUR);
    let office = Office::new([tool], [calls(["refund A"])]);
    office.run().await;
    tokio::time::sleep(2 * HOUR).await;
    office.resume().await.unwrap();

    assert_replays_exactly(&office, [calls(["refund A"])]).await;
    assert_says(&office.told()[0], "in time");
}

#[tokio::test]
async fn a_replay_pauses_where_the_stored_turn_waits() {
    let replies = [calls(["lookup A"]), calls(["refund A", "note A"])];
    let office = Office::new([lookup(), refund(), note()], replies.clone());
    office.run().await;

    let same = assert_replays_exactly(&office, replies.clone()).await;
    assert_eq!(same.comparisons[0].replayed().status(), Status::Paused);
    let hasty = Trial::on(&script([calls(["lookup A"])]), &office.store).await;
    assert_eq!(hasty.verdicts(), [NEITHER]);

    // That the user gave up is no answer to the call.
    cancel(&office.store, "ticket").await.unwrap();
    let cancelled = Trial::on(&script(replies), &office.store).await;
    assert_eq!(cancelled.comparisons[0].replayed().status(), Status::Paused);
}

#[tokio::test]
async fn a_sub_agent_is_answered_from_the_record_and_its_own_turn_is_not_replayed() {
    let billing_model = script([calls(["refund A"])]);
    let chain = Chain::new("chain", billing_model.forced("model"));
    let billing = Agent::builder("billing", chain).tool(refund());
    let billing = billing.build().unwrap();
    let hand_over =
        move |desk: Context<Desk>, Order { order }| billing.turn((*desk).clone(), order);
    let tool = Tool::agent("billing", "Hands over.", Effect::Write, hand_over);
    let office = Office::new([tool], [calls(["billing A"])]);

    let held = office.run().await.pending().remove(0);
    let waiting = assert_replays_exactly(&office, [calls(["billing A"])]).await;
    assert_eq!(waiting.comparisons[0].replayed().status(), Status::Paused);

    office.approve(&held).await.unwrap();
    let done = assert_replays_exactly(&office, [calls(["billing A"])]).await;
    assert_eq!(office.told(), ["Done."]);
    assert_eq!(billing_model.requests().len(), 2);
    // The child's two requests are in neither sum.
    assert_eq!(done.report.tiers[0].requests, 2);
}

#[tokio::test]
async fn calls_in_another_order_get_their_own_results_and_are_the_same() {
    let tools = || [lookup(), note()];
    let office = Office::new(
        tools(),
        [calls(["lookup A", "lookup B", "note A", "note B"])],
    );
    office.run().await;

    let reads_swapped = script([calls(["lookup B"]), calls(["note A", "lookup A", "note B"])]);
    let trial = Trial::on(&reads_swapped, &office.store).await;
    assert_eq!(
        told(&reads_swapped),
        ["did lookup B", "did note A", "did lookup A", "did note B"]
    );
    assert_eq!(trial.verdicts(), [AGREES]);
    assert_eq!(trial.agreement(0).reordered_writes, 0);

    let writes_swapped = script([calls(["lookup A", "lookup B", "note B", "note A"])]);
    let trial = Trial::on(&writes_swapped, &office.store).await;
    assert_eq!(trial.verdicts(), [AGREES]);
    assert_eq!(trial.agreement(0).reordered_writes, 1);
}

#[tokio::test]
async fn arguments_are_compared_by_value() {
    let written = r#"{"order": "é", "lines": [{"count": 5, "gift": true}]}"#;
    let office = Office::new([lookup()], [Say::call("lookup", written)]);
    office.run().await;
    for (arguments, verdict) in [
        (
            r#"{"lines":[{"gift":true,"count":5.0}],"order":"\u00e9"}"#,
            AGREES,
        ),
        (
            r#"{"lines":[{"gift":true,"count":"5"}],"order":"é"}"#,
            OTHER_CALLS,
        ),
        (r#"{"order":"é"}"#, OTHER_CALLS),
    ] {
        let trial = Trial::on(&script([Say::call("lookup", arguments)]), &office.store).await;
        assert_eq!(trial.verdicts(), [verdict], "{arguments}");
    }
}

#[tokio::test]
async fn a_call_without_a_recorded_result_fails_and_the_turn_goes_on() {
    let office = Office::new([lookup(), note()], [calls(["lookup A"])]);
    office.run().await;

    let candidate = script([calls(["lookup B", "note A"])]);
    let trial = Trial::on(&candidate, &office.store).await;
    assert_eq!(told(&candidate), [NO_RESULT; 2]);
    assert_eq!(trial.verdicts(), [OTHER_CALLS]);
    assert_eq!(trial.agreement(0).off_record, 1);

    let tools = |calls: &[Action]| Vec::from_iter(calls.iter().map(|it| it.tool().to_owned()));
    assert_eq!(tools(trial.comparisons[0].missing_calls()), ["lookup"]);
    assert_eq!(
        tools(trial.comparisons[0].extra_calls()),
        ["lookup", "note"]
    );
}

#[tokio::test]
async fn a_repeated_call_gets_its_results_in_order_and_only_a_read_gets_one_more() {
    let tools = [counter("poll", Effect::Read), counter("add", Effect::Write)];
    let step = calls(["poll A", "add A"]);
    let office = Office::new(tools, [step.clone(), step.clone()]);
    office.run().await;

    let once_more = script([step.clone(), step.clone(), step.clone()]);
    let trial = Trial::on(&once_more, &office.store).await;
    assert_eq!(told(&once_more), ["1", "1", "2", "2", "2", NO_RESULT]);
    assert_eq!(trial.verdicts(), [OTHER_CALLS]);
    let once_less = Trial::on(&script([step]), &office.store).await;
    assert_eq!(once_less.verdicts(), [OTHER_CALLS]);
}

#[tokio::test]
async fn a_tier_is_not_told_of_another_models_truncated_reply() {
    let replies = [calls(["lookup A"]).truncated(), calls(["lookup A"])];
    let office = Office::new([lookup()], replies.clone());
    office.run().await;
    assert_replays_exactly(&office, replies).await;

    let candidate = script([calls(["lookup A"])]);
    Trial::on(&candidate, &office.store).await;
    assert_eq!(told(&candidate), ["did lookup A"]);
}

#[tokio::test]
async fn the_agents_limits_stop_a_tier_that_goes_round_in_circles() {
    let office = Office::new([lookup()], [calls(["lookup A"])]);
    office.run().await;

    let candidate = Script::new([calls(["lookup B"])]);
    let agent = builder(&candidate, []).max_steps(4).build().unwrap();
    let trial = Trial::with(&agent, &office.store).await;
    assert_eq!(
        (candidate.requests().len(), trial.verdicts()),
        (4, vec![NEITHER])
    );
}
