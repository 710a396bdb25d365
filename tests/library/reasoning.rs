//! Which reasoning goes back to which tier.

use serde_json::json;
use tierline::providers::{Message, Reason};
use tierline::testing::{Say, Script};
use tierline::{Agent, Chain, Context, Effect, Tier, Tool};

use crate::support::*;

#[tokio::test]
async fn a_tool_loop_moves_between_any_two_protocols_and_reasoning_stays_home() {
    let hosts = || PROTOCOLS.into_iter().chain(RESELLERS);
    for (from, to) in hosts().flat_map(|from| hosts().map(move |to| (from, to))) {
        let calls = look_up("1")
            .and_call("lookup", json!({"id": "2"}))
            .thinking("PRIVATE");
        let (first, second) = (
            Script::new([calls, Say::fail(Reason::Unavailable)]),
            says("Both are 700."),
        );
        let servers = [first.serve().await.unwrap(), second.serve().await.unwrap()];
        let chain = Chain::new("c", Tier::new("a", hosted(from, &servers[0].url())))
            .fallback(hosted(to, &servers[1].url()));
        let agent = Agent::builder("x", chain.retries(0))
            .dynamic_tools([lookup().erase()])
            .build()
            .unwrap();
        assert_eq!(
            agent
                .turn((), "Hi")
                .await
                .unwrap()
                .completed()
                .unwrap()
                .output,
            "Both are 700."
        );
        let (home, abroad) = (&first.requests()[1], &second.requests()[0]);
        assert_eq!(
            abroad.results,
            ["order 1 is 700 cents", "order 2 is 700 cents"]
        );
        assert!(
            !abroad.body.to_string().contains("PRIVATE"),
            "{from} to {to}"
        );
        assert_eq!(
            home.body.to_string().contains("PRIVATE"),
            from != "openai-chat",
            "{from}"
        );
    }
}

#[tokio::test]
async fn claudes_thinking_is_left_out_under_another_prompt() {
    let script = Script::new([Say::text("Hello.").thinking("BOUND")]);
    let server = script.serve().await.unwrap();
    let agent = |prompt: &str| {
        Agent::builder("x", Chain::new("c", hosted("anthropic", &server.url())))
            .prompt(prompt)
            .build()
            .unwrap()
    };
    let history = agent("one")
        .turn((), "Hi")
        .await
        .unwrap()
        .record()
        .history();
    for (prompt, is_kept) in [("one", true), ("two", false)] {
        agent(prompt)
            .turn((), "Again")
            .history(history.clone())
            .await
            .unwrap();
        assert_eq!(
            script
                .requests()
                .pop()
                .unwrap()
                .body
                .to_string()
                .contains("BOUND"),
            is_kept
        );
    }
}

#[tokio::test]
async fn claudes_thinking_is_left_out_after_a_changed_message() {
    let script = Script::new([Say::text("Hello.").thinking("BOUND")]);
    let server = script.serve().await.unwrap();
    let chain = Chain::new("c", hosted("anthropic", &server.url()));
    let agent = Agent::builder("x", chain).build().unwrap();
    let mut history = agent.turn((), "Hi").await.unwrap().record().history();
    history[0] = Message::user("Ho");
    agent.turn((), "Again").history(history).await.unwrap();
    assert!(!script.requests()[1].body.to_string().contains("BOUND"));
}

#[tokio::test]
async fn a_compaction_reaches_the_body_and_unbinds_only_the_thinking_after_it() {
    for is_format_1 in [false, true] {
        let script = Script::new([
            look_up("A").thinking("BEFORE"),
            Say::text("Read.").thinking("AFTER"),
            Say::fail(Reason::ContextOverflow),
            look_up("B").thinking("SINCE"),
            Say::text("Done."),
        ]);
        let server = script.serve().await.unwrap();
        let long = async |_: Context, _: Order| Ok("x".repeat(9000));
        let agent = Agent::builder("x", Chain::new("c", hosted("anthropic", &server.url())))
            .dynamic_tools([Tool::new("lookup", "", Effect::Read, long).erase()])
            .build()
            .unwrap();
        let mut history = json!(agent.turn((), "Hi").await.unwrap().record().history());
        if is_format_1 {
            for reply in [1, 3] {
                let origin = history[reply]["content"]["origin"].as_object_mut();
                origin.unwrap().remove("history").unwrap();
            }
        }
        let history: Vec<Message> = serde_json::from_value(history).unwrap();
        agent.turn((), "Again").history(history).await.unwrap();

        let requests = script.requests();
        let thoughts = |at: usize| {
            let body = requests[at].body.to_string();
            ["BEFORE", "AFTER", "SINCE"].map(|thought| body.contains(thought))
        };
        assert_eq!(thoughts(2), [true, true, false]);
        assert_eq!(thoughts(4), [true, false, true]);
        assert!(requests[3].results[0].len() < 5000);
    }
}
