#[path = "../common.rs"]
mod common;

use common::{at, lookup};
use tierline::providers::host::OpenAi;
use tierline::providers::Dynamic;
use tierline::{Agent, Chain};

fn main() {
    let model = tierline::providers::catalog::find("gpt-6-luna").unwrap();
    let chain: Chain<Dynamic> = Chain::new("chain", at(OpenAi).model(model));
    Agent::builder("assistant", chain).tool(lookup()).build().unwrap();
}
