//! The application's own code around requests and calls.

use std::future::pending;
use std::sync::{Arc, Mutex};

use serde_json::json;
use tierline::agent::Orphan;
use tierline::hook::{AfterCall, AfterReply, BeforeCall, BeforeRequest, Hook, TurnContext};
use tierline::record::CallOutcome::{Failed, Ran, Refused};
use tierline::record::{Cause, Change};
use tierline::testing::{Say, Script};
use tierline::{Agent, Decision, ErrorKind, Event, Record, ToolError, cancel};

use crate::desk::{
    Desk, Office, ask, assert_says, builder, calls, email, lookup, note, outcomes, record, refund,
    script,
};

type Verdict = Result<(), ToolError>;

/// Makes a hook of one function.
macro_rules! hook {
    ($name:ident, $method:ident, $subject:ty) => {
        struct $name(fn(&mut $subject) -> Verdict);

        impl Hook<Desk> for $name {
            async fn $method(&self, _: &TurnContext<Desk>, subject: &mut $subject) -> Verdict {
                tokio::task::yield_now().await;
                self.0(subject)
            }
        }
    };
}
hook!(OnRequest, before_request, BeforeRequest);
hook!(OnReply, after_reply, AfterReply);
hook!(OnCall, before_call, BeforeCall);
hook!(OnResult, after_call, AfterCall);

fn agent(model: &Script, hook: impl Hook<Desk>) -> Agent<Desk> {
    let tools = [lookup(), note(), refund(), ask()];
    builder(model, tools).hook("guard", hook).build().unwrap()
}

fn told(model: &Script) -> Vec<String> {
    model.requests().pop().unwrap().results
}

fn interventions(record: &Record) -> Vec<String> {
    assert_eq!(
        record.redacted(|_| "gone".to_owned()).entries().len(),
        record.entries().len()
    );
    record.interventions().map(ToString::to_string).collect()
}

#[derive(Clone, Default)]
struct Watcher(Arc<Mutex<Vec<String>>>);

impl Watcher {
    fn saw(&self, turn: &TurnContext<Desk>, what: &str) -> Verdict {
        let seen = format!("{} {what} {}", turn.actor().unwrap(), turn.ran().len());
        self.0.lock().unwrap().push(seen);
        Ok(())
    }
}

impl Hook<Desk> for Watcher {
    async fn before_request(
        &self,
        turn: &TurnContext<Desk>,
        request: &mut BeforeRequest,
    ) -> Verdict {
        self.saw(turn, if request.is_first() { "first" } else { "later" })
    }

    async fn after_reply(&self, turn: &TurnContext<Desk>, reply: &mut AfterReply) -> Verdict {
        self.saw(turn, reply.tier())
    }

    async fn before_call(&self, turn: &TurnContext<Desk>, call: &mut BeforeCall) -> Verdict {
        self.saw(turn, call.action().tool())
    }

    async fn after_call(&self, turn: &TurnContext<Desk>, call: &mut AfterCall) -> Verdict {
        self.saw(turn, call.text())
    }
}

#[tokio::test]
async fn a_hook_that_only_watches_sees_each_point_and_leaves_no_event() {
    let watcher = Watcher::default();
    let agent = agent(&script([calls(["note A"])]), watcher.clone());
    let done = record(agent.turn(Desk::default(), "Help.").actor("ann").await);
    let expected = [
        "first 0",
        "primary 0",
        "note 0",
        "did note A 1",
        "later 1",
        "primary 1",
    ];
    assert_eq!(
        *watcher.0.lock().unwrap(),
        expected.map(|what| format!("ann {what}"))
    );
    assert_eq!((done.interventions().count(), done.format()), (0, 2));
}

#[tokio::test]
async fn an_amended_request_is_what_is_sent_in_this_turn_and_the_next() {
    let model = script([calls(["lookup A"])]);
    let agent = agent(
        &model,
        OnRequest(|request| {
            if request.is_first() {
                request.add_note("The shop closes at five.");
                request.add_note("The shop closes at five.");
            }
            let input = request.input()[0].as_text().unwrap().replace("4111", "…");
            request.set_input(input);
            Ok(())
        }),
    );
    let done = record(agent.turn(Desk::default(), "My card is 4111.").await);
    assert_eq!(interventions(&done).len(), 2);
    assert_says(json!(done.start()), "4111");
    assert!(!json!(done.history()).to_string().contains("4111"));
    for seen in model.requests() {
        assert_eq!(seen.user, ["My card is ….", "The shop closes at five."]);
    }
}

#[tokio::test]
async fn a_refused_request_is_not_sent_now_or_on_resuming_or_by_a_later_turn() {
    let model = script([]);
    let agent = agent(
        &model,
        OnRequest(|request| {
            let is_foul = json!(request.messages()).to_string().contains("foul");
            if is_foul {
                Err("that is foul".into())
            } else {
                Ok(())
            }
        }),
    );
    let error = agent
        .turn(Desk::default(), "Something foul.")
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Refused);
    let refused = error.record().unwrap();
    assert_eq!(
        interventions(refused),
        ["`guard`, before-request: refused (that is foul)"]
    );
    agent
        .resume(Desk::default(), refused.clone())
        .await
        .unwrap_err();
    assert_eq!(model.requests().len(), 0);
    agent
        .turn(Desk::default(), "Sorry.")
        .history(refused.history())
        .await
        .unwrap();
}

#[tokio::test]
async fn a_stream_takes_back_what_a_hook_changes_and_a_buffered_one_never_shows_it() {
    let censor = |reply: &mut AfterReply| match &*reply.reply().text() {
        "Secret." => Err("no".into()),
        text => {
            reply.set_text(text.replace("Damn", "Dear"));
            Ok(())
        }
    };
    for (said, live, buffered) in [
        ("Fine.", "Fine.", "Fine."),
        ("Damn.", "Damn.|Dear.", "Dear."),
        ("Secret.", "Secret.|", ""),
    ] {
        let agent = agent(&script([Say::text(said), Say::text(said)]), OnReply(censor));
        let turn = || agent.turn(Desk::default(), "Help.");
        for (turn, expected) in [(turn(), live), (turn().buffered(), buffered)] {
            let mut events = turn.stream();
            let mut shown = String::new();
            while let Some(event) = events.next().await {
                match event {
                    Event::Text { text, .. } => shown += &text,
                    Event::Discard => shown += "|",
                    _ => {}
                }
            }
            let output = events
                .finish()
                .await
                .map(|done| done.completed().unwrap().output);
            assert_eq!(
                (&*shown, &*output.unwrap_or_default()),
                (expected, buffered)
            );
        }
    }
}

#[tokio::test]
async fn no_call_of_a_refused_reply_runs() {
    let desk = Desk::default();
    let agent = agent(&script([calls(["note A"])]), OnReply(|_| Err("no".into())));
    let error = agent.turn(desk.clone(), "Help.").await.unwrap_err();
    assert_eq!((error.kind(), desk.ran()), (ErrorKind::Refused, vec![]));
    assert_eq!(error.record().unwrap().attempts().count(), 1);
}

fn upper_case(call: &mut BeforeCall) -> Verdict {
    let order = call.arguments()["order"].as_str().unwrap().to_uppercase();
    call.set_arguments(if order == "BAD" {
        json!({})
    } else {
        json!({"order": order})
    });
    Ok(())
}

#[tokio::test]
async fn amended_arguments_pass_the_gates_and_are_what_a_person_approves() {
    let model = script([
        calls(["lookup a", "note bad", "refund a"]),
        calls(["refund A"]),
    ]);
    let (agent, desk) = (agent(&model, OnCall(upper_case)), Desk::default());
    let paused = record(agent.turn(desk.clone(), "Help.").await);
    let held = paused.pending().remove(0);
    assert_eq!(held.arguments(), Some(json!({"order": "A"})));

    let done = record(
        agent
            .decide(desk.clone(), paused, held.call(), Decision::approve("ann"))
            .await,
    );
    assert_eq!(desk.ran(), ["lookup A", "refund A"]);
    let causes: Vec<_> = done.actions().iter().map(|action| action.cause()).collect();
    assert_eq!(
        causes,
        [None, Some(Cause::Invalid), None, Some(Cause::Repeated)]
    );
    assert_says(&told(&model)[0], r#"replaced by {"order":"A"}"#);
    assert_eq!(interventions(&done).len(), 3);
}

#[tokio::test]
async fn a_hook_cannot_change_what_a_person_approved() {
    let (agent, desk) = (
        agent(&script([calls(["refund A"])]), OnCall(upper_case)),
        Desk::default(),
    );
    let paused = record(agent.turn(desk.clone(), "Help.").await);
    let call = paused.pending()[0].call().to_owned();
    let edit = Decision::approve_with("ann", json!({"order": "b"}));
    let done = record(agent.decide(desk.clone(), paused, call, edit).await);
    assert_eq!(
        (done.actions()[0].cause(), desk.ran()),
        (Some(Cause::Hook), vec![])
    );
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_fails_panics_or_hangs_refuses() {
    struct Hanging;
    impl Hook<Desk> for Hanging {
        async fn before_call(&self, _: &TurnContext<Desk>, _: &mut BeforeCall) -> Verdict {
            pending().await
        }
    }
    let model = || script([calls(["note A"])]);
    let agents = [
        agent(&model(), OnCall(|_| Ok("x".parse::<u8>().map(drop)?))),
        agent(&model(), OnCall(|_| unreachable!("a bug in the hook"))),
        agent(&model(), Hanging),
    ];
    for agent in agents {
        let desk = Desk::default();
        let done = record(agent.turn(desk.clone(), "Help.").await);
        assert_eq!((outcomes(&done), desk.ran()), (vec![Refused], vec![]));
        assert_says(&interventions(&done)[0], "before-call: refused");
    }
}

#[tokio::test]
async fn a_result_can_be_replaced_or_withheld_and_a_write_still_ran() {
    let model = script([calls(["lookup A", "lookup B", "note B", "ask A"])]);
    let agent = agent(
        &model,
        OnResult(|call| {
            if call.text().contains('B') {
                return Err("it is private".into());
            }
            call.set_result(call.text().to_uppercase());
            Ok(())
        }),
    );
    let paused = record(agent.turn(Desk::default(), "Help.").await);
    let call = paused.pending()[0].call().to_owned();
    let done = record(
        agent
            .supply(Desk::default(), paused, call, Ok("yes".into()))
            .await,
    );
    assert_eq!(outcomes(&done), [Ran, Failed, Ran, Ran]);
    let withheld = "its result was withheld. The reason: it is private";
    let expected = [
        "DID LOOKUP A",
        &format!("Failed: {withheld}"),
        &format!("The call ran, but {withheld}."),
        "YES",
    ];
    assert_eq!(told(&model), expected);
    let kept = done.interventions().filter_map(|made| match &made.change {
        Change::Refused { withheld, .. } => withheld.as_deref(),
        _ => None,
    });
    assert_eq!(kept.collect::<Vec<_>>(), ["did lookup B", "did note B"]);
}

#[tokio::test]
async fn each_hook_sees_what_the_one_before_amended() {
    let model = script([]);
    let append = |reply: &mut AfterReply| {
        reply.set_text(reply.reply().text() + "!");
        Ok(())
    };
    let builder = builder(&model, [])
        .hook("one", OnReply(append))
        .hook("two", OnReply(append));
    let done = builder
        .build()
        .unwrap()
        .turn(Desk::default(), "Help.")
        .await;
    assert_eq!(done.unwrap().completed().unwrap().output, "Done.!!");
}

/// The same office, whose agent masks a card's number.
fn with_mask(office: &Office) -> Office {
    let mask = OnRequest(|request| {
        request.set_input(request.input()[0].as_text().unwrap().replace("4111", "…"));
        Ok(())
    });
    let agent = builder(&office.model, [refund(), email()]).hook("mask", mask);
    Office {
        agent: agent.store(office.store.clone()).build().unwrap(),
        model: office.model.clone(),
        store: office.store.clone(),
        desk: office.desk.clone(),
    }
}

#[tokio::test]
async fn a_worker_without_a_turns_hook_leaves_it_for_one_that_has_it() {
    let bare = Office::new([refund(), email()], []);
    let masking = with_mask(&bare);
    let turn = masking.ask("ticket", "My card is 4111.");
    turn.enqueue().await.unwrap();
    assert_eq!(bare.stored().await.format(), 2);
    assert_says(bare.resume().await.unwrap_err(), "the hook `mask`");

    for (office, requests) in [(&bare, 0), (&masking, 1)] {
        let resume = async |orphan: Orphan<Desk>| Ok(orphan.resume(Desk::default()));
        office.agent.worker(resume).run_until_idle().await.unwrap();
        assert_eq!(bare.model.requests().len(), requests);
    }
    assert_eq!(bare.model.requests()[0].user, ["My card is …."]);
}

#[tokio::test]
async fn no_held_call_runs_without_the_hooks_that_its_turn_began_with() {
    for call in ["refund A", "email A"] {
        let bare = Office::new([refund(), email()], [calls([call])]);
        let masking = with_mask(&bare);
        let held = masking.run().await.pending().remove(0);
        assert_says(bare.approve(&held).await.unwrap_err(), "the hook `mask`");
        assert!(bare.desk.ran().is_empty());

        masking.approve(&held).await.unwrap();
        assert_eq!(bare.desk.ran(), [call]);
    }
}

#[tokio::test]
async fn a_draft_whose_approval_was_enqueued_needs_its_hooks_and_a_denial_does_not() {
    let bare = Office::new([refund(), email()], [calls(["email A", "email B"])]);
    let masking = with_mask(&bare);
    let drafts = masking.run().await.pending();
    let denial = Decision::deny("ann", "Not that one.");
    bare.decide(drafts[0].call(), denial).await.unwrap();

    masking.approve(&drafts[1]).enqueue().await.unwrap();
    assert_says(bare.resume().await.unwrap_err(), "the hook `mask`");
    masking.resume().await.unwrap();
    assert_eq!(bare.desk.ran(), ["email B"]);
}

#[tokio::test]
async fn a_turn_can_gain_a_hook() {
    let bare = Office::new([refund(), email()], []);
    let turn = bare.ask("ticket", "My card is 4111.");
    turn.enqueue().await.unwrap();
    with_mask(&bare).resume().await.unwrap();
    assert_eq!(bare.model.requests()[0].user, ["My card is …."]);
}

#[tokio::test]
async fn an_input_that_no_hook_saw_is_not_sent_by_the_next_turn() {
    let office = with_mask(&Office::new([], []));
    let turn = office.ask("ticket", "My card is 4111.");
    turn.enqueue().await.unwrap();
    cancel(&office.store, "ticket").await.unwrap();

    office.ask("next", "Hello?").after("ticket").await.unwrap();
    let sent = office.model.requests().remove(0).user.join(" ");
    assert!(!sent.contains("4111"), "{sent}");
    assert_says(sent, "that message is left out");
}
