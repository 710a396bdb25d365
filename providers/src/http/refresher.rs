//! Credentials that change: fetching them, keeping them, and remembering them to be masked.

use std::collections::VecDeque;
use std::error::Error;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use secrecy::{ExposeSecret as _, SecretString};
use tokio::time::Instant;

#[cfg(feature = "bedrock")]
use super::aws::Signer;
use crate::secrets::Secrets;

/// How many of the latest secrets are still masked.
const RECENT_SECRETS: usize = 64;
/// How long before it expires a credential is replaced, so that it outlasts its request's journey.
const MARGIN: Duration = Duration::from_mins(1);
/// How long a cloud's credentials are kept at most. Their source may have new ones by then.
pub(super) const CLOUD_LIFETIME: Duration = Duration::from_mins(15);

pub(super) type FetchError = Box<dyn Error + Send + Sync>;
type Fetching = Pin<Box<dyn Future<Output = Result<Fetched, FetchError>> + Send>>;

/// What shows that a request is allowed.
pub(super) enum Credential {
    Token(Arc<SecretString>),
    #[cfg(feature = "bedrock")]
    Aws(Signer),
}

impl Credential {
    pub(super) fn token(token: &str) -> Self {
        Self::Token(Arc::new(token.into()))
    }

    fn secrets(&self) -> Vec<Arc<SecretString>> {
        match self {
            Self::Token(token) => vec![token.clone()],
            #[cfg(feature = "bedrock")]
            Self::Aws(signer) => signer.secrets(),
        }
    }
}

pub(super) struct Fetched {
    pub(super) credential: Credential,
    pub(super) expires: Option<SystemTime>,
}

impl From<Credential> for Fetched {
    fn from(credential: Credential) -> Self {
        Self {
            credential,
            expires: None,
        }
    }
}

pub(super) struct Refresher {
    fetch: Box<dyn Fn() -> Fetching + Send + Sync>,
    /// An earlier value may still be valid. The one that was used last is last.
    recent: Mutex<VecDeque<Arc<SecretString>>>,
    /// How long a value is used for, if it is used for more than one request.
    lifetime: Option<Duration>,
    /// Locked during a fetch, so that requests which come together share one.
    kept: tokio::sync::Mutex<Option<Kept>>,
}

struct Kept {
    credential: Arc<Credential>,
    since: Instant,
    lifetime: Duration,
}

impl Refresher {
    pub(super) fn new<F, Fut>(lifetime: Option<Duration>, fetch: F) -> Self
    where
        F: Fn() -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Fetched, FetchError>> + Send + 'static,
    {
        Self {
            // Boxed so that the future's type stays out of this one.
            fetch: Box::new(move || Box::pin(fetch())),
            recent: Mutex::default(),
            lifetime,
            kept: tokio::sync::Mutex::default(),
        }
    }

    /// The credential for the next request.
    pub(super) async fn credential(&self) -> Result<Arc<Credential>, FetchError> {
        let Some(lifetime) = self.lifetime else {
            return Ok(Arc::new(self.fetch().await?.credential));
        };
        let mut kept = self.kept.lock().await;
        if let Some(kept) = &*kept
            && kept.since.elapsed() < kept.lifetime
        {
            return Ok(kept.credential.clone());
        }
        let fetched = self.fetch().await?;
        let credential = Arc::new(fetched.credential);
        *kept = Some(Kept {
            credential: credential.clone(),
            since: Instant::now(),
            lifetime: lifetime.min(fetched.expires.map_or(Duration::MAX, time_left)),
        });
        Ok(credential)
    }

    pub(super) fn keeps_credentials(&self) -> bool {
        self.lifetime.is_some()
    }

    /// Stops using a credential that was refused, unless another request has already replaced it.
    pub(super) async fn give_up(&self, refused: &Arc<Credential>) {
        let mut kept = self.kept.lock().await;
        kept.take_if(|kept| Arc::ptr_eq(&kept.credential, refused));
    }

    async fn fetch(&self) -> Result<Fetched, FetchError> {
        let fetched = (self.fetch)().await?;
        let mut recent = self.recent();
        for secret in fetched.credential.secrets() {
            recent.retain(|known| known.expose_secret() != secret.expose_secret());
            if recent.len() == RECENT_SECRETS {
                recent.pop_front();
            }
            recent.push_back(secret);
        }
        Ok(fetched)
    }

    pub(super) fn add_recent_secrets(&self, secrets: &mut Secrets) {
        for secret in self.recent().iter() {
            secrets.add_shared_key(secret.clone());
        }
    }

    fn recent(&self) -> MutexGuard<'_, VecDeque<Arc<SecretString>>> {
        self.recent.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn time_left(expires: SystemTime) -> Duration {
    let left = expires.duration_since(SystemTime::now());
    left.unwrap_or_default().saturating_sub(MARGIN)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_credential_is_replaced_before_it_expires_or_when_it_is_old() {
        for (valid_minutes, kept_minutes) in [(5, 4), (60, 15)] {
            let refresher = Refresher::new(Some(CLOUD_LIFETIME), move || async move {
                Ok(Fetched {
                    credential: Credential::token("token"),
                    expires: Some(SystemTime::now() + Duration::from_mins(valid_minutes)),
                })
            });
            let first = refresher.credential().await.unwrap();
            let is_first = async || Arc::ptr_eq(&first, &refresher.credential().await.unwrap());
            let a_while = Duration::from_secs(30);
            tokio::time::advance(Duration::from_mins(kept_minutes) - a_while).await;
            assert!(is_first().await);
            tokio::time::advance(a_while).await;
            assert!(!is_first().await);
        }
    }
}
