#[path = "../common.rs"]
mod common;
use common::*;

fn usual() -> Chain<Tools> {
    Chain::new("chain", at(OpenAi).model(Gpt6Luna)).widen()
}

fn main() {
    let chain = usual().fallback(at(Anthropic).model(ClaudeOpus55));
    Agent::builder("assistant", chain).tool(lookup()).build().unwrap();
}
