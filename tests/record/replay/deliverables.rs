//! The close gate in a replay, and comparing what it accepts.

use std::sync::Arc;

use serde_json::{Value, json};
use tierline::providers::{Dynamic, Provider, ToolSpec, catalog, host};
use tierline::store::{self, Store};
use tierline::testing::{Say, Script};
use tierline::{Agent, Chain, Deliverable, Effect, ErrorKind, Tool};

use super::trial::{AGREES, NEITHER, OTHER_DELIVERABLE, Trial, told};
use crate::desk::assert_says;

fn owed(schema: Value) -> Deliverable {
    Deliverable::from_spec(ToolSpec::new("submit", "Submit it.", schema))
}

fn invoice() -> Deliverable {
    owed(json!({"type": "object", "required": ["total"]}))
}

fn submits(arguments: impl IntoIterator<Item = Value>) -> Script {
    Script::new(arguments.into_iter().map(|it| Say::call("submit", it)))
}

/// A store with one turn that owed `deliverable`.
async fn recorded(deliverable: Deliverable, model: &Script) -> Arc<dyn Store> {
    let store = store::memory();
    let agent = Agent::builder("clerk", Chain::new("chain", model.forced("then")));
    let agent = agent.deliverable(deliverable).store(store.clone()).build();
    agent.unwrap().turn((), "Read it.").await.unwrap();
    store
}

/// Replays on an agent that has no deliverable, so that only the record can give the schema.
async fn trial(chain: Chain<Dynamic>, store: &Arc<dyn Store>) -> Trial {
    let agent = Agent::<()>::builder("clerk", chain).build().unwrap();
    Trial::with(&agent, store).await
}

fn forced(model: &Script) -> Chain {
    Chain::new("chain", model.forced("candidate")).widen()
}

#[tokio::test]
async fn only_the_accepted_value_is_compared() {
    let store = recorded(invoice(), &submits([json!({}), json!({"total": 7})])).await;
    for (submissions, verdict) in [
        (vec![json!({"total": 7.0})], AGREES),
        (vec![json!({"sum": 7}), json!({"total": 7})], AGREES),
        (vec![json!({"total": 8})], OTHER_DELIVERABLE),
        (vec![json!({"sum": 7})], NEITHER),
    ] {
        let trial = trial(forced(&submits(submissions.clone())), &store).await;
        assert_eq!(trial.verdicts(), [verdict], "{submissions:?}");
    }
}

#[tokio::test]
async fn a_wrapped_deliverable_keeps_its_definitions_and_references() {
    let tree = json!({
        "type": "array",
        "items": {"anyOf": [{"$ref": "#/$defs/leaf"}, {"$ref": "#"}]},
        "$defs": {"leaf": {"type": "integer"}},
    });
    let store = recorded(owed(tree), &submits([json!({"value": [1, [2]]})])).await;

    let candidate = submits([json!({"value": [1, ["two"]]}), json!({"value": [1, [2]]})]);
    let trial = trial(forced(&candidate), &store).await;
    assert_eq!(trial.verdicts(), [AGREES]);
    assert_says(&told(&candidate)[0], "invalid arguments");
    let [then, now] = [
        trial.comparisons[0].recorded(),
        trial.comparisons[0].replayed(),
    ];
    assert_eq!(now.deliverable(), Some(json!([1, [2]])));
    assert_eq!(now.start().unwrap().tools, then.start().unwrap().tools);
}

#[tokio::test]
async fn a_tier_with_only_schema_output_is_held_to_the_schema_and_a_text_only_one_fails() {
    let list = owed(json!({"type": "array", "items": {"type": "string"}}));
    let store = recorded(list, &submits([json!({"value": ["a"]})])).await;

    let by_schema = Script::new([Say::text(r#"{"value": ["a"]}"#)]);
    let chain = Chain::new("chain", by_schema.schema_only("schema"));
    let chain = chain.fallback(by_schema.text_only("text"));
    assert_eq!(
        trial(chain.widen(), &store).await.verdicts(),
        [AGREES, NEITHER]
    );
    let [request] = &by_schema.requests()[..] else {
        panic!("the text-only tier was sent a request");
    };
    assert!(request.tools.is_empty() && request.output_schema.is_some());
}

#[tokio::test]
async fn a_tier_that_refuses_a_union_gets_a_wrapper_for_a_deliverable_and_fails_for_a_tool() {
    let union = json!({"type": "object", "anyOf": [{"required": ["a"]}, {"required": ["b"]}]});
    let candidate = submits([json!({"value": {"a": 1}})]);
    let server = candidate.serve().await.unwrap();
    let provider = Provider::new(host::Anthropic)
        .base_url(server.url())
        .key("key");
    let strict = || Chain::new("chain", provider.model(catalog::ClaudeHaiku55)).widen();

    let store = recorded(owed(union.clone()), &submits([json!({"a": 1})])).await;
    assert_eq!(trial(strict(), &store).await.verdicts(), [AGREES]);

    let spec = ToolSpec::new("find", "Finds.", union);
    let tool = Tool::from_spec(spec, Effect::Read, async |_, _| Ok(()));
    let store = store::memory();
    let model = Script::new([Say::text("Hello.")]);
    let agent = Agent::builder("clerk", Chain::new("chain", model.forced("then"))).tool(tool);
    let agent = agent.store(store.clone()).build().unwrap();
    agent.turn((), "Hi.").await.unwrap();

    let trial = trial(strict().fallback(model.forced("lax")).widen(), &store).await;
    assert_eq!(trial.verdicts(), [NEITHER, AGREES]);
    let (kind, message) = trial.comparisons[0].replayed().failure().unwrap();
    assert_eq!(kind, ErrorKind::Config);
    assert_says(message, "plain object");
}

#[tokio::test]
async fn what_the_check_rejected_is_rejected_again_without_running_it() {
    let checked = invoice().check(async |_, invoice| match invoice["total"].as_i64() {
        Some(7) => Ok(()),
        _ => Err("the lines add up to another total".into()),
    });
    let twice = || submits([json!({"total": 9}), json!({"total": 7})]);
    let (model, candidate) = (twice(), twice());
    let store = recorded(checked.clone(), &model).await;
    assert_eq!(trial(forced(&candidate), &store).await.verdicts(), [AGREES]);
    assert_eq!(told(&candidate), told(&model));

    // The check would have rejected this too, had it run.
    let agent = Agent::builder("clerk", forced(&submits([json!({"total": 8})])));
    let agent = agent.dynamic_deliverable(checked).build().unwrap();
    assert_eq!(
        Trial::with(&agent, &store).await.verdicts(),
        [OTHER_DELIVERABLE]
    );
}

#[tokio::test]
async fn the_agents_own_type_and_recovery_rounds_apply() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Host {
        #[expect(dead_code, reason = "only its type matters")]
        address: std::net::IpAddr,
    }
    let store = store::memory();
    let model = submits([
        json!({"address": "10.0.0.1"}),
        json!({"address": "nowhere"}),
    ]);
    let deliverable = Deliverable::<(), Host>::new("submit", "Submit it.").recovery_rounds(1);
    let agent = Agent::builder("clerk", Chain::new("chain", model.forced("model")));
    let agent = agent.forced_deliverable(deliverable).store(store.clone());
    let agent = agent.build().unwrap();
    assert!(agent.turn((), "Read it.").await.is_ok());

    assert_eq!(Trial::with(&agent, &store).await.verdicts(), [NEITHER]);
    let forced: Vec<_> = model
        .requests()
        .into_iter()
        .map(|seen| seen.forced)
        .collect();
    assert_eq!(forced, vec![Some("submit".to_owned()); 3]);
}
