//! What holds for any tiers and any timing. The world itself checks that each request ends, that it
//! never gives up with a runner at work, and that only one runner shows output at a time.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use proptest::{collection, option, sample};

use super::world::{Act, End, Fake, World, ms, tier};
use crate::chain::Settings;
use crate::chain::routing::Blocked;
use crate::providers::Reason;

fn act() -> impl Strategy<Value = Act> {
    let reasons = sample::select(vec![
        Reason::Unavailable,
        Reason::Unavailable,
        Reason::Unavailable,
        Reason::RateLimited,
        Reason::Timeout,
        Reason::Quota,
        Reason::ContentFilter,
    ]);
    let failure = option::weighted(0.85, reasons);
    let hint = option::weighted(0.2, 0..900_u64);
    (option::of(0..400_u64), 1..400_u64, failure, hint).prop_map(
        |(shows_at, lasts, failure, hint)| Act {
            shows_at,
            ends_at: shows_at.unwrap_or(0) + lasts,
            failure,
            hint,
        },
    )
}

fn one_tier() -> impl Strategy<Value = Fake> {
    let block = sample::select(vec![Reason::CircuitOpen, Reason::RateLimited]);
    let block = option::weighted(0.15, (block, 1..900_u64));
    (collection::vec(act(), 1..4), block, 0..20).prop_map(|(acts, block, quirk)| {
        let block = block.map(|(reason, wait)| Blocked {
            reason,
            wait: ms(wait),
        });
        Fake {
            blocked: block.into(),
            objection: (quirk == 0).then_some(Reason::NoToolSupport),
            is_full: quirk == 1,
            max_wait: (quirk == 2).then(|| ms(2000)),
            spare_endpoints: usize::from(quirk == 3),
            ..tier("", acts)
        }
    })
}

/// Their ids sort as they rank.
fn tiers() -> impl Strategy<Value = Vec<Fake>> {
    collection::vec(one_tier(), 1..5).prop_map(|mut tiers| {
        for (rank, tier) in tiers.iter_mut().enumerate() {
            tier.id = rank.to_string().into();
        }
        tiers
    })
}

fn settings() -> impl Strategy<Value = Settings> {
    let hedge_after = option::weighted(0.8, 0..300_u64);
    (0..4_u32, 0..300_u64, hedge_after).prop_map(|(retries, backoff, hedge_after)| Settings {
        retries,
        backoff: ms(backoff),
        max_retry_wait: ms(400),
        hedge_after: hedge_after.map(ms),
        ..Settings::default()
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_tier_keeps_its_retry_count(settings in settings(), tiers in tiers()) {
        let mut world = World::new(&settings, &tiers);
        world.run();
        for tier in tiers.iter().filter(|tier| tier.max_wait.is_none()) {
            let sent: Vec<_> = world.requests_to(&tier.id).collect();
            let lost_its_first = sent.first().is_some_and(|first| first.failed.is_none());
            let retries = settings.retries.max(lost_its_first.into()) as usize;
            prop_assert!(sent.len() <= 1 + retries + tier.spare_endpoints, "{sent:?}");
        }
    }

    #[test]
    fn a_hint_is_never_cut_short(settings in settings(), tiers in tiers()) {
        let mut world = World::new(&settings, &tiers);
        world.run();
        for tier in tiers.iter().filter(|tier| tier.spare_endpoints == 0) {
            let sent: Vec<_> = world.requests_to(&tier.id).collect();
            for (number, pair) in sent.windows(2).enumerate() {
                let hint = tier.acts[number.min(tier.acts.len() - 1)].hint;
                if let (Some((failed_at, _)), Some(hint)) = (pair[0].failed, hint) {
                    prop_assert!(pair[1].at >= failed_at + hint, "{sent:?}");
                }
            }
        }
    }

    #[test]
    fn a_turn_falls_back_exactly_when_it_leaves_its_first_tier(
        settings in settings(),
        tiers in tiers(),
    ) {
        let mut world = World::new(&settings, &tiers);
        let end = world.run();
        let listed = |tier: &str| world.fallbacks.iter().any(|past| *past.tier == *tier);
        if let End::Answered(winner) = end {
            // Its first tier may answer after all, once others have been tried.
            prop_assert_eq!(listed("0"), !world.fallbacks.is_empty());
            prop_assert!(listed("0") || *winner == *"0");
        }
        for past in world.fallbacks.iter().filter(|past| !past.skipped) {
            prop_assert!(world.requests_to(&past.tier).next().is_some());
        }
        for past in world.fallbacks.iter().filter(|past| past.skipped) {
            let was_asked = world.requests_to(&past.tier).next().is_some();
            prop_assert!(!was_asked || past.reason == Reason::Outrun);
        }
    }

    #[test]
    fn no_later_tier_is_sent_what_a_filter_refused(settings in settings(), tiers in tiers()) {
        let mut world = World::new(&settings, &tiers);
        world.run();
        for (number, filtered) in world.sent.iter().enumerate() {
            if let Some((at, Reason::ContentFilter)) = filtered.failed {
                for sent in &world.sent[number + 1..] {
                    prop_assert!(sent.tier < filtered.tier || sent.at <= at, "{:?}", world.sent);
                }
            }
        }
    }

    #[test]
    fn giving_up_names_every_tier_or_the_filter(settings in settings(), tiers in tiers()) {
        let mut world = World::new(&settings, &tiers);
        if let End::GaveUp(causes) = world.run()
            && causes != [Reason::ContentFilter]
        {
            prop_assert_eq!(causes.len(), tiers.len());
            for tier in &tiers {
                prop_assert!(world.fallbacks.iter().any(|past| past.tier == tier.id));
            }
        }
    }

    #[test]
    fn a_budget_halts_only_when_it_is_spent(
        settings in settings(),
        tiers in tiers(),
        budget in 0..5_usize,
    ) {
        let mut world = World::new(&settings, &tiers);
        world.budget = budget;
        if world.run() == End::Halted {
            prop_assert_eq!(world.sent.len(), budget);
        }
    }
}
