#[path = "../common.rs"]
mod common;

use common::{at, submit};
use tierline::providers::catalog::GroqGptOss120b;
use tierline::providers::host::Groq;
use tierline::{Agent, Chain};

fn main() {
    let chain = Chain::new("chain", at(Groq).model(GroqGptOss120b));
    Agent::builder("assistant", chain).forced_deliverable(submit()).build().unwrap();
}
