//! Where a tier's key comes from.

use std::error::Error;
use std::pin::Pin;
use std::sync::Arc;
use std::{env, fmt};

use secrecy::SecretString;

use crate::SetupError;

type Fetched = Result<String, Box<dyn Error + Send + Sync>>;
pub(super) type Fetch =
    Arc<dyn Fn() -> Pin<Box<dyn Future<Output = Fetched> + Send>> + Send + Sync>;

/// An API key. It is sent only to its own provider, and appears in no output.
#[derive(Clone)]
pub struct Key {
    pub(super) source: Result<Source, SetupError>,
    pub(super) always_bearer: bool,
}

#[derive(Clone)]
pub(super) enum Source {
    Fixed(SecretString),
    Refreshed(Fetch),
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
    /// An error fails the attempt as [`Auth`](crate::Reason::Auth).
    pub fn refreshed<F, Fut>(fetch: F) -> Self
    where
        F: Fn() -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<String, Box<dyn Error + Send + Sync>>> + Send + 'static,
    {
        Self {
            source: Ok(Source::Refreshed(Arc::new(move || Box::pin(fetch())))),
            always_bearer: false,
        }
    }

    /// Sends it as a bearer token whatever the host's habit, as Microsoft Entra and Vertex AI need.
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
