//! The file that is implied when there is none.

use std::env;

use crate::Error;

/// Provider, key variable and model, in order of preference.
const USUAL: [(&str, &str, &str); 7] = [
    ("openai", "OPENAI_API_KEY", "gpt-6.1-terra"),
    ("anthropic", "ANTHROPIC_API_KEY", "claude-sonnet-5-5"),
    ("gemini", "GEMINI_API_KEY", "gemini-3.8-flash"),
    ("gemini", "GOOGLE_API_KEY", "gemini-3.8-flash"),
    ("mistral", "MISTRAL_API_KEY", "mistral-small-latest"),
    ("groq", "GROQ_API_KEY", "openai/gpt-oss-120b"),
    ("deepseek", "DEEPSEEK_API_KEY", "deepseek-flash"),
];

pub(super) fn file() -> Result<String, Error> {
    let mut found = USUAL.to_vec();
    found.retain(|(_, variable, _)| env::var(variable).is_ok_and(|key| !key.trim().is_empty()));
    found.dedup_by_key(|(provider, ..)| *provider);
    if found.is_empty() {
        let variables = USUAL.map(|(_, variable, _)| variable).join(", ");
        return Err(Error::setup(format!(
            "no provider key is set: looked for {variables}"
        )));
    }
    let tier = |(provider, variable, model): &(&str, &str, &str)| {
        format!(
            "[[tier]]\nid = '{provider}'\nprovider = '{provider}'\nmodel = '{model}'\n\
             api_key_env = '{variable}'\n"
        )
    };
    Ok(found.iter().map(tier).collect())
}
