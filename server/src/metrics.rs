//! What `/metrics` counts. No label is of a client's choosing, so their number is bounded.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use prometheus_client::encoding::prometheus_text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tierline::chain::BreakerState;
use tierline::record::Attempt;
use tierline::relay::Api;
use tierline::{Chain, Event, Record};

type Labels<const N: usize> = [(&'static str, String); N];

const BREAKER_STATES: [(BreakerState, &str); 4] = [
    (BreakerState::Closed, "closed"),
    (BreakerState::HalfOpen, "half-open"),
    (BreakerState::Probing, "probing"),
    (BreakerState::Open, "open"),
];

pub(crate) struct Metrics {
    requests: Family<Labels<3>, Counter>,
    refusals: Family<Labels<1>, Counter>,
    turns: Family<Labels<1>, Counter>,
    durations: Family<Labels<1>, Histogram>,
    first_outputs: Family<Labels<1>, Histogram>,
    attempts: Family<Labels<2>, Counter>,
    fallbacks: Family<Labels<2>, Counter>,
    tokens: Family<Labels<2>, Counter>,
    dollars: Family<Labels<1>, Counter<f64, AtomicU64>>,
    lost_records: Counter,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        // From 10 ms to 11 minutes.
        let seconds = || Histogram::new(exponential_buckets(0.01, 2.0, 17));
        Self {
            requests: Family::default(),
            refusals: Family::default(),
            turns: Family::default(),
            durations: Family::new_with_constructor(seconds),
            first_outputs: Family::new_with_constructor(seconds),
            attempts: Family::default(),
            fallbacks: Family::default(),
            tokens: Family::default(),
            dollars: Family::default(),
            lost_records: Counter::default(),
        }
    }

    /// Counts a model request that reached its chain.
    pub(crate) fn relayed(&self, route: &str, api: Api, record: &Record, took: Duration) {
        let route = || ("route", route.to_owned());
        let labels = [route(), ("api", api.name().to_owned()), outcome(record)];
        self.requests.get_or_create(&labels).inc();
        let durations = self.durations.get_or_create(&[route()]);
        durations.observe(took.as_secs_f64());
        drop(durations);
        for entry in record.entries() {
            self.observe(&entry.event);
        }
    }

    /// Counts a model request that did not.
    pub(crate) fn refused(&self, status: u16) {
        let labels = [("status", status.to_string())];
        self.refusals.get_or_create(&labels).inc();
    }

    pub(crate) fn turn_stopped(&self, record: &Record) {
        self.turns.get_or_create(&[outcome(record)]).inc();
    }

    pub(crate) fn lost_a_record(&self) {
        self.lost_records.inc();
    }

    pub(crate) fn observe(&self, event: &Event) {
        match event {
            Event::Attempted(attempt) => self.attempted(attempt),
            Event::Fallback(fallback) => {
                let tier = ("tier", fallback.tier.to_string());
                let labels = [tier, ("reason", fallback.reason.to_string())];
                self.fallbacks.get_or_create(&labels).inc();
            }
            _ => {}
        }
    }

    fn attempted(&self, attempt: &Attempt) {
        let tier = || ("tier", attempt.tier.to_string());
        let outcome = attempt
            .reason
            .map_or("answered".to_owned(), |it| it.to_string());
        self.attempts
            .get_or_create(&[tier(), ("outcome", outcome)])
            .inc();
        if let Some(ms) = attempt.first_output_ms {
            self.first_outputs
                .get_or_create(&[tier()])
                .observe(ms / 1000.0);
        }
        let usage = attempt.usage;
        for (kind, tokens) in [
            ("input", usage.input_tokens),
            ("output", usage.output_tokens),
            ("cached", usage.cached_tokens),
        ] {
            if let Some(tokens) = tokens {
                let labels = [tier(), ("kind", kind.to_owned())];
                self.tokens.get_or_create(&labels).inc_by(tokens);
            }
        }
        if let Some(cost) = attempt.cost {
            self.dollars.get_or_create(&[tier()]).inc_by(cost);
        }
    }

    /// Prometheus text, with the state of `chain`'s breakers at this moment.
    pub(crate) fn encode(&self, chain: &Chain) -> String {
        let mut registry = Registry::with_prefix("tierline");
        macro_rules! register {
            ($($name:literal $help:literal $metric:expr;)*) => {
                $(registry.register($name, $help, $metric.clone());)*
            };
        }
        register! {
            "requests" "Model requests that reached a chain" self.requests;
            "refusals" "Model requests that were turned away before that" self.refusals;
            "request_duration_seconds" "The time to a model request's end" self.durations;
            "turns" "Turns that paused or ended" self.turns;
            "attempts" "Requests that were sent to a tier" self.attempts;
            "first_output_seconds" "The time to a tier's first output" self.first_outputs;
            "fallbacks" "Times that the chain moved past a tier" self.fallbacks;
            "tokens" "Tokens that providers reported" self.tokens;
            "cost_dollars" "Their cost, on the tiers that have a price" self.dollars;
            "lost_records" "Records of model requests that were not stored" self.lost_records;
            "breaker_state" "1 for the state that a tier's breaker is in" breakers(chain);
        }
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = encode(&mut text, &registry);
        text
    }
}

fn outcome(record: &Record) -> (&'static str, String) {
    let failure = record.failure().map(|(kind, _)| kind.to_string());
    (
        "outcome",
        failure.unwrap_or_else(|| record.status().to_string()),
    )
}

fn breakers(chain: &Chain) -> Family<Labels<2>, Gauge> {
    let breakers = Family::<Labels<2>, Gauge>::default();
    for tier in chain.tiers() {
        for (state, name) in BREAKER_STATES {
            let labels = [("tier", tier.id.to_string()), ("state", name.to_owned())];
            let is_in_it = tier.breaker == state;
            breakers.get_or_create(&labels).set(is_in_it.into());
        }
    }
    breakers
}
