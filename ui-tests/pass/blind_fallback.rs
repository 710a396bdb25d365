#[path = "../common.rs"]
mod common;

use common::{at, lookup};
use tierline::providers::host::{Anthropic, Mistral, OpenAi};
use tierline::providers::{Images, catalog};
use tierline::{Agent, Chain};

fn main() {
    let chain = Chain::needing::<Images>("scans", at(OpenAi).model(catalog::Gpt6Luna))
        .fallback(at(Mistral).model(catalog::MistralSmall))
        .fallback(at(Anthropic).model(catalog::ClaudeOpus55));
    Agent::builder("reader", chain.build().unwrap()).tool(lookup()).build().unwrap();
}
