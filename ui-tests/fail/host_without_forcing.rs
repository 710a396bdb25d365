#[path = "../common.rs"]
mod common;
use common::*;

fn main() {
    let chain = Chain::new("chain", at(Ollama).model(GroqGptOss120b));
    Agent::builder("assistant", chain).forced_deliverable(submit()).build().unwrap();
}
