//! Named budgets, which replicas share through a store.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
use tierline::providers::{Capability, ModelSpec, Price};
use tierline::record::Status;
use tierline::store::{self, Store};
use tierline::testing::{Say, Script};
use tierline::{Agent, Budget, Chain, Decision, ErrorKind, Period};
use tokio::time::{Instant, sleep, timeout};

use crate::desk::{Desk, HOUR, assert_says, builder, calls, record, refund, script};
use crate::faulty::{Fault, Faulty};
use crate::place::Place;

on_stores!([memory, sqlite, postgres]:
    replicas_together_overdraw_by_at_most_one_request,
    a_request_waits_for_reservations_where_little_is_spent,
    spending_outlives_its_process_and_keeps_to_its_budget,
);
on_stores!([sqlite, postgres]:
    a_dropped_request_leaves_nothing_reserved,
    only_the_days_of_the_period_count,
    a_reservation_holds_until_it_expires,
    a_budget_that_cannot_be_read_refuses,
);

const DAY: Duration = Duration::from_hours(24);

/// Each reply costs 103 tokens and $0.001003, which is near its worst case.
fn chain(reply: Say) -> (Chain, Script) {
    let model = Script::new([reply.usage(3, 100)]);
    let spec = ModelSpec::new("model", 100_000, 100)
        .with_capability(Capability::TextOnly)
        .with_price(Price::new(1.0, 10.0));
    (Chain::new("chain", model.dynamic(spec)), model)
}

fn hello() -> Say {
    Say::text("Hello.")
}

fn acme(store: &Arc<dyn Store>) -> Budget {
    Budget::named("acme", Period::Forever, store).unwrap()
}

async fn spent_tokens(budget: &Budget) -> u64 {
    budget.refresh().await.unwrap();
    budget.spent_tokens()
}

/// Makes `each` calls at once from each of three replicas, and says how many were answered.
async fn race(place: &Place, chain: &Chain, each: usize, limit: fn(Budget) -> Budget) -> usize {
    let mut calls = Vec::new();
    for _ in 0..3 {
        let budget = limit(acme(&place.open().await.unwrap()));
        let call = |_| tokio::spawn(chain.call("Hi").budget(&budget).into_future());
        calls.extend((0..each).map(call));
    }
    let mut answered = 0;
    for ended in join_all(calls).await {
        match ended.unwrap() {
            Ok(_) => answered += 1,
            Err(error) => assert_says(error, "the budget `acme` is used up: max_"),
        }
    }
    answered
}

async fn replicas_together_overdraw_by_at_most_one_request(place: &Place) {
    let (chain, model) = chain(hello().after(Duration::from_millis(20)));
    assert_eq!(race(place, &chain, 20, |it| it.max_cost(0.01)).await, 10);
    assert_eq!(race(place, &chain, 20, |it| it.max_tokens(1500)).await, 5);
    assert_eq!(model.requests().len(), 15);
}

async fn a_request_waits_for_reservations_where_little_is_spent(place: &Place) {
    let model = Script::new([hello().usage(1, 1).after(Duration::from_millis(5))]);
    let spec = ModelSpec::new("model", 100_000, 4000).with_capability(Capability::TextOnly);
    let chain = Chain::new("chain", model.dynamic(spec));
    assert_eq!(race(place, &chain, 4, |it| it.max_tokens(100)).await, 12);
    assert_eq!(spent_tokens(&acme(&place.open().await.unwrap())).await, 24);
}

async fn spending_outlives_its_process_and_keeps_to_its_budget(place: &Place) {
    let (chain, _) = chain(hello());
    let store = place.open().await.unwrap();
    let odd_id = format!("'\0{}", "x".repeat(4000));
    let other = Budget::named(&*odd_id, Period::Day, &store).unwrap();
    // Two values for one account are charged once.
    let call = chain.call("Hi").budget(&acme(&store)).budget(&other);
    call.budget(&acme(&store)).await.unwrap();
    chain.call("Hi").budget(&other).await.unwrap();

    let later = acme(&place.open().await.unwrap());
    assert_eq!(spent_tokens(&later).await, 103);
    assert_eq!((later.spent_cost(), other.spent_tokens()), (0.001003, 206));
    let exactly_spent = chain.call("Hi").budget(&later.max_cost(0.001003));
    assert_eq!(exactly_spent.await.unwrap_err().kind(), ErrorKind::Limit);
}

async fn a_dropped_request_leaves_nothing_reserved(place: &Place) {
    let budget = acme(&place.open().await.unwrap()).max_tokens(1);
    let (silent, model) = chain(hello().after(HOUR));
    let asked = async {
        while model.requests().is_empty() {
            sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::select! {
        _ = silent.call("Hi").budget(&budget) => unreachable!("the model is silent"),
        () = asked => {}
    }
    chain(hello()).0.call("Hi").budget(&budget).await.unwrap();
    let left = "SELECT COUNT(*) FROM tierline_reservations";
    assert_eq!(place.number(left).await, 0);
}

async fn only_the_days_of_the_period_count(place: &Place) {
    let store = place.open().await.unwrap();
    chain(hello())
        .0
        .call("Hi")
        .budget(&acme(&store))
        .await
        .unwrap();
    // Day zero is in this month, and before every day of it.
    place
        .execute(
            "INSERT INTO tierline_spending SELECT budget, substr(day, 1, 8) || '00', 1000, 0 \
            FROM tierline_spending; \
            INSERT INTO tierline_spending VALUES ('acme', '2020-12-31', 20000, 0)",
        )
        .await;
    for (period, tokens) in [
        (Period::Day, 103),
        (Period::Month, 1103),
        (Period::Forever, 21103),
    ] {
        let budget = Budget::named("acme", period, &store).unwrap();
        assert_eq!(spent_tokens(&budget).await, tokens, "{period:?}");
    }
}

async fn a_reservation_holds_until_it_expires(place: &Place) {
    let budget = acme(&place.open().await.unwrap()).max_tokens(500);
    let (chain, model) = chain(hello());
    let dead = "INSERT INTO tierline_reservations VALUES ('dead', 'acme', 500, 0, 9000000000000)";
    place.execute(dead).await;
    let call = tokio::spawn(chain.call("Hi").budget(&budget).into_future());
    sleep(Duration::from_millis(100)).await;
    assert_eq!(model.requests().len(), 0);

    let a_moment_ago = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() - 60_000;
    let expire = format!("UPDATE tierline_reservations SET expires_at = {a_moment_ago}");
    place.execute(&expire).await;
    call.await.unwrap().unwrap();
}

async fn a_budget_that_cannot_be_read_refuses(place: &Place) {
    let budget = acme(&place.open().await.unwrap());
    let (chain, model) = chain(hello());
    place.execute("DROP TABLE tierline_spending").await;
    let error = chain.call("Hi").budget(&budget).await.unwrap_err();
    assert_eq!(
        (error.kind(), model.requests().len()),
        (ErrorKind::Store, 0)
    );
    assert_says(error, "while reading the budget `acme`");
}

#[tokio::test(start_paused = true)]
async fn a_new_period_starts_from_nothing() {
    let (chain, _) = chain(hello());
    for (period, length, words) in [
        (Period::Day, DAY, "for today"),
        (Period::Month, 31 * DAY, "for this month"),
    ] {
        let budget = Budget::named("acme", period, &store::memory()).unwrap();
        let budget = budget.max_tokens(1);
        chain.call("Hi").budget(&budget).await.unwrap();
        assert_says(chain.call("Hi").budget(&budget).await.unwrap_err(), words);
        sleep(length).await;
        chain.call("Hi").budget(&budget).await.unwrap();
        assert_eq!(budget.spent_tokens(), 103);
    }
}

#[tokio::test(start_paused = true)]
async fn a_reservation_is_renewed_while_its_request_lasts() {
    let store = store::memory();
    let (slow, model) = chain(hello().after(Duration::from_mins(4)));
    let [first, second] = [(); 2].map(|()| slow.call("Hi").budget(&acme(&store).max_tokens(100)));
    let began = Instant::now();
    let (first, second) = tokio::join!(first, second);
    assert!(first.is_ok() != second.is_ok());
    assert!(model.requests().len() == 1 && began.elapsed() >= Duration::from_mins(4));
}

#[tokio::test(start_paused = true)]
async fn a_dropped_turn_is_charged_by_the_time_that_its_agent_is_drained() {
    let store = store::memory();
    let model = Script::new([Say::text("the ".repeat(100)).then_stall()]);
    let agent = builder(&model, []).store(store.clone()).build().unwrap();
    let turn = agent.turn(Desk::default(), "Hi").budget(&acme(&store));
    timeout(Duration::from_secs(1), turn).await.unwrap_err();
    agent.drain().await;
    assert_eq!(spent_tokens(&acme(&store)).await, 101);
}

#[tokio::test]
async fn a_turn_never_goes_on_without_its_named_budget() {
    let store = store::memory();
    let model = script([calls(["refund A"]).usage(90, 10)]);
    let agent = |known: Option<Budget>| -> Agent<Desk> {
        let agent = builder(&model, [refund()]).known_budgets(known);
        agent.store(store.clone()).build().unwrap()
    };
    let desk = Desk::default();
    let turn = agent(None).turn(desk.clone(), "Help.").id("ticket");
    let held = record(turn.budget(&acme(&store)).await).pending().remove(0);
    let approve = |agent: Agent<Desk>| {
        agent.decide(
            desk.clone(),
            "ticket",
            held.call(),
            Decision::approve("owner"),
        )
    };

    let refused = approve(agent(None)).await.unwrap_err();
    assert_eq!((refused.kind(), desk.ran().len()), (ErrorKind::Config, 0));
    assert_says(refused, "draws on the budget `acme`");

    let tight = || Some(acme(&store).max_tokens(100));
    assert_says(
        approve(agent(tight())).await.unwrap_err(),
        "`acme` is used up",
    );
    // A budget that the caller gives takes the place of the known one.
    let raised = acme(&store).max_tokens(1000);
    let resumed = agent(tight())
        .resume(desk.clone(), "ticket")
        .budget(&raised);
    assert_eq!(record(resumed.await).status(), Status::Completed);
    assert_eq!(desk.ran(), ["refund A"]);
}

#[tokio::test]
async fn budgets_that_cannot_be_kept_are_refused() {
    let store = store::memory();
    assert_says(
        Budget::named(" ", Period::Day, &store).unwrap_err(),
        "empty",
    );
    let own: Arc<dyn Store> = Faulty::new(&store, Fault::None);
    assert_says(
        Budget::named("acme", Period::Day, &own).unwrap_err(),
        "cannot keep budgets",
    );

    let daily = Budget::named("acme", Period::Day, &store).unwrap();
    let call = chain(hello())
        .0
        .call("Hi")
        .budget(&acme(&store))
        .budget(&daily);
    assert_says(call.await.unwrap_err(), "two budgets have the id `acme`");

    let knowing = |budgets: Vec<Budget>| builder(&script([]), []).known_budgets(budgets).build();
    assert_says(knowing(vec![Budget::new()]).unwrap_err(), "without an id");
    assert_says(
        knowing(vec![acme(&store), daily]).unwrap_err(),
        "two budgets",
    );
    assert_says(
        knowing(vec![acme(&store).max_cost(1.0)]).unwrap_err(),
        "no price",
    );
}
