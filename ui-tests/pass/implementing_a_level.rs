#[path = "../common.rs"]
mod common;
use common::*;

fn main() {
    assert_eq!(<<Tiny as Model>::Level as Level>::CAPABILITY, Some(Capability::TextOnly));
}
