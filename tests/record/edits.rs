//! Approvals that replace a call's arguments.

use serde_json::{Value, json};
use tierline::providers::ToolSpec;
use tierline::record::CallOutcome::{Held, Ran, Refused};
use tierline::record::{Action, Cause};
use tierline::testing::Say;
use tierline::{Context, Decision, Deliverable, Effect, ErrorKind, Record, Tool};

use crate::desk::{
    Desk, Office, Order, assert_says, builder, calls, email, outcomes, record, refund, script,
};

fn instead(order: &str) -> Decision {
    Decision::approve_with("supervisor", json!({"order": order}))
}

async fn edit(office: &Office, held: &Action, order: &str) -> Record {
    record(office.decide(held.call(), instead(order)).await)
}

#[tokio::test]
async fn the_new_arguments_run_and_the_record_and_the_model_have_both() {
    let office = Office::new([refund()], [calls(["refund A"])]);
    let done = edit(&office, &office.run().await.pending()[0], "B").await;
    assert_eq!(
        (office.desk.ran(), done.format()),
        (vec!["refund B".to_owned()], 2)
    );

    let action = json!(office.stored().await.decision_log()[0]);
    assert_eq!(action["arguments"], json!({"order": "B"}));
    assert_eq!(action["proposed_arguments"], json!({"order": "A"}));
    assert_says(&office.told()[0], r#"replaced by {"order":"B"}"#);
    assert_says(&office.told()[0], "did refund B");

    let redacted = done.redacted(|_| "gone".to_owned());
    assert_eq!(redacted.entries().len(), done.entries().len());
    assert!(!json!(redacted).to_string().contains(r#"\"B\""#));
}

#[tokio::test]
async fn arguments_that_fail_the_schema_change_nothing() {
    let office = Office::new([refund()], [calls(["refund A"])]);
    let paused = office.run().await;
    let mut denial = Decision::deny("supervisor", "no");
    denial.arguments = Some(json!({"order": "B"}).to_string());
    let inexact = r#"{"order": "B", "n": 12345678901234567890123}"#;
    let wrong = [r#"{"order": 7}"#, "{", "null", inexact];
    let approvals = wrong.map(|arguments| Decision::approve_with("supervisor", arguments));
    for decision in approvals.into_iter().chain([denial]) {
        let refused = office.decide(paused.pending()[0].call(), decision).await;
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::Config);
    }
    assert_eq!(
        (office.stored().await, outcomes(&paused)),
        (paused, vec![Held])
    );
}

#[tokio::test]
async fn the_scope_check_sees_the_new_arguments() {
    let only_a = async |_, Order { order }| match &*order {
        "A" => Ok(()),
        _ => Err("not yours".into()),
    };
    let office = Office::new([refund().check(only_a)], [calls(["refund A"])]);
    let done = edit(&office, &office.run().await.pending()[0], "B").await;
    assert_eq!(done.actions()[0].cause(), Some(Cause::OutOfScope));
    assert_eq!(office.desk.ran(), [""; 0]);
}

#[tokio::test]
async fn a_check_sees_the_approval_once_there_is_one() {
    let report = refund().check(async |desk: Context<Desk>, _| match desk.approval() {
        Some(approval) => Err(format!("approved by {}", approval.by).into()),
        None => Ok(()),
    });
    let office = Office::new([report], [calls(["refund A"])]);
    edit(&office, &office.run().await.pending()[0], "B").await;
    assert_says(&office.told()[0], "approved by supervisor");
}

#[tokio::test]
async fn an_edit_cannot_make_a_consequential_call_run_twice() {
    for edited in [0, 1] {
        let office = Office::new([refund()], [calls(["refund A", "refund B"])]);
        let held = office.run().await.pending();
        edit(&office, &held[edited], ["B", "A"][edited]).await;
        let done = record(office.approve(&held[1 - edited]).await);
        assert_eq!(outcomes(&done), [Ran, Refused]);
    }

    let replies = [
        calls(["refund A"]),
        calls(["refund A"]),
        calls(["refund B"]),
    ];
    let office = Office::new([refund()], replies);
    let done = edit(&office, &office.run().await.pending()[0], "B").await;
    assert_eq!(outcomes(&done), [Ran, Refused, Refused]);
}

#[tokio::test]
async fn a_later_turn_hears_what_an_edited_draft_ran_with() {
    let office = Office::new([email()], [calls(["email A"])]);
    edit(&office, &office.run().await.pending()[0], "B").await;
    let next = office.agent.turn(Desk::default(), "Well?").after("ticket");
    next.await.unwrap();
    let told = office.model.requests().pop().unwrap().user.concat();
    assert_says(told, r#"replaced by {\"order\":\"B\"}"#);
}

#[tokio::test]
async fn a_submission_that_was_written_before_the_edit_is_not_accepted() {
    let submit = |paid: &str| json!({"paid": paid});
    let early = calls(["refund A"]).and_call("submit", submit("A"));
    let model = script([early, Say::call("submit", submit("B"))]);
    let owed = Deliverable::from_spec(ToolSpec::new("submit", "", json!({"type": "object"})));
    let agent = builder(&model, [refund()])
        .deliverable(owed)
        .build()
        .unwrap();
    let paused = record(agent.turn(Desk::default(), "Help.").await);
    let call = paused.pending()[0].call().to_owned();
    let done = record(
        agent
            .decide(Desk::default(), paused, call, instead("B"))
            .await,
    );
    assert_eq!(done.deliverable(), Some(submit("B")));
}

#[tokio::test]
async fn a_new_description_strands_no_held_call() {
    let described = |description: &str| {
        let order = json!({"type": "string", "description": description});
        let schema = json!({"type": "object", "properties": {"order": order}});
        let spec = ToolSpec::new("refund", description, schema);
        let tool: Tool<Desk, Value> =
            Tool::from_spec(spec, Effect::Consequential, async |_, _| Ok(()));
        builder(&script([calls(["refund A"])]), [])
            .tool(tool)
            .max_steps(1)
    };
    let paused = record(
        described("Old.")
            .build()
            .unwrap()
            .turn(Desk::default(), "Help.")
            .await,
    );
    let call = paused.pending()[0].call().to_owned();
    let agent = described("New.").build().unwrap();
    let ended = agent
        .decide(Desk::default(), paused, call, Decision::approve("ann"))
        .await;
    assert_eq!(outcomes(ended.unwrap_err().record().unwrap()), [Ran]);
}
