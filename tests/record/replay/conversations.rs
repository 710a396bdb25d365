//! What a tier is sent of a stored turn, and what of the application stays out of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};
use tierline::hook::{AfterCall, BeforeCall, BeforeRequest, Hook, TurnContext};
use tierline::measure::Replay;
use tierline::providers::{Capability, Content, ModelSpec, Reason};
use tierline::store::{self, Condition, Search};
use tierline::testing::{Say, Script};
use tierline::{Agent, Budget, Chain, Effect, Tool, ToolError, cancel};

use super::trial::{AGREES, NEITHER, Trial, replay_on};
use crate::desk::{
    Desk, DeskTool, Office, assert_says, builder, builder_for_files, calls, lookup, note, record,
    script,
};

/// All that a script was sent, but for the calls' ids, which are new in each turn.
fn sent(model: &Script) -> Vec<Value> {
    let requests = model.requests().into_iter();
    requests
        .map(|seen| json!([seen.system, seen.tools, seen.user, seen.results]))
        .collect()
}

#[tokio::test]
async fn a_turn_has_the_prompt_tools_and_history_that_it_had_then() {
    let store = store::memory();
    let model = script([Say::text("On Monday."), calls(["note A", "lookup A"])]);
    let agent = builder(&model, [note().grant("notes")]).prompt("Be brief.");
    let agent = agent.store(store.clone()).build().unwrap();
    let turn = |input| agent.turn(Desk::default(), input);
    record(turn("When?").id("first").await);
    let second = turn("Note it.").id("second").after("first");
    let second = second.instructions("In French.").grants(["notes"]);
    let second = second.tool(lookup()).pin("primary");
    record(second.budget(&Budget::new().max_tokens(1000)).await);

    let candidate = script([calls(["note A", "lookup A"])]);
    let today = Agent::<()>::builder("support", Chain::new("new", candidate.forced("candidate")));
    let today = today.prompt("Be wordy.").build().unwrap();
    let replay = Replay::new(&today, store, Search::newest(1));
    assert_eq!(Trial::of(replay).await.verdicts(), [AGREES]);
    assert_eq!(sent(&candidate), sent(&model)[1..]);
    assert_eq!(candidate.requests()[0].user, ["When?", "Note it."]);
}

#[tokio::test]
async fn images_reach_a_tier_that_takes_them_and_fail_one_that_does_not() {
    let photo = || Content::image("image/png", b"photo");
    let scan = Tool::new("scan", "Scans.", Effect::Read, async |_, _| {
        Ok(Content::image("image/png", b"scan"))
    });
    let store = store::memory();
    let agent = builder_for_files(&script([calls(["scan A"])]), [scan]);
    let agent = agent.store(store.clone()).build().unwrap();
    record(agent.turn(Desk::default(), [photo()]).await);

    let sighted = script([calls(["scan A"])]);
    let agent = builder_for_files(&sighted, []).build().unwrap();
    assert_eq!(Trial::with(&agent, &store).await.verdicts(), [AGREES]);
    let body = sighted.requests()[1].body.to_string();
    for file in [photo(), Content::image("image/png", b"scan")] {
        assert_says(&body, file.as_file().unwrap().base64());
    }

    let blind = script([]);
    let trial = Trial::on(&blind, &store).await;
    assert_eq!(
        (trial.verdicts(), blind.requests().len()),
        (vec![NEITHER], 0)
    );
    assert_eq!(
        trial.report.tiers[0].failures[0].reason,
        Reason::NoImageSupport
    );
}

#[tokio::test]
async fn each_tier_makes_its_own_room_and_earlier_compactions_stand() {
    let page: DeskTool = Tool::new("page", "Reads.", Effect::Read, async |_, _| {
        Ok("x".repeat(40_000))
    });
    let with_window = |model: &Script, window| {
        let spec = ModelSpec::new("model", window, 200).with_capability(Capability::ForcedTools);
        Agent::builder("support", Chain::new("chain", model.dynamic(spec)))
    };
    let store = store::memory();
    let model = script([calls(["page A"])]);
    let agent = with_window(&model, 4000).dynamic_tools([page.erase()]);
    let agent = agent.store(store.clone()).build().unwrap();
    let first = record(agent.turn(Desk::default(), "Read.").id("first").await);
    record(
        agent
            .turn(Desk::default(), "Thanks.")
            .id("second")
            .after("first")
            .await,
    );
    assert_eq!(first.compactions().count(), 1);

    let only = |id: &str| Search::newest(1).only(Condition::Words(id.to_owned()));
    let longest_result = |model: &Script| model.requests().pop().unwrap().results[0].len();
    for (window, is_whole) in [(1_000_000, true), (4000, false)] {
        let candidate = script([calls(["page A"])]);
        let agent = with_window(&candidate, window).build().unwrap();
        let replay = Replay::new(&agent, store.clone(), only("first"));
        assert_eq!(Trial::of(replay).await.verdicts(), [AGREES]);
        assert_eq!(longest_result(&candidate) == 40_000, is_whole);
    }
    let candidate = script([]);
    Trial::of(replay_on(&candidate, &store, only("second"))).await;
    assert_eq!(sent(&candidate), sent(&model)[2..]);
}

/// Masks a card number, adds notes, and counts each time that it runs.
struct Guardrail(Arc<AtomicU32>);

impl Hook<Desk> for Guardrail {
    async fn before_request(
        &self,
        _: &TurnContext<Desk>,
        request: &mut BeforeRequest,
    ) -> Result<(), ToolError> {
        self.0.fetch_add(1, Ordering::SeqCst);
        let input = request.input()[0].as_text().unwrap().to_owned();
        if input.contains("secret") {
            return Err("it must not leave the building".into());
        }
        request.set_input(input.replace("4111", "****"));
        request.add_note(if request.is_first() {
            "Gold tier."
        } else {
            "Hurry."
        });
        Ok(())
    }

    async fn before_call(
        &self,
        _: &TurnContext<Desk>,
        call: &mut BeforeCall,
    ) -> Result<(), ToolError> {
        self.0.fetch_add(1, Ordering::SeqCst);
        if call.action().tool() == "note" {
            return Err("notes are closed".into());
        }
        call.set_arguments(json!({"order": "A-1"}));
        Ok(())
    }

    async fn after_call(
        &self,
        _: &TurnContext<Desk>,
        call: &mut AfterCall,
    ) -> Result<(), ToolError> {
        self.0.fetch_add(1, Ordering::SeqCst);
        call.set_result("masked");
        Ok(())
    }
}

#[tokio::test]
async fn no_hook_runs_and_a_tier_sees_only_what_the_hooks_let_through() {
    let (store, runs) = (store::memory(), Arc::new(AtomicU32::new(0)));
    let step = calls(["lookup A", "note A"]);
    let model = script([step.clone(), Say::text("Done."), step]);
    let agent = builder(&model, [lookup(), note()]).hook("guardrail", Guardrail(runs.clone()));
    let agent = agent.store(store.clone()).build().unwrap();
    record(agent.turn(Desk::default(), "My card is 4111.").await);
    let stopped = agent
        .turn(Desk::default(), "The secret is 42.")
        .id("stopped");
    stopped.await.unwrap_err();
    let runs_before = runs.load(Ordering::SeqCst);

    let trial = Trial::with(&agent, &store).await;
    assert_eq!(runs.load(Ordering::SeqCst), runs_before);
    assert_eq!(trial.verdicts(), [AGREES]);
    assert_eq!(sent(&model)[2..], sent(&model)[..2]);
    assert_eq!(
        model.requests()[3].user,
        ["My card is ****.", "Gold tier.", "Hurry."]
    );
    assert_says(
        &trial.traffic().left_out[0].message,
        "`stopped` has a request that the hook",
    );
}

#[tokio::test]
async fn an_input_that_no_hook_has_seen_is_not_sent() {
    let (store, model) = (store::memory(), script([]));
    let agent = builder(&model, []).hook("guardrail", Guardrail(Arc::default()));
    let agent = agent.store(store.clone()).build().unwrap();
    let turn = agent.turn(Desk::default(), "My card is 4111.").id("early");
    turn.enqueue().await.unwrap();
    cancel(&store, "early").await.unwrap();

    let replay = Replay::new(&agent, store, Search::newest(9));
    let error = replay.run().await.unwrap_err().to_string();
    assert_says(error, "`early` ended before it reached any tier");
    assert!(model.requests().is_empty());
}

#[tokio::test]
async fn a_turn_that_every_tier_skipped_is_replayed() {
    let office = Office::new([], []);
    let photo = Content::image("image/png", b"photo");
    let turn = office.agent.turn(Desk::default(), [photo]);
    turn.await.unwrap_err();

    let sighted = script([]);
    let agent = builder_for_files(&sighted, []).build().unwrap();
    let trial = Trial::with(&agent, &office.store).await;
    assert_eq!((trial.traffic().failed, trial.agreement(0).failed), (1, 0));
    assert_eq!(sighted.requests().len(), 1);
}

#[tokio::test]
async fn no_tool_or_check_runs_and_the_store_is_as_it_was() {
    let checks = Arc::new(AtomicU32::new(0));
    let counted = checks.clone();
    let checked = note().check(move |_, _| {
        counted.fetch_add(1, Ordering::SeqCst);
        async { Ok(()) }
    });
    let replies = [
        calls(["lookup A", "note A"]),
        Say::text("Done."),
        calls(["lookup A", "note A", "lookup B", "note B"]),
    ];
    let office = Office::new([lookup(), checked], replies);
    let recorded = office.run().await;

    let trial = Trial::with(&office.agent, &office.store).await;
    assert_eq!(trial.comparisons[0].replayed().actions().len(), 4);
    assert_eq!(office.desk.ran(), ["lookup A", "note A"]);
    assert_eq!(checks.load(Ordering::SeqCst), 1);
    let stored = office.store.search(&Search::newest(10)).await.unwrap();
    assert_eq!((stored.turns.len(), office.stored().await), (1, recorded));
}
