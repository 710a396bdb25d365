#[path = "../common.rs"]
mod common;

use common::at;
use tierline::Chain;
use tierline::providers::host::Mistral;
use tierline::providers::{Images, catalog};

fn main() {
    Chain::needing::<Images>("scans", at(Mistral).model(catalog::MistralSmall)).build().unwrap();
}
