//! What the cases share.
#![allow(unused, reason = "each case uses a few of these")]

use tierline::providers::host::Host;
use tierline::providers::{Model, ModelSpec, Provider, SchemaOnly, TextOnly};
use tierline::{Context, Deliverable, Effect, Tool};

pub struct Tiny;

impl Model for Tiny {
    type Level = TextOnly<Self>;

    fn spec(&self) -> ModelSpec {
        ModelSpec::new("tiny", 2048, 256)
    }
}

pub struct Small;

impl Model for Small {
    type Level = SchemaOnly<Self>;

    fn spec(&self) -> ModelSpec {
        ModelSpec::new("small", 2048, 256)
    }
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct Order {
    pub id: String,
}

pub fn lookup() -> Tool<(), Order> {
    Tool::new("lookup", "Look up an order.", Effect::Read, |_: Context, order: Order| async { Ok(order.id) })
}

pub fn submit() -> Deliverable<(), Order> {
    Deliverable::new("submit", "Submit the order.")
}

/// A provider that needs no key. No case sends a request.
pub fn at<H: Host>(host: H) -> Provider<H> {
    Provider::new(host).base_url("http://127.0.0.1:9/v1")
}
