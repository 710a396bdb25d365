#[path = "../common.rs"]
mod common;
use common::*;

fn main() {
    let chain = Chain::new("chain", at(LlamaCpp).model(MistralSmall))
        .fallback(at(OpenAi).model(Gpt6Luna))
        .fallback(at(Anthropic).model(ClaudeOpus55));
    Agent::builder("assistant", chain).tool(lookup()).build().unwrap();
}
