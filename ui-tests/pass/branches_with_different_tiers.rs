#[path = "../common.rs"]
mod common;
use common::*;

fn main() {
    let chain: Chain<Tools> = if std::env::args().count() > 1 {
        Chain::new("chain", at(OpenAi).model(Gpt6Luna)).widen()
    } else {
        Chain::new("chain", at(Anthropic).model(ClaudeOpus55)).widen()
    };
    Agent::builder("assistant", chain).tool(lookup()).build().unwrap();
}
