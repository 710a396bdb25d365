#[path = "../common.rs"]
mod common;

use common::{at, lookup};
use tierline::providers::catalog::Gpt6Luna;
use tierline::providers::host::{OpenAi, Vllm};
use tierline::providers::{Model, ModelSpec, TextOnly};
use tierline::{Agent, Chain};

struct HouseModel;

impl Model for HouseModel {
    type Level = TextOnly<Self>;

    fn spec(&self) -> ModelSpec {
        ModelSpec::new("house-model", 32_000, 4000)
    }
}

fn main() {
    let chain = Chain::new("chain", at(OpenAi).model(Gpt6Luna))
        .fallback(at(Vllm).model(HouseModel));
    Agent::builder("assistant", chain).tool(lookup()).build().unwrap();
}
