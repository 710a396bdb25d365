#[path = "../common.rs"]
mod common;
use common::*;

fn main() {
    let chain = Chain::new("chain", at(LlamaCpp).model(Tiny));
    Agent::builder("assistant", chain).deliverable(submit()).build().unwrap();
}
