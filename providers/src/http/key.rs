//! Where a tier's key comes from.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fmt};

use secrecy::SecretString;

use super::refresher::{Credential, FetchError, Refresher};
use crate::SetupError;

/// An API key. It is sent only to its own provider, and appears in no output.
#[derive(Clone)]
pub struct Key {
    pub(super) source: Result<Source, SetupError>,
    pub(super) always_bearer: bool,
}

#[derive(Clone)]
pub(super) enum Source {
    Fixed(SecretString),
    Refreshed(Arc<Refresher>),
}

impl Key {
    /// A key that never changes. White space around it is dropped.
    pub fn new(key: impl AsRef<str>) -> Self {
        Self::fixed(key.as_ref(), "the key is empty")
    }

    /// The key in an environment variable. If that is unset, building the agent fails and names it.
    pub fn from_env(variable: &str) -> Self {
        let key = env::var(variable).unwrap_or_default();
        // Someone who pastes the key where its variable's name belongs must not see it printed.
        let is_a_name = variable.len() < 20
            || variable
                .bytes()
                .all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
        let missing = if is_a_name {
            format!("the key variable `{variable}` is not set")
        } else {
            "the key variable is not set, and its name looks like a key: name the variable instead"
                .to_owned()
        };
        Self::fixed(&key, &missing)
    }

    /// A key that `fetch` supplies before each request, for tokens that expire. Cache it there.
    /// An error fails the attempt as [`Unavailable`](crate::Reason::Unavailable), which is retried.
    /// The last 64 different values are masked wherever a fixed key is.
    pub fn refreshed<F, Fut>(fetch: F) -> Self
    where
        F: Fn() -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<String, Box<dyn Error + Send + Sync>>> + Send + 'static,
    {
        Self::fetched(None, fetch)
    }

    /// As [`refreshed`](Self::refreshed), but each value is kept for `lifetime`. When the host
    /// refuses one, another is fetched and the request is sent once more.
    pub fn cached<F, Fut>(lifetime: Duration, fetch: F) -> Self
    where
        F: Fn() -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<String, Box<dyn Error + Send + Sync>>> + Send + 'static,
    {
        Self::fetched(Some(lifetime), fetch)
    }

    fn fetched<F, Fut>(lifetime: Option<Duration>, fetch: F) -> Self
    where
        F: Fn() -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<String, FetchError>> + Send + 'static,
    {
        Self::from_refresher(Refresher::new(lifetime, move || {
            let fetching = fetch();
            async { Ok(Credential::token(fetching.await?.trim()).into()) }
        }))
    }

    pub(super) fn from_refresher(refresher: Refresher) -> Self {
        Self {
            source: Ok(Source::Refreshed(Arc::new(refresher))),
            always_bearer: false,
        }
    }

    /// Sends it as a bearer token whatever the host's habit, as Microsoft Entra needs.
    #[must_use]
    pub fn bearer(self) -> Self {
        Self {
            always_bearer: true,
            ..self
        }
    }

    fn fixed(key: &str, if_empty: &str) -> Self {
        let source = match key.trim() {
            "" => Err(SetupError::new(if_empty)),
            key => Ok(Source::Fixed(key.into())),
        };
        Self {
            source,
            always_bearer: false,
        }
    }
}

impl From<&str> for Key {
    fn from(key: &str) -> Self {
        Self::new(key)
    }
}

impl From<String> for Key {
    fn from(key: String) -> Self {
        Self::new(key)
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Key").finish_non_exhaustive()
    }
}
