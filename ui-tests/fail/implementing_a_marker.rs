#[path = "../common.rs"]
mod common;
use common::*;

impl SupportsTools for TextOnly<Tiny> {}

struct Forged;

impl SupportsTools for Forged {}

fn main() {
    let _ = Forged;
}
