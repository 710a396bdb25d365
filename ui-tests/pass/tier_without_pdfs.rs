#[path = "../common.rs"]
mod common;

use common::at;
use tierline::providers::host::{Anthropic, OpenAi};
use tierline::providers::{Images, Pdfs, catalog};
use tierline::{Chain, Tier};

type Files = (Images, Pdfs);

fn main() {
    let backup = Tier::needing::<Files>("backup", at(Anthropic).model(catalog::ClaudeHaiku55));
    Chain::needing::<Files>("scans", at(OpenAi).model(catalog::Gpt6Luna)).fallback(backup).build().unwrap();
}
