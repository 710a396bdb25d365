#[path = "../common.rs"]
mod common;
use common::*;

fn main() {
    let chain = Chain::new("chain", at(OpenAi).model(Gpt6Luna))
        .fallback(at(Anthropic).model(ClaudeOpus55));
    Agent::builder("assistant", chain).forced_deliverable(submit()).build().unwrap();
}
