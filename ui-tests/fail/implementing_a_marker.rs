#[path = "../common.rs"]
mod common;

use common::Tiny;
use tierline::providers::{SupportsTools, TextOnly};

impl SupportsTools for TextOnly<Tiny> {}

struct Forged;

impl SupportsTools for Forged {}

fn main() {
    let _ = Forged;
}
