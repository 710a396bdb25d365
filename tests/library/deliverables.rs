//! Deliverables of any type, and the repairs that come before the gates.

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tierline::agent::Completed;
use tierline::providers::ToolSpec;
use tierline::record::{CallOutcome, Cause};
use tierline::testing::{Say, Script};
use tierline::{Agent, Chain, Context, Deliverable, Effect, Outcome, Record, Tool};

use crate::support::*;

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
enum Urgency {
    Low,
    High,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
enum Tree {
    Leaf(u8),
    Fork(Vec<Tree>),
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Basket {
    lines: Vec<u64>,
    note: Option<String>,
}

/// What an agent that owes a `T` makes of these submissions, and the script that made them.
async fn deliver<T>(submissions: &[Value]) -> (Completed<T>, Script)
where
    T: DeserializeOwned + JsonSchema + 'static,
{
    let script = Script::new(submissions.iter().map(|value| Say::call("submit", value)));
    let agent = Agent::builder("x", Chain::new("c", script.forced("a")))
        .deliverable::<T>(Deliverable::new("submit", "Submit it."));
    let outcome = agent.build().unwrap().turn((), "Hi").await.unwrap();
    (outcome.completed().unwrap(), script)
}

fn offered(record: &Record) -> &Value {
    record.start().unwrap().tools[0].spec.schema()
}

#[tokio::test]
async fn any_type_is_checked_and_comes_bare() {
    let (done, script) = deliver(&[json!({"value": "Mild"}), json!({"value": "High"})]).await;
    assert_eq!(
        (Urgency::High, Some(json!("High"))),
        (done.output, done.record.deliverable())
    );
    assert_mentions(&script.requests()[1].results[0], &["`value`", "Low"]);

    let (done, _) = deliver::<u8>(&[json!({"value": 300}), json!({"value": 3})]).await;
    assert_eq!(done.output, 3);
    let (done, _) = deliver::<Option<Total>>(&[json!({"value": null})]).await;
    assert_eq!(done.output, None);
}

#[tokio::test]
async fn a_wrapper_holds_its_one_field_and_nothing_else() {
    let submissions = [
        json!(["a"]),
        json!({"value": ["a"], "more": 1}),
        json!({"value": ["a"]}),
    ];
    let (done, script) = deliver::<Vec<String>>(&submissions).await;
    assert_eq!(done.output, ["a"]);
    for refusal in &script.requests()[2].results {
        assert_mentions(refusal, &["only field is `value`"]);
    }
}

#[tokio::test]
async fn a_wrapped_type_still_refers_to_itself() {
    let tree = json!({"value": {"Fork": [{"Leaf": 1}, {"Fork": []}]}});
    let (done, _) = deliver::<Tree>(std::slice::from_ref(&tree)).await;
    assert_eq!(
        done.output,
        Tree::Fork(vec![Tree::Leaf(1), Tree::Fork(vec![])])
    );
    assert!(jsonschema::is_valid(offered(&done.record), &tree));
    let wrapped_twice = json!({"value": {"Fork": [{"value": {"Leaf": 1}}]}});
    assert!(!jsonschema::is_valid(offered(&done.record), &wrapped_twice));
}

#[tokio::test]
async fn only_a_wrapper_needs_the_newer_format_and_it_survives_storage() {
    let (bare, _) = deliver::<Total>(&[json!({"cents": 7})]).await;
    let (wrapped, _) = deliver::<u8>(&[json!({"value": 7})]).await;
    assert_eq!((bare.record.format(), wrapped.record.format()), (1, 2));
    let stored: Record = serde_json::from_value(json!(wrapped.record)).unwrap();
    assert_eq!(stored.summary()["deliverable"], 7);
}

#[tokio::test]
async fn a_union_of_objects_is_wrapped_only_for_a_chain_that_refuses_it() {
    let schema = json!({"type": "object", "oneOf": [{"required": ["a"]}, {"required": ["b"]}]});
    for (host, arguments) in [
        ("gemini", json!({"a": 1})),
        ("anthropic", json!({"value": {"a": 1}})),
    ] {
        let server = Script::new([Say::call("submit", arguments)])
            .serve()
            .await
            .unwrap();
        let union = Deliverable::from_spec(ToolSpec::new("submit", "", schema.clone()));
        let agent = Agent::builder("x", Chain::new("c", hosted(host, &server.url())));
        let agent = agent.dynamic_deliverable(union).build().unwrap();
        let done = agent.turn((), "Hi").await.unwrap().completed().unwrap();
        assert_eq!(
            (done.output, done.record.actions().len()),
            (json!({"a": 1}), 1),
            "{host}"
        );
    }
}

#[tokio::test]
async fn a_list_that_was_sent_as_a_string_is_delivered_as_a_list() {
    let (done, _) = deliver::<Basket>(&[json!({"lines": "[1, 2]", "note": "[3]"})]).await;
    assert_eq!(
        (done.output.lines, done.output.note.unwrap()),
        (vec![1, 2], "[3]".to_owned())
    );
    let (done, _) = deliver::<Vec<u8>>(&[json!({"value": "[1]"})]).await;
    assert_eq!(done.output, [1]);

    let inexact = [
        json!({"lines": "[25000000000000000001]"}),
        json!({"lines": []}),
    ];
    let (_, script) = deliver::<Basket>(&inexact).await;
    assert_mentions(&script.requests()[1].results[0], &["/lines/0", "exactly"]);
}

#[tokio::test]
async fn a_person_approves_the_repaired_call() {
    let script = Script::new([Say::call("functions.pay", json!({"lines": "[7]"}))]);
    let pay = Tool::new(
        "pay",
        "",
        Effect::Consequential,
        async |_: Context, _: Basket| Ok(()),
    );
    let agent = Agent::builder("x", Chain::new("c", script.forced("a"))).tool(pay);
    let Outcome::Paused(paused) = agent.build().unwrap().turn((), "Hi").await.unwrap() else {
        panic!("the call was not held");
    };
    let held = &paused.pending[0];
    assert_eq!(
        (held.tool(), held.arguments()),
        ("pay", Some(json!({"lines": [7]})))
    );
}

#[tokio::test]
async fn the_prefix_functions_names_only_a_tool_on_offer() {
    let id = json!({"id": "1"});
    let calls = Say::call("functions.lookup", &id)
        .and_call("functions.look_up", &id)
        .and_call("tools.lookup", &id);
    let script = Script::new([calls, Say::text("Done.")]);
    let agent = Agent::builder("x", Chain::new("c", script.forced("a"))).tool(lookup());
    let outcome = agent.build().unwrap().turn((), "Hi").await.unwrap();
    let actions = outcome.record().actions();
    assert_eq!(actions[0].outcome(), CallOutcome::Ran);
    for (action, name) in actions[1..]
        .iter()
        .zip(["functions.look_up", "tools.lookup"])
    {
        assert_eq!(
            (action.tool(), action.cause()),
            (name, Some(Cause::UnknownTool))
        );
    }
}
