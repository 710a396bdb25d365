//! Each rule, shown by a case.

use super::world::{Act, Fake, World, answers, fails, is_cut, ms, tier};
use crate::chain::Settings;
use crate::chain::routing::Blocked;
use crate::providers::Reason::{
    self, Auth, CircuitOpen, ContentFilter, NoToolSupport, Quota, RateLimited, Timeout, Unavailable,
};

/// Retries wait 100 ms at first, and a failure after 500 ms is slow.
fn plain(retries: u32) -> Settings {
    Settings {
        retries,
        backoff: ms(100),
        max_retry_wait: ms(500),
        ..Settings::default()
    }
}

/// The same, with a hedge after 20 ms.
fn hedged(retries: u32) -> Settings {
    Settings {
        hedge_after: Some(ms(20)),
        ..plain(retries)
    }
}

fn silent() -> Act {
    fails(Timeout, 60_000)
}

fn blocked(reason: Reason, wait: u64, tier: Fake) -> Fake {
    let wait = ms(wait);
    tier.blocked.set(Some(Blocked { reason, wait }));
    tier
}

fn patient(max_wait: u64, tier: Fake) -> Fake {
    Fake {
        max_wait: Some(ms(max_wait)),
        ..tier
    }
}

/// The requests with their times, the fallbacks, and the end.
fn story(settings: &Settings, tiers: &[Fake]) -> String {
    tell(World::new(settings, tiers))
}

fn tell(mut world: World<'_>) -> String {
    let end = world.run();
    let mut story = String::new();
    for sent in &world.sent {
        story += &format!("{}@{} ", sent.tier, sent.at);
    }
    for past in &world.fallbacks {
        let how = if past.skipped { "skip" } else { "past" };
        story += &format!("[{how} {} {}] ", past.tier, past.reason);
    }
    story + &format!("{end:?}").replace('"', "")
}

#[test]
fn retries_back_off_and_then_the_next_tier_is_asked() {
    let tiers = [tier("a", [fails(Unavailable, 0)]), tier("b", [answers(0)])];
    assert_eq!(
        story(&plain(2), &tiers),
        "a@0 a@100 a@300 b@300 [past a unavailable] Answered(b)"
    );
}

#[test]
fn retries_stop_when_the_shared_allowance_is_spent() {
    let tiers = [tier("a", [fails(Unavailable, 0)])];
    tiers[0].retries_spent.set(plain(2).retry_budget - 1);
    assert_eq!(
        story(&plain(2), &tiers),
        "a@0 a@100 [past a unavailable] GaveUp([Unavailable])"
    );
}

#[test]
fn another_endpoint_is_tried_at_once_and_takes_no_retry() {
    let mut tiers = [tier("a", [fails(Auth, 5), answers(0)])];
    tiers[0].spare_endpoints = 1;
    assert_eq!(story(&plain(0), &tiers), "a@0 a@5 Answered(a)");
}

#[test]
fn a_hint_is_waited_out_if_it_is_short_or_the_tier_is_patient() {
    let limited = |hint| {
        let refusal = Act {
            hint: Some(hint),
            ..fails(RateLimited, 0)
        };
        tier("a", [refusal, answers(0)])
    };
    assert_eq!(story(&plain(1), &[limited(500)]), "a@0 a@500 Answered(a)");
    assert_eq!(
        story(&plain(1), &[limited(501)]),
        "a@0 [past a rate-limited] GaveUp([RateLimited])"
    );
    assert_eq!(
        story(&plain(0), &[patient(900, limited(900))]),
        "a@0 a@900 Answered(a)"
    );
}

#[test]
fn a_blocked_tier_is_skipped_unless_the_wait_is_allowed() {
    let a = |reason, wait| blocked(reason, wait, tier("a", [answers(0)]));
    assert_eq!(
        story(&plain(1), &[a(RateLimited, 400)]),
        "a@400 Answered(a)"
    );
    assert_eq!(
        story(&plain(0), &[a(RateLimited, 400)]),
        "[skip a rate-limited] GaveUp([RateLimited])"
    );
    assert_eq!(
        story(&plain(1), &[a(CircuitOpen, 400)]),
        "[skip a circuit-open] GaveUp([CircuitOpen])"
    );
    assert_eq!(
        story(&plain(1), &[patient(400, a(CircuitOpen, 400))]),
        "a@400 Answered(a)"
    );
}

#[test]
fn a_slow_failure_gives_way_to_a_tier_that_is_ready() {
    let a = |took| tier("a", [fails(Unavailable, took), answers(0)]);
    let b = || tier("b", [answers(0)]);
    let tiers = [a(501), b()];
    assert_eq!(
        story(&plain(2), &tiers),
        "a@0 b@501 [past a unavailable] Answered(b)"
    );
    assert_eq!(tiers[0].retries_spent.get(), 0);

    assert_eq!(story(&plain(2), &[a(500), b()]), "a@0 a@600 Answered(a)");
    let unfit = Fake {
        objection: Some(NoToolSupport),
        ..b()
    };
    let full = Fake {
        is_full: true,
        ..b()
    };
    for tiers in [
        vec![a(501)],
        vec![patient(1, a(501)), b()],
        vec![a(501), blocked(CircuitOpen, 9000, b())],
        vec![a(501), unfit],
        vec![a(501), full],
    ] {
        assert_eq!(story(&plain(2), &tiers), "a@0 a@601 Answered(a)");
    }
}

#[test]
fn a_tier_that_gave_way_has_its_retries_once_no_other_is_left() {
    let tiers = [
        tier("a", [fails(Unavailable, 600), answers(0)]),
        tier("b", [fails(Quota, 10)]),
    ];
    assert_eq!(
        story(&plain(1), &tiers),
        "a@0 b@600 a@700 [past a unavailable] [past b quota] Answered(a)"
    );
}

#[test]
fn a_main_that_is_outrun_is_a_fallback_whatever_it_was_doing() {
    let story = |a| story(&hedged(2), &[a, tier("b", [answers(5)])]);
    assert_eq!(
        story(tier("a", [silent()])),
        "a@0 b@20 [past a outrun] Answered(b)"
    );
    assert_eq!(
        story(tier("a", [fails(Unavailable, 0)])),
        "a@0 b@20 [past a outrun] Answered(b)"
    );
    assert_eq!(
        story(blocked(RateLimited, 400, tier("a", [answers(0)]))),
        "b@20 [skip a outrun] Answered(b)"
    );
}

#[test]
fn a_hedge_that_loses_or_fails_is_a_fallback_only_once_the_chain_is_past_it() {
    for hedge in [silent(), fails(Quota, 5), fails(Unavailable, 5)] {
        let tiers = [tier("a", [answers(50)]), tier("b", [hedge])];
        assert_eq!(story(&hedged(2), &tiers), "a@0 b@20 Answered(a)");
    }
    let tiers = [
        tier("a", [silent()]),
        tier("b", [fails(Quota, 5)]),
        tier("c", [answers(5)]),
    ];
    assert_eq!(
        story(&hedged(2), &tiers),
        "a@0 b@20 c@25 [past a outrun] [past b quota] Answered(c)"
    );
}

#[test]
fn hedging_adds_no_retries() {
    let tiers = [tier("a", [is_cut(150, 200)]), tier("b", [is_cut(150, 200)])];
    assert_eq!(
        story(&hedged(1), &tiers),
        "a@0 b@20 a@300 b@500 [past a unavailable] [past b unavailable] \
        GaveUp([Unavailable, Unavailable])"
    );
}

#[test]
fn when_the_winner_dies_the_outrun_tier_is_asked_again_after_the_others() {
    let tiers = [
        tier("a", [answers(100)]),
        tier("b", [is_cut(5, 10)]),
        tier("c", [fails(Quota, 5)]),
    ];
    assert_eq!(
        story(&hedged(0), &tiers),
        "a@0 b@20 c@30 a@35 [past a outrun] [past b unavailable] [past c quota] Answered(a)"
    );
}

#[test]
fn a_hedge_that_lost_races_again_only_if_it_can_afford_to_lose() {
    let tiers = [tier("a", [is_cut(30, 40)]), tier("b", [answers(500)])];
    assert_eq!(
        story(&hedged(2), &tiers),
        "a@0 b@20 b@60 a@140 a@380 b@420 [past a unavailable] Answered(b)"
    );
}

#[test]
fn a_filter_ends_no_request_that_is_in_flight_and_starts_no_further_tier() {
    let story = |a, b| {
        let tiers = [tier("a", [a]), tier("b", [b]), tier("c", [answers(0)])];
        story(&hedged(2), &tiers)
    };
    let filter = |at| fails(ContentFilter, at);
    assert_eq!(story(answers(90), filter(5)), "a@0 b@20 Answered(a)");
    assert_eq!(
        story(fails(Quota, 90), filter(5)),
        "a@0 b@20 [past a quota] GaveUp([ContentFilter])"
    );
    assert_eq!(
        story(filter(30), answers(90)),
        "a@0 b@20 [past a content-filter] Answered(b)"
    );
    // A retry of the hedge would be a way round the filter.
    assert_eq!(
        story(filter(30), fails(Unavailable, 90)),
        "a@0 b@20 [past a content-filter] GaveUp([ContentFilter])"
    );
    assert_eq!(
        story(filter(30), fails(Unavailable, 5)),
        "a@0 b@20 GaveUp([ContentFilter])"
    );
    let filter_in_mid_stream = Act {
        shows_at: Some(5),
        ..filter(10)
    };
    assert_eq!(
        story(answers(90), filter_in_mid_stream),
        "a@0 b@20 a@30 [past a outrun] Answered(a)"
    );
}

#[test]
fn a_spent_budget_stops_new_requests_and_not_the_one_that_is_paid_for() {
    let story = |budget, a, b| {
        let settings = hedged(2);
        let tiers = [tier("a", [a]), tier("b", [b])];
        let mut world = World::new(&settings, &tiers);
        world.budget = budget;
        tell(world)
    };
    assert_eq!(story(1, answers(90), answers(0)), "a@0 Answered(a)");
    assert_eq!(
        story(1, fails(Quota, 90), answers(0)),
        "a@0 [past a quota] Halted"
    );
    assert_eq!(
        story(2, fails(Unavailable, 0), answers(200)),
        "a@0 b@20 [past a unavailable] Answered(b)"
    );
}
