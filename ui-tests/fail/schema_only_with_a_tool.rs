#[path = "../common.rs"]
mod common;

use common::{Small, at, lookup};
use tierline::providers::catalog::{ClaudeOpus55, Gpt6Luna};
use tierline::providers::host::{Anthropic, LlamaCpp, OpenAi};
use tierline::{Agent, Chain};

fn main() {
    let chain = Chain::new("chain", at(Anthropic).model(ClaudeOpus55))
        .fallback(at(LlamaCpp).model(Small))
        .fallback(at(OpenAi).model(Gpt6Luna));
    Agent::builder("assistant", chain).tool(lookup()).build().unwrap();
}
