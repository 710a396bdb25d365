#[path = "../common.rs"]
mod common;

use common::{at, lookup};
use tierline::providers::catalog::{ClaudeOpus55, Gpt6Luna};
use tierline::providers::host::{Anthropic, OpenAi};
use tierline::providers::Tools;
use tierline::{Agent, Chain};

fn main() {
    let chain: Chain<Tools> = if std::env::args().count() > 1 {
        Chain::new("chain", at(OpenAi).model(Gpt6Luna)).widen()
    } else {
        Chain::new("chain", at(Anthropic).model(ClaudeOpus55)).widen()
    };
    Agent::builder("assistant", chain).tool(lookup()).build().unwrap();
}
