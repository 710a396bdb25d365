//! The catalog's models on the clouds that rename them, or give them less than their makers do.
//!
//! Ids, limits and files come from the table of LiteLLM 1.115, and forcing from Pydantic AI 2.84.
//! That table lacks the two Claude 5.6 models, whose ids here follow the others'.

/// One catalog model on one host.
#[derive(Clone, Copy)]
pub(crate) struct Offer {
    /// Its name in the catalog.
    pub(crate) model: &'static str,
    /// What the host calls it.
    pub(crate) id: &'static str,
    pub(crate) keeps: Keeps,
}

/// Which of the catalog's facts still hold. Its price never does.
#[derive(Clone, Copy)]
pub(crate) struct Keeps {
    pub(crate) forcing: bool,
    pub(crate) pdfs: bool,
    pub(crate) json_schema: bool,
    /// The most that its window and its output limit can be.
    pub(crate) limits: (u32, u32),
}

const ALL: Keeps = Keeps {
    forcing: true,
    pdfs: true,
    json_schema: true,
    limits: (u32::MAX, u32::MAX),
};
const NO_SCHEMA: Keeps = Keeps {
    json_schema: false,
    ..ALL
};
const GPT: Keeps = Keeps {
    pdfs: false,
    ..NO_SCHEMA
};
const GPT_OSS: Keeps = Keeps {
    forcing: false,
    limits: (128_000, 16_384),
    ..GPT
};

#[rustfmt::skip]
const BEDROCK: &[(&str, &str, Keeps)] = &[
    ("claude-fable-5-2",    "anthropic.claude-fable-5-2",               NO_SCHEMA),
    ("claude-opus-5-6",     "anthropic.claude-opus-5-6",                NO_SCHEMA),
    ("claude-opus-5-5",     "anthropic.claude-opus-5-5",                NO_SCHEMA),
    ("claude-sonnet-5-6",   "anthropic.claude-sonnet-5-6",              NO_SCHEMA),
    ("claude-sonnet-5-5",   "anthropic.claude-sonnet-5-5",              NO_SCHEMA),
    ("claude-sonnet-5",     "anthropic.claude-sonnet-5",                NO_SCHEMA),
    ("claude-haiku-5-5",    "anthropic.claude-haiku-5-5",               NO_SCHEMA),
    ("claude-haiku-4-5",    "anthropic.claude-haiku-4-5-20251001-v1:0", ALL),
    ("gpt-6.3-astra",       "openai.gpt-6.3-astra",                     GPT),
    ("gpt-6.2-astra",       "openai.gpt-6.2-astra",                     GPT),
    ("gpt-6.2-sol",         "openai.gpt-6.2-sol",                       GPT),
    ("gpt-6.1-sol",         "openai.gpt-6.1-sol",                       GPT),
    ("gpt-6.1-terra",       "openai.gpt-6.1-terra",                     GPT),
    ("gpt-6-luna",          "openai.gpt-6-luna",                        GPT),
    ("openai/gpt-oss-120b", "openai.gpt-oss-120b-1:0",                  GPT_OSS),
];

#[rustfmt::skip]
const CLAUDE_ON_VERTEX: &[(&str, &str, Keeps)] = &[
    ("claude-fable-5-2",  "claude-fable-5-2",          ALL),
    ("claude-opus-5-6",   "claude-opus-5-6",           NO_SCHEMA),
    ("claude-opus-5-5",   "claude-opus-5-5",           ALL),
    ("claude-sonnet-5-6", "claude-sonnet-5-6",         NO_SCHEMA),
    ("claude-sonnet-5-5", "claude-sonnet-5-5",         NO_SCHEMA),
    ("claude-sonnet-5",   "claude-sonnet-5",           NO_SCHEMA),
    ("claude-haiku-5-5",  "claude-haiku-5-5",          NO_SCHEMA),
    ("claude-haiku-4-5",  "claude-haiku-4-5@20251001", NO_SCHEMA),
];

/// The offer that `name` means on `host`: a name in the catalog, or an id there. An id may have
/// the prefix of a Bedrock inference profile, such as `eu.`, or Vertex's `@` and a version.
pub(crate) fn find(host: &str, name: &str) -> Option<Offer> {
    let (table, plain) = match host {
        "bedrock" => (BEDROCK, without_profile(name)),
        "vertex-anthropic" => (CLAUDE_ON_VERTEX, name.split('@').next()),
        _ => return None,
    };
    let mut offers = table
        .iter()
        .map(|&(model, id, keeps)| Offer { model, id, keeps });
    offers.find(|offer| {
        let names = [offer.model, offer.id];
        names.contains(&name) || plain.is_some_and(|plain| names.contains(&plain))
    })
}

/// What follows a profile's prefix is a whole id, with its maker.
fn without_profile(name: &str) -> Option<&str> {
    let (prefix, id) = name.split_once('.')?;
    let is_a_word = prefix.chars().all(|c| c.is_ascii_lowercase() || c == '-');
    (is_a_word && id.contains('.')).then_some(id)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog;

    #[test]
    fn every_offer_is_of_a_catalog_model() {
        for (model, ..) in BEDROCK.iter().chain(CLAUDE_ON_VERTEX) {
            assert!(catalog::find(model).is_some(), "{model}");
        }
    }
}
