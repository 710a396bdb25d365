#[path = "../common.rs"]
mod common;
use common::*;

fn main() {
    let model = tierline::providers::catalog::find("gpt-6-luna").unwrap();
    let chain: Chain<Dynamic> = Chain::new("chain", at(OpenAi).model(model));
    Agent::builder("assistant", chain.require::<Tools>().unwrap()).tool(lookup()).build().unwrap();
}
