//! Google's usual credentials, as gcp_auth finds them.

use std::pin::pin;

use futures_util::future::{Either, select};
use gcp_auth::Error;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

use super::refresher::{CLOUD_LIFETIME, Credential, FetchError, Fetched, Refresher};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";

pub(super) fn refresher() -> Refresher {
    Refresher::new(Some(CLOUD_LIFETIME), fetch_apart)
}

/// gcp_auth blocks while `gcloud` runs, and panics on some key files. So it gets a thread of its
/// own, which stops when this future is dropped.
async fn fetch_apart() -> Result<Fetched, FetchError> {
    let (_waiting, abandoned) = oneshot::channel::<()>();
    let runtime = Handle::current();
    let fetching =
        spawn_blocking(
            move || match runtime.block_on(select(pin!(fetch()), abandoned)) {
                Either::Left((fetched, _)) => fetched.map_err(|error| explain(&error)),
                Either::Right(_) => Err("nobody is waiting for them".to_owned()),
            },
        );
    let unusable = |_| Err("they could not be used".to_owned());
    let fetched = fetching.await.unwrap_or_else(unusable);
    fetched.map_err(|why| format!("Google credentials: {why}").into())
}

/// The provider is made afresh, since it would give again a token that was refused.
async fn fetch() -> Result<Fetched, Error> {
    let token = gcp_auth::provider().await?.token(&[SCOPE]).await?;
    Ok(Fetched {
        credential: Credential::token(token.as_str()),
        expires: token.expires_at().try_into().ok(),
    })
}

fn explain(error: &Error) -> String {
    match error {
        Error::NoAuthMethod(gcloud, metadata, own_file) => format!(
            "GOOGLE_APPLICATION_CREDENTIALS is not set, and these failed: gcloud's file ({}), the \
             metadata server ({}), gcloud itself ({})",
            explain(own_file),
            explain(metadata),
            explain(gcloud),
        ),
        // The cause may quote a secret from the JSON.
        Error::Json(what, _) => (*what).to_owned(),
        other => other.to_string(),
    }
}
