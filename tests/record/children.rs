//! Agents as tools.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde_json::json;
use tierline::agent::AgentBuilder;
use tierline::providers::{Capability, Dynamic, ModelSpec, Price, Reason};
use tierline::record::CallOutcome::{Denied, Failed, Held, Ran, Refused, Unknown};
use tierline::record::{Cause, Index, Status};
use tierline::store::{self, Store, Subject};
use tierline::testing::{Say, Script};
use tierline::tool::Approval;
use tierline::{
    Agent, Budget, Chain, Context, Decision, Effect, ErrorKind, Event, Record, Tool, cancel, forget,
};
use tokio::time::{sleep, timeout};

use crate::desk::{
    Desk, DeskTool, HOUR, Office, Order, ask, assert_says, calls, lookup, note, outcomes, record,
    refund, script, slow,
};
use crate::place::Place;

on_stores!([memory, sqlite, postgres]:
    a_childs_pause_is_its_parents_and_one_decision_carries_both_on,
    cancelling_or_forgetting_a_parent_takes_its_child_too,
);

const SECOND: Duration = Duration::from_secs(1);

/// Each token costs a dollar, so that each reply costs 15.
pub(crate) fn priced(
    id: &str,
    model: &Script,
    tools: impl IntoIterator<Item = DeskTool>,
) -> AgentBuilder<Dynamic, Desk> {
    let spec = ModelSpec::new("model", 1_000_000, 1000)
        .with_capability(Capability::ForcedTools)
        .with_price(Price::new(1e6, 1e6));
    let chain = Chain::new("chain", model.dynamic(spec)).retries(0);
    Agent::builder(id, chain).dynamic_tools(tools.into_iter().map(Tool::erase))
}

pub(crate) fn as_tool(name: &str, effect: Effect, child: AgentBuilder<Dynamic, Desk>) -> DeskTool {
    let child = child.build().unwrap();
    Tool::agent(
        name,
        "",
        effect,
        move |desk: Context<Desk>, Order { order }| child.turn(Desk::clone(&desk), order),
    )
}

/// An office whose model calls `billing` once, which is this child.
pub(crate) fn office_on(store: Arc<dyn Store>, child: AgentBuilder<Dynamic, Desk>) -> Office {
    let model = script([calls(["billing A"])]);
    let parent = priced(
        "support",
        &model,
        [as_tool("billing", Effect::Write, child)],
    );
    Office {
        agent: parent.store(store.clone()).build().unwrap(),
        model,
        store,
        desk: Desk::default(),
    }
}

pub(crate) fn child(
    tools: impl IntoIterator<Item = DeskTool>,
    replies: impl IntoIterator<Item = Say>,
) -> AgentBuilder<Dynamic, Desk> {
    priced("billing", &script(replies), tools)
}

fn office(
    tools: impl IntoIterator<Item = DeskTool>,
    replies: impl IntoIterator<Item = Say>,
) -> Office {
    office_on(store::memory(), child(tools, replies))
}

async fn stored_child(office: &Office) -> Record {
    let action = office.stored().await.actions().remove(0);
    office
        .store
        .load(action.child().unwrap())
        .await
        .unwrap()
        .unwrap()
}

async fn a_childs_pause_is_its_parents_and_one_decision_carries_both_on(place: &Place) {
    let replies = [calls(["note A", "refund A"]), Say::text("Refunded.")];
    let office = office_on(
        place.open().await.unwrap(),
        child([note(), refund()], replies),
    );
    let paused = office.run().await;
    let held = paused.pending().remove(0);
    assert_eq!((outcomes(&paused), paused.cost()), (vec![Held], Some(30.0)));
    assert_eq!(
        (held.tool(), held.arguments()),
        ("refund", Some(json!({"order": "A"})))
    );
    assert_eq!(Index::of(&paused).pending, 1);
    let redacted = paused.redacted(|_| "gone".to_owned());
    assert_eq!(redacted.pending()[0].arguments(), None);

    let invalid = office
        .decide(held.call(), Decision::approve_with("ann", "{}"))
        .await;
    assert_eq!(invalid.unwrap_err().kind(), ErrorKind::Config);
    assert_eq!(office.stored().await.status(), Status::Paused);

    let edit = Decision::approve_with("ann", json!({"order": "B"}));
    let done = record(office.decide(held.call(), edit).await);
    assert_eq!(office.desk.ran(), ["note A", "refund B"]);
    assert_eq!(office.desk.runs()[1].actor.as_deref(), Some("customer"));
    assert_eq!(
        (office.told(), done.cost()),
        (vec!["Refunded.".to_owned()], Some(60.0))
    );
    assert_eq!(
        office.approve(&held).await.unwrap_err().kind(),
        ErrorKind::Conflict
    );

    let child = stored_child(&office).await;
    let caller = child.start().unwrap().caller.clone().unwrap();
    assert_eq!(
        (&*caller.turn, &*caller.call),
        ("ticket", done.actions()[0].call())
    );
    assert_eq!(
        (child.conversation(), child.cost()),
        (Some("ticket"), Some(30.0))
    );
}

async fn cancelling_or_forgetting_a_parent_takes_its_child_too(place: &Place) {
    let replies = [calls(["note A", "refund A"])];
    let office = office_on(
        place.open().await.unwrap(),
        child([note(), refund()], replies),
    );
    office.run().await;
    let cancelled = cancel(&office.store, "ticket").await.unwrap();
    assert_eq!(
        (outcomes(&cancelled), cancelled.pending()),
        (vec![Failed], vec![])
    );
    assert_says(cancelled.actions()[0].result().unwrap(), r#""tool":"note""#);
    assert_eq!(outcomes(&stored_child(&office).await), [Ran, Denied]);

    let erased = forget(&office.store, &Subject::Conversation("ticket".into())).await;
    assert_eq!(erased.unwrap().turns, 2);
}

#[tokio::test]
async fn a_child_goes_on_only_through_its_parent() {
    let office = office([refund()], [calls(["refund A"])]);
    let held = office.run().await.pending().remove(0);
    let alone = child([refund()], [])
        .store(office.store.clone())
        .build()
        .unwrap();
    let turn = stored_child(&office).await;
    let approval = alone.decide(
        office.desk.clone(),
        turn.turn(),
        held.call(),
        Decision::approve("ann"),
    );
    assert_says(approval.await.unwrap_err(), "is a child of turn `ticket`");
    assert_eq!(
        (office.desk.ran(), Index::of(&turn).work_at),
        (vec![], None)
    );
}

#[tokio::test]
async fn a_parents_call_never_stands_for_its_childs() {
    let office = office([refund()], [calls(["refund A"])]);
    let paused = office.run().await;
    let error = office.approve(&paused.actions()[0]).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    assert_says(error, paused.pending()[0].call());
    assert_eq!(office.stored().await, paused);
    assert!(office.desk.ran().is_empty());
}

#[tokio::test]
async fn approving_a_hand_over_twice_approves_nothing_of_the_childs() {
    let billing = child([refund()], [calls(["refund A"])]);
    let billing = as_tool("billing", Effect::Consequential, billing);
    let office = Office::new([billing], [calls(["billing A"])]);
    let hand_over = office.run().await.pending().remove(0);
    let paused = record(office.approve(&hand_over).await);
    assert_eq!(paused.pending()[0].tool(), "refund");

    let error = office.approve(&hand_over).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Conflict);
    assert!(office.desk.ran().is_empty());
}

#[tokio::test]
async fn without_a_store_the_parents_record_carries_children_of_children() {
    let grandchild = as_tool("clerk", Effect::Read, child([ask()], [calls(["ask A"])]));
    let billing = as_tool(
        "billing",
        Effect::Read,
        child([grandchild], [calls(["clerk A"])]),
    );
    let agent = priced("support", &script([calls(["billing A"])]), [billing])
        .build()
        .unwrap();
    let paused = record(agent.turn(Desk::default(), "Help.").await);
    let paused: Record = serde_json::from_str(&json!(paused).to_string()).unwrap();
    assert!(paused.pending()[0].is_supplied());

    let call = paused.pending()[0].call().to_owned();
    let done = record(
        agent
            .supply(Desk::default(), paused, call, Ok("yes".into()))
            .await,
    );
    assert_eq!(
        (done.status(), done.cost()),
        (Status::Completed, Some(90.0))
    );
}

#[tokio::test(start_paused = true)]
async fn children_that_only_read_run_side_by_side_and_are_answered_in_any_order() {
    let asking = Script::from_fn(|seen| match seen.results.first() {
        None => calls(["ask A"]).after(10 * SECOND),
        Some(answer) => Say::text(answer),
    });
    let billing = as_tool("billing", Effect::Read, priced("billing", &asking, [ask()]));
    let office = Office::new([billing], [calls(["billing A", "billing B"])]);
    let held = timeout(11 * SECOND, office.run()).await.unwrap().pending();
    for (at, status) in [(1, Status::Paused), (0, Status::Completed)] {
        let answer = Ok(at.to_string().into());
        let supplied = office
            .agent
            .supply(Desk::default(), "ticket", held[at].call(), answer);
        assert_eq!(record(supplied.await).status(), status);
    }
    assert_eq!(office.told(), ["0", "1"]);
}

#[tokio::test]
async fn a_child_has_no_more_than_its_parents_grants_and_budgets() {
    let tools = || [note().grant("notes"), lookup().grant("orders")];
    let office = office(
        tools(),
        [calls(["note A", "lookup A"]), calls(["lookup B"])],
    );
    let budget = Budget::new().max_cost(30.0);
    let error = office
        .turn()
        .grants(["orders"])
        .budget(&budget)
        .await
        .unwrap_err();
    assert_eq!(
        (error.kind(), budget.spent_cost()),
        (ErrorKind::Limit, 30.0)
    );
    assert_eq!(outcomes(&stored_child(&office).await), [Refused, Ran]);

    let done = record(office.resume().still_granted([""; 0]).await);
    assert_eq!(
        outcomes(&stored_child(&office).await),
        [Refused, Ran, Refused]
    );
    assert_eq!((outcomes(&done), done.cost()), (vec![Ran], Some(75.0)));
}

#[tokio::test(start_paused = true)]
async fn a_child_has_its_parents_deadline() {
    let stalling = child([], [Say::text("").then_stall()]).turn_timeout(HOUR);
    let billing = as_tool("billing", Effect::Write, stalling);
    let parent = priced("support", &script([calls(["billing A"])]), [billing]);
    let turn = parent
        .turn_timeout(SECOND)
        .build()
        .unwrap()
        .turn(Desk::default(), "Help.");
    let error = timeout(2 * SECOND, turn).await.unwrap().unwrap_err();
    assert_says(&error, "turn_timeout of the parent");
    assert_eq!(outcomes(error.record().unwrap()), [Unknown]);
}

#[tokio::test]
async fn an_outage_fails_both_turns_and_resuming_goes_on_with_the_same_child() {
    let office = office(
        [note()],
        [calls(["note A"]), Say::fail(Reason::Unavailable)],
    );
    assert_eq!(
        office.turn().await.unwrap_err().kind(),
        ErrorKind::Exhausted
    );
    assert_eq!(Index::of(&office.stored().await).work_at, None);
    assert_eq!(outcomes(&record(office.resume().await)), [Ran]);
    assert_eq!(office.desk.ran(), ["note A"]);
}

#[tokio::test]
async fn a_child_that_fails_for_good_tells_the_model_what_it_had_done() {
    let office = office_on(
        store::memory(),
        child([note()], [calls(["note A"])]).max_steps(1),
    );
    assert_eq!(outcomes(&office.run().await), [Failed]);
    assert_says(&office.told()[0], "max_steps");
    assert_says(
        &office.told()[0],
        r#""arguments":{"order":"A"},"outcome":"ran""#,
    );
}

#[tokio::test]
async fn a_consequential_hand_over_that_failed_is_repeated_only_if_it_wrote_nothing() {
    for (call, second) in [("note A", Refused), ("lookup A", Failed)] {
        let stuck = Script::from_fn(move |_| calls([call]));
        let billing = priced("billing", &stuck, [note(), lookup()]).max_steps(1);
        let billing = as_tool("billing", Effect::Consequential, billing).approval(Approval::Auto);
        let office = Office::new([billing], [calls(["billing A"]), calls(["billing A"])]);
        assert_eq!(outcomes(&office.run().await), [Failed, second]);
    }
}

#[tokio::test]
async fn a_child_is_cancelled_when_its_parent_has_lost_the_grant_to_hand_over() {
    let replies = [calls(["note A", "refund A"]), calls(["note B"])];
    let billing = child([note(), refund()], replies);
    let billing = as_tool("billing", Effect::Write, billing).grant("billing");
    let office = Office::new([billing], [calls(["billing A"])]);
    let paused = record(office.turn().grants(["billing"]).await);

    let approval = office.approve(&paused.pending()[0]);
    let done = record(approval.still_granted(["another"]).await);
    assert_eq!(office.desk.ran(), ["note A"]);
    assert_eq!(done.status(), Status::Completed);
    assert_eq!(done.actions()[0].cause(), Some(Cause::NotGranted));
    assert_eq!(outcomes(&stored_child(&office).await), [Ran, Denied]);
    assert_says(&office.told()[0], r#""outcome":"ran","tool":"note""#);
}

#[tokio::test(start_paused = true)]
async fn the_child_of_a_buffered_turn_takes_no_text_back() {
    let cut = Script::new([Say::text("It was").then_cut(), Say::text("Paid.")]);
    let chain = Chain::new("chain", cut.forced("model")).retries(1);
    let billing = Agent::builder("billing", chain).build().unwrap();
    let hand_over = move |_: Context<Desk>, Order { order }| billing.turn((), order);
    let billing = Tool::agent("billing", "", Effect::Read, hand_over);
    let office = Office::new([billing], [calls(["billing A"])]);

    let mut events = office.turn().buffered().stream();
    let mut shown = String::new();
    while let Some(event) = events.next().await {
        if let Event::Child { event, .. } = event
            && let Event::Text { text, .. } = *event
        {
            shown += &text;
        }
    }
    assert_eq!(shown, "Paid.");
}

#[tokio::test]
async fn a_childs_writes_are_told_when_its_parent_is_refused_or_gives_up() {
    for reason in [Reason::ContentFilter, Reason::Unavailable] {
        let billing = child([note()], [calls(["note A"]), Say::fail(reason)]);
        let model = script([calls(["billing A"]), Say::fail(reason)]);
        let tools = [as_tool("billing", Effect::Write, billing)];
        let agent = priced("support", &model, tools).build().unwrap();
        let failed = agent.turn(Desk::default(), "Hi").await.unwrap_err();
        assert_says(
            json!(failed.record().unwrap().history()),
            r#"\"arguments\":{\"order\":\"A\"},\"outcome\":\"ran\",\"tool\":\"note\""#,
        );
    }
}

#[tokio::test]
async fn a_child_that_was_deleted_is_not_started_again() {
    let office = office([note(), refund()], [calls(["note A", "refund A"])]);
    let held = office.run().await.pending().remove(0);
    office
        .store
        .erase(&[stored_child(&office).await.turn().into()])
        .await
        .unwrap();
    assert_eq!(outcomes(&record(office.approve(&held).await)), [Unknown]);
    assert_eq!(office.desk.ran(), ["note A"]);
}

#[tokio::test(start_paused = true)]
async fn a_childs_expired_call_gives_its_parent_work() {
    let office = office(
        [refund().approval_expires_after(HOUR)],
        [calls(["refund A"])],
    );
    let paused = office.run().await;
    let held = paused.pending().remove(0);
    assert_eq!(Index::of(&paused).work_at, held.expires_at());
    sleep(2 * HOUR).await;
    assert_says(office.approve(&held).await.unwrap_err(), "expired");
    assert_eq!(record(office.resume().await).status(), Status::Completed);
    assert_eq!(outcomes(&stored_child(&office).await), [Denied]);
}

#[tokio::test(start_paused = true)]
async fn a_childs_write_finishes_when_its_parent_is_cancelled_or_dropped() {
    let slowly = || {
        office(
            [slow("note", Effect::Write, 5 * SECOND)],
            [calls(["note A", "note B"])],
        )
    };
    let office = slowly();
    let error = office.turn().cancel_when(sleep(SECOND)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Cancelled);
    assert_eq!(outcomes(&stored_child(&office).await), [Ran, Refused]);

    let office = slowly();
    timeout(SECOND, office.turn()).await.unwrap_err();
    assert_eq!(
        office.resume().await.unwrap_err().kind(),
        ErrorKind::Conflict
    );
    office.agent.drain().await;
    assert_eq!(outcomes(&record(office.resume().await)), [Ran]);
    assert_eq!(office.desk.ran(), ["note A", "note B"]);
}

#[tokio::test]
async fn a_childs_events_reach_the_parents_stream_apart_from_its_own() {
    let office = office([], [Say::text("Paid.")]);
    let mut events = office.turn().stream();
    let (mut own, mut childs) = (String::new(), Vec::new());
    while let Some(event) = events.next().await {
        match event {
            Event::Text { text, .. } => own += &text,
            Event::Child { event, .. } => childs.push(json!(event)["type"].take()),
            _ => {}
        }
    }
    assert_eq!(own, "Done.");
    assert_eq!(
        childs,
        [
            "started",
            "requested",
            "text",
            "attempted",
            "replied",
            "completed"
        ]
    );
}

#[tokio::test]
async fn a_child_that_cannot_be_what_it_is_declared_is_an_error() {
    let tools = [
        (
            as_tool("billing", Effect::Read, child([note()], [])),
            "declared a read",
        ),
        (
            as_tool(
                "billing",
                Effect::Write,
                child([], []).store(store::memory()),
            ),
            "a store",
        ),
    ];
    for (tool, cause) in tools {
        let error = Office::new([tool], [calls(["billing A"])])
            .turn()
            .await
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert_says(error, cause);
    }
}

#[tokio::test]
async fn an_agent_that_calls_itself_stops_at_a_depth() {
    let model = Script::from_fn(|seen| match seen.results.first() {
        None => calls(["again A"]),
        Some(result) => Say::text(result),
    });
    let itself: Arc<OnceLock<Agent<Desk>>> = Arc::default();
    let inner = itself.clone();
    let again = move |_, _: Order| inner.get().unwrap().turn(Desk::default(), "Again.");
    let again = Tool::agent("again", "", Effect::Write, again);
    let agent = itself.get_or_init(|| priced("loop", &model, [again]).build().unwrap());
    let done = agent.turn(Desk::default(), "Go.").await.unwrap();
    assert_says(done.completed().unwrap().output, "8 deep");
    assert_eq!(model.requests().len(), 18);
}
