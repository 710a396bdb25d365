#[path = "../common.rs"]
mod common;

use common::{Small, at};
use tierline::Chain;
use tierline::providers::host::{LlamaCpp, OpenAi};
use tierline::providers::{Deliverables, catalog};

fn main() {
    let mut chain = Chain::new("chain", at(OpenAi).model(catalog::Gpt6Luna)).widen::<Deliverables>();
    chain.push(at(LlamaCpp).model(Small));
}
