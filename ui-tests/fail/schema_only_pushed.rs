#[path = "../common.rs"]
mod common;

use common::{Small, at};
use tierline::Chain;
use tierline::providers::host::{LlamaCpp, OpenAi};
use tierline::providers::{Tools, catalog};

fn main() {
    let mut chain = Chain::new("chain", at(OpenAi).model(catalog::Gpt6Luna)).widen::<Tools>();
    chain.push(at(LlamaCpp).model(Small));
}
