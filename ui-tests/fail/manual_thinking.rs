#[path = "../common.rs"]
mod common;

use common::{at, submit};
use tierline::providers::catalog::ClaudeHaiku45;
use tierline::providers::host::Anthropic;
use tierline::{Agent, Chain};

fn main() {
    let chain = Chain::new("chain", at(Anthropic).model(ClaudeHaiku45).thinking_budget(2048));
    Agent::builder("assistant", chain).forced_deliverable(submit()).build().unwrap();
}
