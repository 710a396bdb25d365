//! What a turn brings of its own: a key, or a tool.

use serde_json::json;
use tierline::chain::BreakerState;
use tierline::providers::{Capability, Reason};
use tierline::testing::{Say, Script, Seen, Server};
use tierline::{Agent, Chain, Context, Decision, Effect, ErrorKind, Tier, Tool};

use crate::support::*;

const HOUSE: &str = "sk-house-0123456789";
const GOOD: &str = "sk-good-0123456789";
const BAD: &str = "sk-bad-0123456789";

fn sent_with(seen: &Seen, key: &str) -> bool {
    seen.headers.values().any(|value| value.contains(key))
}

/// Refuses one key, and otherwise echoes the headers.
fn picky(refused: &'static str) -> Script {
    Script::from_fn(move |seen| {
        if sent_with(seen, refused) {
            return Say::fail(Reason::Auth);
        }
        Say::text(format!("{:?}", seen.headers))
    })
}

fn agent(host: &str, server: &Server) -> Agent {
    let model = provider(host, &server.url())
        .key(HOUSE)
        .model(spec("m", Capability::ForcedTools));
    let chain = Chain::new("chain", Tier::new("main", model)).retries(0);
    Agent::builder("desk", chain).build().unwrap()
}

#[tokio::test]
async fn a_turns_key_replaces_the_tiers_and_is_in_no_record() {
    for host in PROTOCOLS {
        let script = picky(BAD);
        let server = script.serve().await.unwrap();
        let done = agent(host, &server)
            .turn((), "Hi")
            .key("main", GOOD)
            .await
            .unwrap();
        let seen = script.requests().remove(0);
        assert!(sent_with(&seen, GOOD) && !sent_with(&seen, HOUSE), "{host}");
        assert!(!json!(done.record()).to_string().contains(GOOD), "{host}");
    }
}

#[tokio::test]
async fn a_bad_key_shuts_out_that_key_alone() {
    let script = picky(BAD);
    let server = script.serve().await.unwrap();
    let agent = agent("openai", &server);
    agent.turn((), "Hi").key("main", BAD).await.unwrap_err();
    let again = agent.turn((), "Hi").key("main", BAD).await.unwrap_err();
    assert_eq!(
        fallbacks(again.record().unwrap()),
        [("main", Reason::CircuitOpen)]
    );
    assert_eq!(agent.chain().tiers()[0].breaker, BreakerState::Closed);
    agent.turn((), "Hi").key("main", GOOD).await.unwrap();
    agent.turn((), "Hi").await.unwrap();
}

#[tokio::test]
async fn the_tiers_own_bad_key_shuts_out_no_other() {
    let server = picky(HOUSE).serve().await.unwrap();
    let agent = agent("anthropic", &server);
    agent.turn((), "Hi").await.unwrap_err();
    agent.turn((), "Hi").key("main", GOOD).await.unwrap();
}

#[tokio::test]
async fn a_key_that_cannot_be_used_is_an_error_that_does_not_show_it() {
    let script = says("Hello.");
    let server = script.serve().await.unwrap();
    let agent = agent("openai", &server);
    let custom = Agent::builder("desk", Chain::new("chain", script.forced("main")))
        .build()
        .unwrap();
    let turns = [
        agent.turn((), "Hi").key(GOOD, "main"),
        agent.turn((), "Hi").key("main", " "),
        agent.turn((), "Hi").key("main", format!("{GOOD}\nx")),
        agent.turn((), "Hi").key("main", GOOD).key("main", GOOD),
        custom.turn((), "Hi").key("main", GOOD),
    ];
    for turn in turns {
        assert!(!format!("{turn:?}").contains(GOOD));
        let error = turn.await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert!(!error.to_string().contains(GOOD));
    }
    assert!(script.requests().is_empty());
}

#[tokio::test]
async fn a_turn_never_goes_on_without_what_it_brought() {
    let script = Script::new([Say::call("refund", json!({"id": "A"})), Say::text("Done.")]);
    let server = script.serve().await.unwrap();
    let agent = agent("openai", &server);
    let runs = Runs::default();
    let refund = || runs.tool("refund", Effect::Consequential);
    let turn = agent
        .turn((), "Hi")
        .key("main", GOOD)
        .tool(refund())
        .tool(lookup());
    let paused = turn.await.unwrap().record().clone();
    let approve = || {
        let call = paused.pending()[0].call().to_owned();
        agent
            .decide((), paused.clone(), call, Decision::approve("ann"))
            .tool(refund())
    };
    assert_mentions(
        approve().tool(lookup()).await.unwrap_err(),
        &["key", "`main`"],
    );
    assert_mentions(
        approve().key("main", GOOD).await.unwrap_err(),
        &["`lookup`"],
    );
    assert_eq!((runs.ids().len(), paused.format()), (0, 2));
    approve().key("main", GOOD).tool(lookup()).await.unwrap();
    assert!(sent_with(&script.requests()[1], GOOD));
}

#[tokio::test]
async fn a_child_has_its_parents_key_only_on_the_same_tier() {
    let script = Script::from_fn(|seen| match (&*seen.user[0], seen.results.len()) {
        ("Delegate.", 0) => Say::call("child", "{}"),
        _ => Say::text("Done."),
    });
    let server = script.serve().await.unwrap();
    let chain = || {
        let host = provider("openai-chat", &server.url()).key(HOUSE);
        let model = host.model(spec("m", Capability::ForcedTools));
        Chain::new("chain", Tier::new("main", model))
    };
    let parents = chain();
    for (childs, expected) in [(parents.clone(), GOOD), (chain(), HOUSE)] {
        let child = Agent::builder("child", childs).build().unwrap();
        let hand_over = move |_: Context, ()| child.turn((), "Help.");
        let parent = Agent::builder("parent", parents.clone())
            .dynamic_tools([Tool::agent("child", "", Effect::Read, hand_over).erase()])
            .build()
            .unwrap();
        parent
            .turn((), "Delegate.")
            .key("main", GOOD)
            .await
            .unwrap();
        let requests = script.requests();
        let from_child = requests.iter().rfind(|seen| seen.user[0] == "Help.");
        assert!(sent_with(from_child.unwrap(), expected));
    }
}
