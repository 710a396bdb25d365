//! Spans, metrics and warnings.

use std::fmt::{Debug, Write as _};
use std::sync::{Arc, Mutex};

use tierline::providers::Reason;
use tierline::testing::{Say, Script};
use tierline::{Agent, Budget, Chain};
use tracing::field::Field;
use tracing::instrument::WithSubscriber as _;
use tracing::span::{Attributes, Id, Record};
use tracing::{Dispatch, Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt as _};
use tracing_subscriber::registry;

use crate::support::*;

/// Every field of every span and event, as `name=value` lines.
#[derive(Clone, Default)]
struct Fields(Arc<Mutex<String>>);

impl Fields {
    fn visitor(&self) -> impl FnMut(&Field, &dyn Debug) {
        |field, value| writeln!(self.0.lock().unwrap(), "{field}={value:?}").unwrap()
    }
}

impl<S: Subscriber> Layer<S> for Fields {
    fn on_new_span(&self, attributes: &Attributes<'_>, _: &Id, _: Context<'_, S>) {
        attributes.record(&mut self.visitor());
    }

    fn on_record(&self, _: &Id, values: &Record<'_>, _: Context<'_, S>) {
        values.record(&mut self.visitor());
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        event.record(&mut self.visitor());
    }
}

async fn trace_a_turn(with_content: bool) -> String {
    // While there is only one subscriber, tracing lets any thread's lack of one switch a call site
    // off.
    let _second = Dispatch::new(registry());
    let script = Script::new([look_up("PRIVATE-1"), Say::text("PRIVATE-2")]);
    let chain = pair(&fails(Reason::Quota), &script).trace_content(with_content);
    let agent = Agent::builder("x", chain)
        .prompt("PRIVATE-3")
        .tool(lookup())
        .build()
        .unwrap();
    let fields = Fields::default();
    agent
        .turn((), "PRIVATE-4")
        .into_future()
        .with_subscriber(registry().with(fields.clone()))
        .await
        .unwrap();
    fields.0.lock().unwrap().clone()
}

#[tokio::test]
async fn a_turn_is_traced_under_the_conventions_with_content_only_on_request() {
    let fields = trace_a_turn(false).await;
    let expected = [
        "otel.name=invoke_agent x",
        "otel.name=chat b",
        "otel.name=execute_tool lookup",
        "gen_ai.usage.input_tokens=10",
        "error.type=\"quota\"",
        "histogram.gen_ai.client.token.usage=5",
        "moving past tier `a` (quota)",
    ];
    assert_mentions(&fields, &expected);
    assert!(!fields.contains("PRIVATE"), "{fields}");
    assert_mentions(
        trace_a_turn(true).await,
        &["PRIVATE-1", "PRIVATE-2", "PRIVATE-3", "PRIVATE-4"],
    );
}

#[tokio::test]
async fn a_turn_that_goes_on_without_its_budget_says_so() {
    let _second = Dispatch::new(registry());
    let chain = Chain::new("chain", fails(Reason::Unavailable).forced("down")).retries(0);
    let agent = Agent::builder("x", chain).build().unwrap();
    let budget = Budget::new().max_tokens(1000);
    let failed = agent.turn((), "Hi").budget(&budget).await.unwrap_err();
    let resume = || agent.resume((), failed.record().unwrap().clone());
    for (turn, warns) in [(resume().budget(&budget), false), (resume(), true)] {
        let fields = Fields::default();
        let turn = turn.into_future();
        let traced = turn.with_subscriber(registry().with(fields.clone()));
        traced.await.unwrap_err();
        let said = fields.0.lock().unwrap().contains("began with a budget");
        assert_eq!(said, warns);
    }
}
