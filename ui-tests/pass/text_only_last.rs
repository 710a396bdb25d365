#[path = "../common.rs"]
mod common;
use common::*;

fn main() {
    let chain = Chain::new("chain", at(OpenAi).model(Gpt6Luna))
        .fallback(at(Anthropic).model(ClaudeOpus55))
        .fallback(at(LlamaCpp).model(MistralSmall));
    Agent::builder("assistant", chain).tool(lookup()).build().unwrap();
}
