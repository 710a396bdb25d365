#[path = "../common.rs"]
mod common;
use common::*;

fn main() {
    let chain = Chain::new("chain", at(Anthropic).model(ClaudeOpus55))
        .fallback(at(LlamaCpp).model(MistralSmall))
        .fallback(at(OpenAi).model(Gpt6Luna));
    Agent::builder("assistant", chain).tool(lookup()).build().unwrap();
}
