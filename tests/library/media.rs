//! Chains that need images or PDFs of every tier. What does not compile is in `ui-tests`.

use tierline::config::Config;
use tierline::providers::host::{LlamaCpp, OpenAi};
use tierline::providers::{
    Capability, ForcedTools, Images, Model, ModelSpec, Pdfs, Provider, TakesImages, catalog,
};
use tierline::{Chain, Tier};

use crate::support::*;

#[test]
fn a_marker_that_the_spec_denies_is_an_error() {
    struct Boastful;
    impl TakesImages for Boastful {}
    impl Model for Boastful {
        type Level = ForcedTools;

        fn spec(&self) -> ModelSpec {
            ModelSpec::new("boastful", 1000, 100)
        }
    }
    let chain = Chain::needing::<Images>("c", Provider::new(LlamaCpp).model(Boastful));
    assert_mentions(chain.build().unwrap_err(), &["images", "`boastful`"]);
}

#[test]
fn a_tier_with_a_need_takes_rates() {
    let model = Provider::new(OpenAi).model(catalog::Gpt6Luna);
    let tier = Tier::weighted_needing::<Images>("a", 3, model)
        .requests_per_minute(60)
        .tokens_per_minute(6000);
    let tiers = Chain::needing::<Images>("c", tier).build().unwrap().tiers();
    assert_eq!(tiers[0].requests_per_minute, Some(60));
    assert_eq!(tiers[0].tokens_per_minute, Some(6000));
}

#[test]
fn a_check_at_run_time_names_every_tier_that_falls_short() {
    let tier = |name, images, pdfs| {
        let model = spec(name, Capability::TextOnly);
        says("").dynamic(model.with_images(images).with_pdfs(pdfs))
    };
    let chain = Chain::new("c", tier("both", true, true)).fallback(tier("sees", true, false));
    let chain = chain.require_media::<Images>().unwrap();
    let chain = chain.fallback(tier("neither", false, false));
    assert_eq!(
        chain
            .require_media::<(Images, Pdfs)>()
            .unwrap_err()
            .to_string(),
        "the chain `c` needs images, which `neither` cannot take, and PDFs, which `sees`, \
         `neither` cannot"
    );
}

#[test]
fn a_file_states_its_needs() {
    let with = |needs: &str| {
        let file = format!(
            "[chain]\nneeds = {needs}\n[[tier]]\nid = 'sees'\nprovider = 'mistral'\n\
             model = 'mistral-small-latest'\nbase_url = 'http://localhost'"
        );
        Config::parse(&file, "tierline.toml")
    };
    with("['images']").unwrap();
    assert_mentions(with("['images', 'pdfs']").unwrap_err(), &["PDFs", "`sees`"]);
    assert_mentions(with("['video']").unwrap_err(), &["chain.needs", "`images`"]);
}
