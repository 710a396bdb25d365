#[path = "../common.rs"]
mod common;

use common::{Small, Tiny, at, submit};
use tierline::providers::host::LlamaCpp;
use tierline::{Agent, Chain};

fn main() {
    let chain = Chain::new("chain", at(LlamaCpp).model(Small)).fallback(at(LlamaCpp).model(Tiny));
    Agent::builder("assistant", chain).deliverable(submit()).build().unwrap();
}
