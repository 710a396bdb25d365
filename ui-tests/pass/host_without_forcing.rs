#[path = "../common.rs"]
mod common;
use common::*;

fn main() {
    let chain = Chain::new("chain", at(Groq).model(GroqGptOss120b));
    Agent::builder("assistant", chain).forced_deliverable(submit()).build().unwrap();
}
