//! Grants, scope, timeouts and repeats.

use std::collections::HashSet;

use tierline::record::CallOutcome::{Failed, Held, Ran, Refused, Unknown};
use tierline::record::{Action, Cause};
use tierline::testing::Say;
use tierline::tool::Approval;
use tierline::{Context, Decision, Effect, Record, Tool, ToolError};

use crate::desk::{
    Desk, HOUR, Office, Order, assert_says, calls, lookup, note, outcomes, record, refund, slow,
};

fn causes(record: &Record) -> Vec<Option<Cause>> {
    record.actions().iter().map(Action::cause).collect()
}

#[tokio::test]
async fn a_refusal_does_not_outlive_its_cause() {
    let replies = [
        calls(["note A"]),
        Say::text("I may not."),
        calls(["note A"]),
    ];
    let office = Office::new([note().grant("notes")], replies);
    assert_eq!(causes(&office.run().await), [Some(Cause::NotGranted)]);
    assert!(office.desk.ran().is_empty());

    let granted = office
        .agent
        .turn(office.desk.clone(), "Now?")
        .after("ticket")
        .grants(["notes"])
        .await;
    assert_eq!(
        (outcomes(&record(granted)), office.desk.ran()),
        (vec![Ran], vec!["note A".to_owned()])
    );

    let requests = office.model.requests();
    assert_eq!(requests[0].tools, ["note"], "the tool stays visible");
    assert_says(&requests[0].system, "No grants are held now");
    assert_says(&requests[2].system, "Grants held now: notes");
    assert_says(
        &requests[2].results[0],
        "at the time of this call, the grant `notes` was not held",
    );
}

#[tokio::test]
async fn the_first_gate_to_refuse_is_the_one_named() {
    let forbid = async |_, _| Err("not yours".into());
    let tools = [note().grant("notes").check(forbid), refund().check(forbid)];
    let reply = calls(["absent A"])
        .and_call("note", "{}")
        .and_call("refund", "{}");
    let office = Office::new(tools, [reply, calls(["refund A"])]);
    let expected = [
        Cause::UnknownTool,
        Cause::NotGranted,
        Cause::Invalid,
        Cause::OutOfScope,
    ];
    assert_eq!(causes(&office.run().await), expected.map(Some));
    assert_says(&office.told()[3], "not yours");
    assert!(office.desk.ran().is_empty());
}

#[tokio::test]
async fn a_scope_check_can_demand_an_order() {
    let after_lookup = async |desk: Context<Desk>, Order { order }| {
        let looked_up = desk
            .actions()
            .any(|action| action.result() == Some(&format!("did lookup {order}")));
        if looked_up {
            Ok(())
        } else {
            Err("the order had not been looked up".into())
        }
    };
    let replies = [calls(["note A", "lookup A", "note B", "note A"])];
    let office = Office::new([lookup(), note().check(after_lookup)], replies);
    assert_eq!(outcomes(&office.run().await), [Refused, Ran, Refused, Ran]);
    assert_eq!(office.desk.ran(), ["lookup A", "note A"]);
}

#[tokio::test(start_paused = true)]
async fn a_check_that_panics_or_hangs_refuses_and_a_rule_that_panics_holds() {
    let tools = [
        note().check(async |_, _| panic!("a bug")),
        lookup().check(|_, _| std::future::pending()),
        refund().needs_approval_if(|_, _| panic!("a bug")),
    ];
    let office = Office::new(tools, [calls(["note A", "lookup A", "refund A"])]);
    assert_eq!(outcomes(&office.run().await), [Refused, Refused, Held]);
    assert!(office.desk.ran().is_empty());
}

#[tokio::test(start_paused = true)]
async fn past_its_timeout_a_read_has_failed_and_a_write_is_unknown() {
    let tools = [
        slow("lookup", Effect::Read, HOUR),
        slow("note", Effect::Write, HOUR).idempotent(),
    ];
    let office = Office::new(tools, [calls(["lookup A", "note A"])]);
    assert_eq!(outcomes(&office.run().await), [Failed, Unknown]);
    assert_says(&office.told()[1], "may or may not have taken effect");

    office.resume().await.unwrap();
    assert_eq!(office.desk.ran(), ["lookup A", "note A"]);
}

#[tokio::test]
async fn each_call_has_its_own_idempotency_key() {
    let replies = [
        calls(["note A", "note A"]),
        Say::text("Done."),
        calls(["note A"]),
    ];
    let office = Office::new([note()], replies);
    office.run().await;
    office
        .agent
        .turn(office.desk.clone(), "Again.")
        .await
        .unwrap();
    assert_eq!(
        office
            .desk
            .runs()
            .into_iter()
            .map(|run| run.key)
            .collect::<HashSet<_>>()
            .len(),
        3
    );
}

#[tokio::test]
async fn a_consequential_call_is_not_repeated_however_it_is_spelt() {
    let respelt = Say::call("refund", r#"{ "order" : "\u0041" }"#);
    let replies = [calls(["refund A", "refund A", "refund B"]), respelt];
    let office = Office::new([refund().approval(Approval::Auto)], replies);
    assert_eq!(
        causes(&office.run().await),
        [None, Some(Cause::Repeated), None, Some(Cause::Repeated)]
    );
    assert_eq!(office.desk.ran(), ["refund A", "refund B"]);
}

#[tokio::test]
async fn a_consequential_call_may_be_tried_again_only_after_a_failure_that_the_model_saw() {
    let run = async |_: Context<Desk>, Order { order }| -> Result<(), _> {
        Err(if order == "lost" {
            ToolError::unknown("the line dropped")
        } else {
            "declined".into()
        })
    };
    let tool = Tool::new("refund", "", Effect::Consequential, run).approval(Approval::Auto);
    let replies = [
        calls(["refund A", "refund A", "refund lost"]),
        calls(["refund A", "refund lost"]),
    ];
    assert_eq!(
        outcomes(&Office::new([tool], replies).run().await),
        [Failed, Refused, Unknown, Failed, Refused]
    );
}

#[tokio::test]
async fn an_approved_call_loses_a_grant_that_was_taken_away_and_gains_none() {
    let tools = [refund().grant("refunds"), note().grant("notes")];
    let office = Office::new(tools, [calls(["refund A"]), calls(["note A"])]);
    let paused = record(office.turn().grants(["refunds"]).await);
    let done = record(
        office
            .approve(&paused.pending()[0])
            .still_granted(["notes"])
            .await,
    );
    assert_eq!(causes(&done), [Some(Cause::NotGranted); 2]);
    assert!(office.desk.ran().is_empty());
}

#[tokio::test]
async fn an_approved_call_is_checked_again_and_runs_as_the_caller() {
    let only_once =
        async |desk: Context<Desk>, _| desk.ran().is_empty().then_some(()).ok_or("paid".into());
    let office = Office::new(
        [refund().grant("refunds").check(only_once)],
        [calls(["refund A", "refund B"])],
    );
    for action in record(office.turn().grants(["refunds"]).await).pending() {
        office
            .decide(action.call(), Decision::approve("supervisor"))
            .still_granted(["refunds"])
            .await
            .unwrap();
    }
    assert_eq!(
        causes(&office.stored().await),
        [None, Some(Cause::OutOfScope)]
    );
    assert_eq!(
        Vec::from_iter(office.desk.runs().iter().map(|run| run.actor.as_deref())),
        [Some("customer")]
    );
}

#[tokio::test]
async fn a_tool_without_a_context_keeps_its_gates_in_an_agent_that_has_one() {
    let echo =
        async |turn: tierline::Context, Order { order }| Ok(format!("{order} in {}", turn.turn()));
    let not_b = async |_, Order { order }| {
        if order == "B" {
            Err("no".into())
        } else {
            Ok(())
        }
    };
    let tool = tierline::Tool::new("echo", "", Effect::Read, echo)
        .check(not_b)
        .needs_approval_if(|(), asked| asked.order == "C");
    let office = Office::new(
        [tool.with_context()],
        [calls(["echo A", "echo B", "echo C"])],
    );
    let actions = office.run().await.actions();
    assert_eq!(actions[0].result(), Some("A in ticket"));
    assert_eq!(actions[1].cause(), Some(Cause::OutOfScope));
    assert_eq!(actions[2].pending().len(), 1);
}
