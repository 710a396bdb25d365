#[path = "../common.rs"]
mod common;

use common::{Tiny, at, lookup};
use tierline::providers::catalog::{ClaudeOpus55, Gpt6Luna};
use tierline::providers::host::{Anthropic, LlamaCpp, OpenAi};
use tierline::{Agent, Chain};

fn main() {
    let chain = Chain::new("chain", at(OpenAi).model(Gpt6Luna))
        .fallback(at(Anthropic).model(ClaudeOpus55))
        .fallback(at(LlamaCpp).model(Tiny));
    Agent::builder("assistant", chain).tool(lookup()).build().unwrap();
}
