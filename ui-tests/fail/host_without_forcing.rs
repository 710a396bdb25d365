#[path = "../common.rs"]
mod common;

use common::{at, submit};
use tierline::providers::catalog::GroqGptOss120b;
use tierline::providers::host::Ollama;
use tierline::{Agent, Chain};

fn main() {
    let chain = Chain::new("chain", at(Ollama).model(GroqGptOss120b));
    Agent::builder("assistant", chain).forced_deliverable(submit()).build().unwrap();
}
