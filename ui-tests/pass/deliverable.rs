#[path = "../common.rs"]
mod common;

use common::{at, submit};
use tierline::providers::catalog::MistralSmall;
use tierline::providers::host::LlamaCpp;
use tierline::{Agent, Chain};

fn main() {
    let chain = Chain::new("chain", at(LlamaCpp).model(MistralSmall));
    Agent::builder("assistant", chain).deliverable(submit()).build().unwrap();
}
