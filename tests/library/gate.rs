//! The close gate.

use serde_json::json;
use tierline::providers::{Capability, Reason};
use tierline::record::Cause;
use tierline::testing::{Say, Script};
use tierline::{Agent, Chain, Context, Effect, ErrorKind, Record};

use crate::support::*;

fn forcing(script: &Script) -> Vec<bool> {
    script
        .requests()
        .iter()
        .map(|seen| seen.forced.is_some())
        .collect()
}

fn causes(record: &Record) -> Vec<Option<Cause>> {
    record
        .actions()
        .iter()
        .map(|action| action.cause())
        .collect()
}

fn agent(script: &Script) -> Agent<(), Total> {
    Agent::builder("x", Chain::new("c", script.forced("a")))
        .tool(lookup())
        .deliverable(total())
        .max_steps(3)
        .build()
        .unwrap()
}

#[tokio::test]
async fn delivery_ends_the_turn_with_a_typed_value() {
    let script = Script::new([look_up("1"), submit(700)]);
    assert_eq!(
        agent(&script)
            .turn((), "Hi")
            .await
            .unwrap()
            .completed()
            .unwrap()
            .output,
        Total { cents: 700 }
    );
    assert_eq!(forcing(&script), [false, false]);
}

#[tokio::test]
async fn prose_starts_recovery_which_is_forced_only_where_the_tier_can() {
    let (unforced, forced) = (says("I have submitted it."), Script::new([submit(7)]));
    let chain = Chain::new("c", unforced.unforced("a")).fallback(forced.forced("b"));
    let outcome = Agent::builder("x", chain)
        .deliverable(total())
        .build()
        .unwrap()
        .turn((), "Hi")
        .await
        .unwrap();
    assert_eq!(
        (forcing(&unforced), forcing(&forced)),
        (vec![false; 3], vec![true])
    );
    assert_eq!(fallbacks(outcome.record()), [("a", Reason::Undelivered)]);
    assert_mentions(&unforced.requests()[1].user[1], &["`submit`"]);
}

#[tokio::test]
async fn a_turn_that_no_tier_delivers_fails_and_names_the_tool() {
    for (rounds, requests) in [(2, [3, 2]), (0, [1, 0])] {
        let scripts = [says(r#"{"cents": 7}"#), says("Submitted.")];
        let agent = Agent::builder("x", pair(&scripts[0], &scripts[1]))
            .deliverable(total().recovery_rounds(rounds));
        let error = agent.build().unwrap().turn((), "Hi").await.unwrap_err();
        assert_eq!(
            (error.kind(), scripts.map(|script| script.requests().len())),
            (ErrorKind::Undelivered, requests)
        );
        assert_mentions(error, &["`submit`"]);
    }
}

#[tokio::test]
async fn the_check_holds_a_claim_against_the_tool_results() {
    let evidenced = total().check(|turn: Context, total: Total| async move {
        let is_backed = turn.actions().any(|action| {
            action
                .result()
                .unwrap()
                .contains(&format!(" {} ", total.cents))
        });
        if is_backed {
            Ok(())
        } else {
            Err("no lookup gave that total".into())
        }
    });
    let script = Script::new([look_up("1"), submit(-1), submit(900), submit(700)]);
    let done = agent(&script)
        .turn((), "Hi")
        .deliverable(evidenced)
        .await
        .unwrap()
        .completed()
        .unwrap();
    assert_eq!(
        causes(&done.record),
        [None, Some(Cause::Invalid), Some(Cause::Rejected), None]
    );
    assert_mentions(
        &script.requests()[3].results[2],
        &["no lookup gave that total"],
    );
}

#[tokio::test]
async fn the_type_is_checked_beyond_the_schema() {
    let script = Script::new([submit(i64::from(u32::MAX) + 1), submit(7)]);
    agent(&script).turn((), "Hi").await.unwrap();
    assert_mentions(&script.requests()[1].results[0], &["cents"]);
}

#[tokio::test]
async fn the_first_valid_submission_wins() {
    let script = Script::new([submit(-1)
        .and_call("submit", json!({"cents": 1}))
        .and_call("submit", json!({"cents": 2}))]);
    let done = agent(&script)
        .turn((), "Hi")
        .await
        .unwrap()
        .completed()
        .unwrap();
    assert_eq!(
        (done.output.cents, causes(&done.record)),
        (1, vec![Some(Cause::Invalid), None, Some(Cause::Superseded)])
    );
}

#[tokio::test]
async fn a_submission_is_rejected_beside_a_call_that_did_not_run() {
    let script = Script::new([submit(1).and_call("missing", "{}"), submit(2)]);
    let done = agent(&script)
        .turn((), "Hi")
        .await
        .unwrap()
        .completed()
        .unwrap();
    assert_eq!(
        (done.output.cents, causes(&done.record)[0]),
        (2, Some(Cause::Premature))
    );
}

#[tokio::test]
async fn the_step_limit_starts_recovery_in_which_no_other_tool_runs() {
    let note = || Say::call("note", json!({"id": "1"}));
    let (script, runs) = (
        Script::new([note(), note(), note(), note(), submit(7)]),
        Runs::default(),
    );
    let outcome = agent(&script)
        .turn((), "Hi")
        .tool(runs.tool("note", Effect::Write))
        .await
        .unwrap();
    assert_eq!(
        (forcing(&script), runs.ids().len()),
        (vec![false, false, false, true, true], 3)
    );
    assert_eq!(causes(outcome.record())[3], Some(Cause::ForcedRound));
}

#[tokio::test]
async fn extraction_is_forced_from_the_first_request() {
    let script = Script::new([submit(7)]);
    let builder = || Agent::builder("x", pair(&script, &script)).forced_deliverable(total());
    builder().build().unwrap().turn((), "Hi").await.unwrap();
    builder()
        .tool(lookup())
        .build()
        .unwrap()
        .turn((), "Hi")
        .await
        .unwrap();
    assert_eq!(forcing(&script), [true, false]);
}

#[tokio::test]
async fn resuming_asks_once_more_even_without_recovery_rounds() {
    let model = Script::new([Say::text("Done."), Say::text("Done, really."), submit(7)]);
    let builder = Agent::builder("x", Chain::new("c", model.forced("m")));
    let agent = builder
        .deliverable(total().recovery_rounds(0))
        .build()
        .unwrap();
    let mut ended = agent.turn((), "Hi").await;
    for requests in 1..=2 {
        let error = ended.unwrap_err();
        assert_eq!(
            (error.kind(), model.requests().len()),
            (ErrorKind::Undelivered, requests)
        );
        ended = agent.resume((), error.record().unwrap().clone()).await;
    }
    assert_eq!(ended.unwrap().completed().unwrap().output.cents, 7);
}

#[tokio::test]
async fn a_key_in_the_error_of_a_check_is_redacted() {
    const KEY: &str = "sk-a-key-that-must-not-show";
    let model = Script::new([look_up("1"), submit(7)]);
    let server = model.serve().await.unwrap();
    let tier = provider("openai-chat", &server.url())
        .key(KEY)
        .model(spec("m", Capability::ForcedTools));
    let agent = Agent::builder("x", Chain::new("c", tier))
        .dynamic_tools([lookup()
            .check(async |_, _| Err(format!("401 for {KEY}").into()))
            .erase()])
        .dynamic_deliverable(total().check(async |_, _| Err(format!("401 for {KEY}").into())));
    let error = agent.build().unwrap().turn((), "Hi").await.unwrap_err();

    let told = model.requests().pop().unwrap().results;
    assert_mentions(&told[0], &["(scope)", "401 for [redacted]"]);
    assert_mentions(&told[1], &["(close gate)", "401 for [redacted]"]);
    assert!(!json!(error.record()).to_string().contains(KEY));
}
