#[path = "../common.rs"]
mod common;

use common::{at, lookup};
use tierline::providers::catalog::{ClaudeOpus55, Gpt6Luna, MistralSmall};
use tierline::providers::host::{Anthropic, LlamaCpp, OpenAi};
use tierline::providers::Tools;
use tierline::{Agent, Chain};

fn main() {
    let mut chain = Chain::new("chain", at(OpenAi).model(Gpt6Luna)).widen::<Tools>();
    for id in ["east", "west"] {
        chain.push(tierline::Tier::new(id, at(LlamaCpp).model(MistralSmall)));
    }
    if chain.tiers().len() < 5 {
        chain.push(at(Anthropic).model(ClaudeOpus55));
    }
    Agent::builder("assistant", chain).tool(lookup()).build().unwrap();
}
