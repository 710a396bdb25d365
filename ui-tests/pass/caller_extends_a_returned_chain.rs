#[path = "../common.rs"]
mod common;

use common::{at, lookup};
use tierline::providers::catalog::{ClaudeOpus55, Gpt6Luna};
use tierline::providers::host::{Anthropic, OpenAi};
use tierline::providers::Tools;
use tierline::{Agent, Chain};

fn usual() -> Chain<Tools> {
    Chain::new("chain", at(OpenAi).model(Gpt6Luna)).widen()
}

fn main() {
    let chain = usual().fallback(at(Anthropic).model(ClaudeOpus55));
    Agent::builder("assistant", chain).tool(lookup()).build().unwrap();
}
