//! A provider from the configuration that an async-openai client already has.

use async_openai::config::Config;
use reqwest::Url;
use reqwest::header::AUTHORIZATION;
use secrecy::ExposeSecret as _;

use super::{Key, Provider};
use crate::host::Host;

impl<H: Host> Provider<H> {
    /// Takes the address, query, key and headers of an async-openai 0.43 configuration. Pass the
    /// host `Azure` with an `AzureConfig`, and `OpenAi` or `OpenAiChat` with an `OpenAIConfig`.
    pub fn from_async_openai(host: H, config: &impl Config) -> Self {
        let base = config.url("");
        let url = Url::parse_with_params(&base, config.query()).map_or(base, String::from);
        let mut provider = Self::new(host).base_url(url.trim_end_matches('?'));
        let key = config.api_key().expose_secret();
        if key.contains(char::is_control) {
            // `headers()` panics on such a key.
            return provider.key(Key::new(key));
        }
        if !key.is_empty() {
            provider = provider.key(Key::new(key));
        }
        for (name, value) in &config.headers() {
            if name != AUTHORIZATION && name != "api-key" {
                let value = String::from_utf8_lossy(value.as_bytes());
                provider = provider.header(name.as_str(), value);
            }
        }
        provider
    }
}
