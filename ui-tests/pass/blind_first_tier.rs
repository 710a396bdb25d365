#[path = "../common.rs"]
mod common;

use common::at;
use tierline::Chain;
use tierline::providers::host::Vllm;
use tierline::providers::{Images, catalog};

fn main() {
    Chain::needing::<Images>("scans", at(Vllm).model(catalog::MistralSmall)).build().unwrap();
}
