//! Where a tier's key comes from.

use std::collections::VecDeque;
use std::error::Error;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{env, fmt};

use secrecy::{ExposeSecret as _, SecretString};
use tokio::time::Instant;

use crate::SetupError;
use crate::secrets::Secrets;

/// How many of a refreshed key's values are still masked.
const RECENT_KEYS: usize = 64;

type FetchError = Box<dyn Error + Send + Sync>;
type Fetching = Pin<Box<dyn Future<Output = Result<String, FetchError>> + Send>>;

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

/// Fetches a key that changes. An earlier value may still be valid, so the last few are kept, to
/// be masked.
pub(super) struct Refresher {
    fetch: Box<dyn Fn() -> Fetching + Send + Sync>,
    /// The one that was used last is last.
    recent: Mutex<VecDeque<Arc<SecretString>>>,
    /// How long a value is used for, if it is used for more than one request.
    lifetime: Option<Duration>,
    /// Locked during a fetch, so that requests which come together share one.
    kept: tokio::sync::Mutex<Option<Kept>>,
}

struct Kept {
    key: Arc<SecretString>,
    since: Instant,
}

impl Refresher {
    /// The key for the next request.
    pub(super) async fn key(&self) -> Result<Arc<SecretString>, FetchError> {
        let Some(lifetime) = self.lifetime else {
            return self.fetch().await;
        };
        let mut kept = self.kept.lock().await;
        if let Some(Kept { key, since }) = &*kept
            && since.elapsed() < lifetime
        {
            return Ok(key.clone());
        }
        let key = self.fetch().await?;
        *kept = Some(Kept {
            key: key.clone(),
            since: Instant::now(),
        });
        Ok(key)
    }

    pub(super) fn keeps_keys(&self) -> bool {
        self.lifetime.is_some()
    }

    /// Stops using a key that was refused, unless another request has already replaced it.
    pub(super) async fn give_up(&self, refused: &Arc<SecretString>) {
        let mut kept = self.kept.lock().await;
        kept.take_if(|kept| Arc::ptr_eq(&kept.key, refused));
    }

    async fn fetch(&self) -> Result<Arc<SecretString>, FetchError> {
        let key: Arc<SecretString> = Arc::new((self.fetch)().await?.trim().into());
        let mut recent = self.recent();
        recent.retain(|known| known.expose_secret() != key.expose_secret());
        if recent.len() == RECENT_KEYS {
            recent.pop_front();
        }
        recent.push_back(key.clone());
        Ok(key)
    }

    pub(super) fn add_recent_keys(&self, secrets: &mut Secrets) {
        for key in self.recent().iter() {
            secrets.add_shared_key(key.clone());
        }
    }

    fn recent(&self) -> MutexGuard<'_, VecDeque<Arc<SecretString>>> {
        self.recent.lock().unwrap_or_else(PoisonError::into_inner)
    }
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
        let refresher = Refresher {
            // Boxed so that the future's type stays out of `Key`'s.
            fetch: Box::new(move || Box::pin(fetch())),
            recent: Mutex::default(),
            lifetime,
            kept: tokio::sync::Mutex::default(),
        };
        Self {
            source: Ok(Source::Refreshed(Arc::new(refresher))),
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
