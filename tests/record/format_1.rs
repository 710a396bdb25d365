//! Records that the first release wrote. These files are never made again: every release must read
//! them.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Value, json};
use tierline::providers::ToolSpec;
use tierline::record::CallOutcome::{Ran, Unknown};
use tierline::record::Status;
use tierline::store::{Filter, Query, Store};
use tierline::testing::Script;
use tierline::{Agent, Chain, Decision, Effect, Event, Record, Tool, ToolError};

use crate::desk::{assert_says, outcomes, record, script, types};
use crate::fixtures::{keeps, open};

const JSON: &str = include_str!("../fixtures/format-1/turns.json");

fn serialised() -> Vec<Record> {
    serde_json::from_str(JSON).unwrap()
}

/// The tool as it was when the fixture's calls were made.
fn refund() -> Tool {
    let schema = json!({"type": "object", "required": ["order"], "properties": {"order": {"type": "string"}}});
    let spec = ToolSpec::new("refund", "Acts on an order.", schema);
    let run =
        async |_, arguments: Value| Ok::<_, ToolError>(json!({"refunded": arguments["order"]}));
    Tool::from_spec(spec, Effect::Consequential, run).grant("refunds")
}

fn agent(model: &Script, store: Option<Arc<dyn Store>>) -> Agent {
    let builder =
        Agent::builder("support", Chain::new("chain", model.forced("today"))).tool(refund());
    store
        .into_iter()
        .fold(builder, |builder, store| builder.store(store))
        .build()
        .unwrap()
}

#[tokio::test]
async fn the_store_and_the_json_are_read_whole_and_agree() {
    let (_folder, store) = open("format-1").await;
    let stored = store.list(&Query::new(Filter::All, 100)).await.unwrap();
    assert_eq!(stored, serialised());
    for (record, written) in stored
        .iter()
        .zip(serde_json::from_str::<Vec<Value>>(JSON).unwrap())
    {
        assert!(
            keeps(&json!(record.entries()), &written["events"]),
            "{} lost a field",
            record.turn()
        );
    }
    assert_eq!(
        stored.iter().flat_map(types).collect::<HashSet<_>>().len(),
        14,
        "every type of event"
    );
    for held in [r#""echo""#, r#""origin""#, r#""image""#, r#""pdf""#] {
        assert!(JSON.contains(held), "{held}");
    }

    let statuses: Vec<_> = stored
        .iter()
        .map(|record| (record.turn(), record.status()))
        .collect();
    let expected = [
        ("crashed", Status::Running),
        ("paused", Status::Paused),
        ("failed", Status::Failed),
        ("follow-up", Status::Completed),
        ("delivered", Status::Completed),
    ];
    assert_eq!(statuses, expected);
    assert_eq!(stored[4].deliverable(), Some(json!({"solved": true})));
    let waiting = store.list(&Query::new(Filter::Waiting, 100)).await.unwrap();
    assert_eq!(
        Vec::from_iter(waiting.iter().map(Record::turn)),
        ["paused", "delivered"]
    );
}

#[test]
fn its_fallbacks_say_whether_the_tier_was_sent_a_request() {
    let mut seen = 0;
    for record in serialised() {
        let mut asked = HashSet::new();
        for entry in record.entries() {
            match &entry.event {
                Event::Requested { tier, .. } => {
                    asked.insert(tier);
                }
                Event::Fallback(fallback) => {
                    assert_eq!(fallback.skipped, !asked.contains(&fallback.tier));
                    seen += 1;
                }
                _ => {}
            }
        }
    }
    assert!(seen > 0);
}

#[tokio::test]
async fn the_paused_turn_can_be_approved_from_the_store_and_from_the_json() {
    let (_folder, store) = open("format-1").await;
    for store in [Some(store), None] {
        let (model, paused) = (script([]), serialised().remove(1));
        let call = paused.pending().remove(0);
        let approval = Decision::approve("supervisor");
        let done = record(
            agent(&model, store)
                .decide((), paused, call.call(), approval)
                .await,
        );
        assert_eq!(
            (done.status(), outcomes(&done)),
            (Status::Completed, vec![Ran, Ran])
        );
        assert_eq!(
            model.requests()[0].results,
            ["A-2: 80 dollars", r#"{"refunded":"A-2"}"#]
        );
    }
}

#[tokio::test]
async fn the_crashed_turn_is_resumed_without_its_write() {
    let ((_folder, store), model) = (open("format-1").await, script([]));
    let done = record(
        agent(&model, Some(store))
            .resume((), "crashed")
            .force()
            .await,
    );
    assert_eq!(outcomes(&done), [Unknown]);
    assert_says(
        &model.requests()[0].results[0],
        "may or may not have taken effect",
    );
}
