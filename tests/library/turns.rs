//! Building an agent, and its tool loop.

use std::future::Ready;

use serde_json::{Value, json};
use tierline::providers::{Capability, Dynamic, Message, ModelSpec, Reason, ToolSpec};
use tierline::record::CallOutcome::{Failed, Ran, Refused};
use tierline::record::Cause;
use tierline::testing::{Say, Script};
use tierline::{Agent, Budget, Chain, Context, Effect, ErrorKind, Tool, ToolError};
use tokio::time::{Instant, sleep};

use crate::support::*;

fn echo(name: &str, schema: Value) -> Tool {
    Tool::from_spec(
        ToolSpec::new(name, "", schema),
        Effect::Read,
        |_, arguments| async { Ok(arguments) },
    )
}

#[test]
fn build_names_the_agent_the_chain_and_every_text_only_tier() {
    let script = says("");
    let chain = Chain::new("desk", script.text_only("one"))
        .fallback(script.forced("able"))
        .fallback(script.text_only("two"));
    let builder = || Agent::<()>::builder("helper", chain.clone().widen::<Dynamic>());
    assert_mentions(
        builder()
            .dynamic_tools([lookup().erase()])
            .build()
            .unwrap_err(),
        &["`helper`", "`desk`", "`one`, `two`"],
    );
    assert_mentions(
        builder().dynamic_deliverable(total()).build().unwrap_err(),
        &["`one`, `two`"],
    );
    builder().build().unwrap();
}

#[test]
fn build_names_the_cause_of_a_bad_tool() {
    let object = || json!({"type": "object"});
    let deep = (0..40).fold(
        object(),
        |inner, _| json!({"type": "object", "properties": {"a": inner}}),
    );
    let cases = [
        (
            vec![echo("a b", object())],
            r#""a b" is not a legal tool name"#,
        ),
        (
            vec![echo("a", object()), echo("a", object())],
            "two tools have the name `a`",
        ),
        (
            vec![echo("a", json!({"type": "array"}))],
            "its root must have",
        ),
        (
            vec![echo(
                "a",
                json!({"type": "object", "properties": {"n": {"type": "intger"}}}),
            )],
            "/properties/n/type",
        ),
        (
            vec![echo(
                "a",
                json!({"type": "object", "properties": {"n": {"$ref": "#/$defs/Gone"}}}),
            )],
            "Gone",
        ),
        (vec![echo("a", deep)], "nested more than 64"),
    ];
    for (tools, fault) in cases {
        let error = Agent::builder("x", pair(&says(""), &says("")))
            .dynamic_tools(tools)
            .build()
            .unwrap_err();
        assert_mentions(error, &[fault]);
    }
}

#[test]
fn build_names_the_cause_of_a_bad_chain() {
    let script = says("");
    let fault = |chain: Chain| Agent::<()>::builder("x", chain).build().unwrap_err();
    let twice = Chain::new("c", script.forced("m")).fallback(script.forced("m"));
    assert_mentions(fault(twice.widen()), &["two tiers have the id `m`"]);
    assert_mentions(
        fault(Chain::new("c", script.dynamic(ModelSpec::new("new", 9, 9)))),
        &["`new` has no declared capability"],
    );
}

#[tokio::test]
async fn a_tool_gets_the_typed_context_and_its_result_reaches_the_model() {
    struct Desk(&'static str);
    async fn whose(desk: Context<Desk>, order: Order) -> Result<Value, ToolError> {
        Ok(json!({"desk": desk.0, "order": order.id, "actor": desk.actor()}))
    }
    let script = Script::new([look_up("A-1"), Say::text("Done.")]);
    let agent = Agent::builder("x", pair(&script, &script)).tool(Tool::new(
        "lookup",
        "",
        Effect::Read,
        whose,
    ));
    agent
        .build()
        .unwrap()
        .turn(Desk("north"), "Hi")
        .actor("clerk")
        .await
        .unwrap();
    let result: Value = script.requests()[1].results[0].parse().unwrap();
    assert_eq!(
        result,
        json!({"desk": "north", "order": "A-1", "actor": "clerk"})
    );
}

#[tokio::test]
async fn a_tool_added_for_one_turn_goes_through_the_guard() {
    let (plain, able) = (says("plain"), says("able"));
    let chain = Chain::new("c", plain.text_only("plain"))
        .fallback(able.dynamic(spec("able", Capability::UnforcedTools)));
    let agent = Agent::builder("x", chain).build().unwrap();
    let with_tool = agent.turn((), "Hi").tool(lookup()).await.unwrap();
    assert_eq!(
        fallbacks(with_tool.record()),
        [("plain", Reason::NoToolSupport)]
    );
    assert_eq!(
        agent.turn((), "Hi").await.unwrap().record().tier(),
        Some("plain")
    );
    assert_mentions(
        agent
            .turn((), "Hi")
            .tool(lookup())
            .tool(lookup())
            .await
            .unwrap_err(),
        &["two tools"],
    );
}

#[tokio::test]
async fn fallback_is_per_request_and_a_turn_stays_where_it_was_answered() {
    let write = |id: &str| Say::call("note", json!({"id": id}));
    let a = Script::new([
        write("1"),
        Say::fail(Reason::Unavailable),
        Say::text("Done."),
    ]);
    let b = Script::new([write("2"), write("3"), Say::fail(Reason::Unavailable)]);
    let runs = Runs::default();
    let agent = Agent::builder("x", pair(&a, &b))
        .tool(runs.tool("note", Effect::Write))
        .build()
        .unwrap();
    let outcome = agent.turn((), "Hi").await.unwrap();
    let tiers: Vec<&str> = attempts(outcome.record())
        .into_iter()
        .map(|(tier, _)| tier)
        .collect();
    assert_eq!(tiers, ["a", "a", "b", "b", "b", "a"]);
    assert_eq!(runs.ids(), ["1", "2", "3"]);
    assert_eq!(b.requests()[0].results, ["order 1 is 700 cents"]);
}

#[tokio::test]
async fn bad_calls_are_answered_and_never_run() {
    let cases = [
        (Say::call("attach", "{}"), Cause::UnknownTool, "lookup"),
        (Say::call("lookup", r#"{"id": 7}"#), Cause::Invalid, "/id"),
        (Say::call("lookup", ""), Cause::Invalid, "\"id\""),
        (
            Say::call("lookup", r#"{"id": "A"#),
            Cause::Invalid,
            "not valid JSON",
        ),
        (
            Say::call("lookup", "[".repeat(10_000)),
            Cause::Invalid,
            "not valid JSON",
        ),
        (look_up("A").truncated(), Cause::Truncated, "output limit"),
    ];
    for (call, cause, told) in cases {
        let (script, runs) = (Script::new([call, Say::text("Sorry.")]), Runs::default());
        let agent =
            Agent::builder("x", pair(&script, &script)).tool(runs.tool("lookup", Effect::Write));
        let actions = agent
            .build()
            .unwrap()
            .turn((), "Hi")
            .await
            .unwrap()
            .record()
            .actions();
        assert_eq!(
            (actions[0].outcome(), actions[0].cause(), runs.ids().len()),
            (Refused, Some(cause), 0)
        );
        assert_mentions(&script.requests()[1].results[0], &["Refused", told]);
    }
}

#[tokio::test]
async fn failure_panic_emptiness_and_excess_each_get_a_result() {
    let tool = Tool::new(
        "lookup",
        "",
        Effect::Read,
        |_: Context, order: Order| -> Ready<Result<String, ToolError>> {
            std::future::ready(match &*order.id {
                "fails" => Err("the warehouse is offline".into()),
                "panics" => panic!("a bug in the tool"),
                "huge" => Ok("x".repeat(17 << 20)),
                _ => Ok(String::new()),
            })
        },
    );
    let calls = ["panics", "empty", "huge"]
        .iter()
        .fold(look_up("fails"), |say, id| {
            say.and_call("lookup", json!({"id": id}))
        });
    let script = Script::new([calls, Say::text("Sorry.")]);
    let outcome = Agent::builder("x", pair(&script, &script))
        .tool(tool)
        .build()
        .unwrap()
        .turn((), "Hi")
        .await
        .unwrap();
    assert_eq!(outcomes(outcome.record()), [Failed, Failed, Ran, Failed]);
    for (result, told) in script.requests()[1]
        .results
        .iter()
        .zip(["offline", "crashed", "empty", "16 MiB"])
    {
        assert_mentions(result, &[told]);
    }
}

#[tokio::test(start_paused = true)]
async fn reads_run_side_by_side_and_writes_in_order() {
    for (effect, seconds) in [(Effect::Read, 1), (Effect::Write, 2)] {
        let slow = Tool::new("lookup", "", effect, |_: Context, order: Order| async {
            sleep(secs(1)).await;
            Ok(order.id)
        });
        let script = Script::new([
            look_up("1").and_call("lookup", json!({"id": "2"})),
            Say::text("Done."),
        ]);
        let started = Instant::now();
        Agent::builder("x", pair(&script, &script))
            .tool(slow)
            .build()
            .unwrap()
            .turn((), "Hi")
            .await
            .unwrap();
        assert_eq!(started.elapsed(), secs(seconds));
        assert_eq!(script.requests()[1].results, ["1", "2"]);
    }
}

#[tokio::test]
async fn each_limit_ends_a_turn_that_would_not() {
    let builder = |script: &Script| Agent::builder("x", pair(script, script)).tool(lookup());
    let scripts = [(); 3].map(|()| Script::new([look_up("1")]));
    let agents = [
        builder(&scripts[0]).max_steps(3),
        builder(&scripts[1]).max_tool_calls(2),
        builder(&scripts[2]).max_tokens(40),
    ];
    for ((agent, script), limit) in
        agents
            .into_iter()
            .zip(&scripts)
            .zip(["max_steps", "max_tool_calls", "max_tokens"])
    {
        let error = agent.build().unwrap().turn((), "Hi").await.unwrap_err();
        assert_eq!(
            (error.kind(), script.requests().len()),
            (ErrorKind::Limit, 3),
            "{limit}"
        );
        assert_mentions(error, &[limit]);
    }
}

#[tokio::test]
async fn turns_share_a_budget() {
    let agent = Agent::builder("x", pair(&says("a"), &says("b")))
        .build()
        .unwrap();
    let budget = Budget::new().max_tokens(30);
    for expected in [None, None, Some(ErrorKind::Limit)] {
        assert_eq!(
            agent
                .turn((), "Hi")
                .budget(&budget)
                .await
                .err()
                .map(|error| error.kind()),
            expected
        );
    }
    assert_eq!(budget.spent_tokens(), 30);
}

#[tokio::test]
async fn history_can_be_stored_and_passed_to_the_next_turn() {
    let script = Script::new([look_up("1"), Say::text("700.")]);
    let agent = Agent::builder("x", pair(&script, &script))
        .tool(lookup())
        .build()
        .unwrap();
    let stored =
        serde_json::to_string(&agent.turn((), "First").await.unwrap().record().history()).unwrap();
    let history: Vec<Message> = serde_json::from_str(&stored).unwrap();
    let second = agent.turn((), "Second").history(history).await.unwrap();
    let seen = script.requests().pop().unwrap();
    assert_eq!(
        (
            seen.user,
            seen.results.len(),
            second.record().history().len()
        ),
        (vec!["First".into(), "Second".into()], 1, 6)
    );
}

#[tokio::test]
async fn a_tool_may_take_no_arguments() {
    let script = Script::new([Say::call("today", ""), Say::text("Done.")]);
    let today = Tool::new("today", "", Effect::Read, |_: Context, ()| async {
        Ok("Monday")
    });
    let agent =
        Agent::builder("x", pair(&script, &script)).tool(today.check(|_, ()| async { Ok(()) }));
    agent.build().unwrap().turn((), "Hi").await.unwrap();
    assert_eq!(script.requests()[1].results, ["Monday"]);
}
