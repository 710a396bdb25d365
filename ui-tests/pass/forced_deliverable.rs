#[path = "../common.rs"]
mod common;

use common::{at, submit};
use tierline::providers::catalog::{ClaudeHaiku55, Gpt6Luna};
use tierline::providers::host::{Anthropic, OpenAi};
use tierline::{Agent, Chain};

fn main() {
    let chain = Chain::new("chain", at(OpenAi).model(Gpt6Luna))
        .fallback(at(Anthropic).model(ClaudeHaiku55));
    Agent::builder("assistant", chain).forced_deliverable(submit()).build().unwrap();
}
