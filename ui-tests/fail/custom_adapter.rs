#[path = "../common.rs"]
mod common;

use common::{at, lookup};
use tierline::providers::catalog::Gpt6Luna;
use tierline::providers::host::OpenAi;
use tierline::providers::{Adapter, Exchange, Failure, ModelSpec, Reply, TextOnly};
use tierline::{Agent, Chain};

struct Canned;

impl Adapter for Canned {
    type Level = TextOnly<Self>;

    fn spec(&self) -> ModelSpec {
        ModelSpec::new("canned", 32_000, 4000)
    }

    async fn send(&self, _: &Exchange<'_>) -> Result<Reply, Failure> {
        Ok(Reply::new().with_text("Done."))
    }
}

fn main() {
    let chain = Chain::new("chain", at(OpenAi).model(Gpt6Luna))
        .fallback(Canned);
    Agent::builder("assistant", chain).tool(lookup()).build().unwrap();
}
