//! Exports one turn's spans and metrics through OpenTelemetry. The primary tier is down, so the
//! turn falls back. For a collector, swap the two stdout exporters for those of
//! `opentelemetry-otlp`.
//!
//! `cargo run --example telemetry`

use opentelemetry::trace::TracerProvider as _;
use opentelemetry_sdk::metrics::{Aggregation, Instrument, SdkMeterProvider, Stream};
use opentelemetry_sdk::trace::SdkTracerProvider;
use opentelemetry_stdout::{MetricExporter, SpanExporter};
use schemars::JsonSchema;
use serde::Deserialize;
use tierline::providers::Reason;
use tierline::testing::{Say, Script};
use tierline::{Agent, Chain, Effect, Tool};
use tracing::Level;
use tracing_opentelemetry::MetricsLayer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Deserialize, JsonSchema)]
struct Order {
    id: String,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let traces = SdkTracerProvider::builder()
        .with_simple_exporter(SpanExporter::default())
        .build();
    let metrics = SdkMeterProvider::builder().with_periodic_exporter(MetricExporter::default());
    let metrics = metrics.with_view(in_seconds).build();
    // Metrics are events at the trace level, so this filter keeps them out of the spans.
    let spans = Targets::new().with_target("tierline", Level::INFO);
    tracing_subscriber::registry()
        .with(
            tracing_opentelemetry::layer()
                .with_tracer(traces.tracer("tierline"))
                .with_filter(spans),
        )
        .with(MetricsLayer::new(metrics.clone()))
        .try_init()?;

    let primary = Script::new([Say::fail(Reason::Unavailable)]);
    let backup = Script::new([
        Say::call("lookup_order", r#"{"id": "A-1"}"#),
        Say::text("It has shipped."),
    ]);
    let chain = Chain::new("support", primary.forced("primary"))
        .fallback(backup.forced("backup"))
        .retries(0);
    let lookup = Tool::new(
        "lookup_order",
        "Look up an order.",
        Effect::Read,
        async |_, order: Order| Ok(format!("Order {} has shipped.", order.id)),
    );
    Agent::builder("support", chain)
        .tool(lookup)
        .build()?
        .turn((), "Where is order A-1?")
        .await?;

    traces.shutdown()?;
    metrics.shutdown()?;
    Ok(())
}

/// The SDK's own buckets suit milliseconds. These double from 10 ms to 82 s.
fn in_seconds(instrument: &Instrument) -> Option<Stream> {
    if instrument.name() != "gen_ai.client.operation.duration" {
        return None;
    }
    let boundaries = (0..14)
        .map(|doublings| 0.01 * f64::from(1 << doublings))
        .collect();
    let buckets = Aggregation::ExplicitBucketHistogram {
        boundaries,
        record_min_max: true,
    };
    Stream::builder()
        .with_unit("s")
        .with_aggregation(buckets)
        .build()
        .ok()
}
