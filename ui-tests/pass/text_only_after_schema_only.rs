#[path = "../common.rs"]
mod common;

use common::{Small, at, submit};
use tierline::providers::host::LlamaCpp;
use tierline::{Agent, Chain};

fn main() {
    let chain = Chain::new("chain", at(LlamaCpp).model(Small)).fallback(tierline::Tier::new("again", at(LlamaCpp).model(Small)));
    Agent::builder("assistant", chain).deliverable(submit()).build().unwrap();
}
