//! A model that makes the same call again.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::json;
use tierline::record::CallOutcome::{Failed, Held, Ran, Refused, Unknown};
use tierline::record::{Cause, FORMAT};
use tierline::testing::Say;
use tierline::{Context, Effect, Tool, ToolError};

use crate::desk::{
    Desk, HOUR, Office, Order, assert_says, builder, calls, lookup, note, outcomes, record, refund,
    script, slow,
};

/// How many notices each request held.
fn notices(office: &Office) -> Vec<usize> {
    let requests = office.model.requests();
    requests.iter().map(|seen| seen.user.len() - 1).collect()
}

#[tokio::test]
async fn the_model_is_told_from_its_third_identical_call_in_a_row() {
    let replies = [
        "note A", "note A", "note A", "note A", "note B", "note A", "note A",
    ];
    let office = Office::new([note()], replies.map(|call| calls([call])));
    let done = office.run().await;
    assert_eq!(notices(&office), [0, 0, 0, 1, 2, 2, 2, 2]);
    assert_says(
        &office.model.requests()[4].user[2],
        r#""note" had been made 4 times in a row"#,
    );
    assert_eq!((outcomes(&done), done.format()), (vec![Ran; 7], FORMAT));
}

#[tokio::test]
async fn identical_calls_within_one_reply_count_however_they_are_written() {
    let reply = Say::call("lookup", r#"{"order":"A","page":1}"#)
        .and_call("lookup", r#"{ "page": 1.0, "order": "A" }"#)
        .and_call("lookup", r#"{"order":"\u0041","page":1e0}"#)
        .and_call("lookup", json!({"order": "B"}));
    let office = Office::new([lookup()], [reply]);
    office.run().await;
    assert_eq!(notices(&office), [0, 1]);
}

#[tokio::test]
async fn polling_that_gets_other_results_is_left_alone() {
    let polls = Arc::new(AtomicU32::new(0));
    let poll = Tool::new(
        "poll",
        "",
        Effect::Read,
        move |_: Context<Desk>, _: Order| {
            let count = polls.fetch_add(1, Ordering::Relaxed);
            async move { Ok(count / 2) }
        },
    );
    let office = Office::new([poll], vec![calls(["poll A"]); 6]);
    assert_eq!(office.run().await.format(), 1);
    assert_eq!(notices(&office), [0; 7]);
}

#[tokio::test]
async fn calls_past_max_repeats_are_refused_until_another_comes_between() {
    let model = script([
        calls(["note A", "note A"]),
        calls(["note A", "note A", "note B", "note A"]),
    ]);
    let agent = builder(&model, [note()]).max_repeats(2).build().unwrap();
    let done = record(agent.turn(Desk::default(), "Help.").await);
    assert_eq!(outcomes(&done), [Ran, Ran, Refused, Refused, Ran, Ran]);
    assert_eq!(done.actions()[2].cause(), Some(Cause::Repeated));

    let error = builder(&model, [note()])
        .max_repeats(0)
        .build()
        .unwrap_err();
    assert_says(error, "max_repeats must be above zero");
}

#[tokio::test]
async fn large_numbers_that_differ_are_not_repeats() {
    let of = |cents: &str| format!(r#"{{"order": "A", "cents": {cents}}}"#);
    let reply = Say::call("refund", of("9007199254740993"))
        .and_call("refund", of("9007199254740992"))
        .and_call("refund", of("1e300"))
        .and_call("refund", of("1e301"));
    assert_eq!(
        outcomes(&Office::new([refund()], [reply]).run().await),
        [Held; 4]
    );
}

#[tokio::test]
async fn an_idempotent_write_keeps_its_key_until_it_is_known_to_have_run() {
    let keys = Arc::new(std::sync::Mutex::new(Vec::new()));
    let noted = keys.clone();
    let charge = Tool::new(
        "charge",
        "",
        Effect::Write,
        move |desk: Context<Desk>, _: Order| {
            let mut keys = noted.lock().unwrap();
            keys.push(desk.idempotency_key());
            std::future::ready(match keys.len() {
                1 | 3 => Err(ToolError::unknown("the line went dead")),
                4 => Err("busy".into()),
                _ => Ok("charged"),
            })
        },
    );
    let replies = ["A", "B", "A", "A", "A", "A"].map(|order| calls([&format!("charge {order}")]));
    let done = Office::new([charge.idempotent()], replies).run().await;
    assert_eq!(outcomes(&done), [Unknown, Ran, Unknown, Failed, Ran, Ran]);

    let key_of = |at: usize| format!("ticket:{}", done.actions()[at].call());
    assert_eq!(*keys.lock().unwrap(), [0, 1, 0, 0, 0, 5].map(key_of));
}

#[tokio::test(start_paused = true)]
async fn a_write_that_timed_out_shares_its_key_only_if_it_is_idempotent() {
    let charge = || slow("charge", Effect::Write, HOUR);
    for (tool, is_shared) in [(charge().idempotent(), true), (charge(), false)] {
        let office = Office::new([tool], [calls(["charge A"]), calls(["charge A"])]);
        assert_eq!(outcomes(&office.run().await), [Unknown, Unknown]);
        let runs = office.desk.runs();
        assert_eq!(runs[0].key == runs[1].key, is_shared);
    }
}
