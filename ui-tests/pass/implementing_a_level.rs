#[path = "../common.rs"]
mod common;

use common::Tiny;
use tierline::providers::{Capability, Level, Model};

fn main() {
    assert_eq!(<<Tiny as Model>::Level as Level>::CAPABILITY, Some(Capability::TextOnly));
}
