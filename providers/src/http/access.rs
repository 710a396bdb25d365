//! Reaching a server that is no provider, with the same care for its key.

use std::fmt;

use reqwest::header::HeaderValue;
use reqwest::{ClientBuilder, Url};
use secrecy::ExposeSecret as _;

use super::key::{Key, Source};
use super::refresher::Credential;
use super::sender::bearer;
use super::transport::{is_loopback, reqwest_builder};
use crate::SetupError;
use crate::secrets::Secrets;

/// A server's address, and the bearer token that it takes.
#[derive(Clone)]
pub struct Access {
    url: Url,
    token: Option<Source>,
    fixed_secrets: Secrets,
}

impl Access {
    /// An error never quotes the address, which may hold a secret.
    pub fn new(url: &str, token: Option<Key>) -> Result<Self, SetupError> {
        let url = Url::parse(url)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| SetupError::new("the url does not start with http:// or https://"))?;
        if !url.username().is_empty() || url.password().is_some() {
            let mistake = "the url has a user or a password: give a bearer token instead";
            return Err(SetupError::new(mistake));
        }
        let mut fixed_secrets = Secrets::default();
        for (_, value) in url.query_pairs() {
            fixed_secrets.add_possible_key(&value);
        }
        let token = token.map(|key| key.source).transpose()?;
        if let Some(Source::Fixed(token)) = &token {
            bearer(token.expose_secret())?;
            fixed_secrets.add_key(token.expose_secret());
        }
        Ok(Self {
            url,
            token,
            fixed_secrets,
        })
    }

    /// The address.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// A client that neither retries nor follows redirects.
    pub fn client_builder(&self) -> ClientBuilder {
        let mut builder = reqwest_builder();
        if self.url.host_str().is_some_and(is_loopback) {
            builder = builder.no_proxy();
            if self.url.scheme() == "http" {
                // Loading the system's certificates is slow, and fails where there are none.
                builder = builder.tls_certs_only([]);
            }
        }
        builder
    }

    /// The `Authorization` header of the next request.
    pub async fn authorization(&self) -> Result<Option<HeaderValue>, SetupError> {
        match &self.token {
            None => Ok(None),
            Some(Source::Fixed(token)) => bearer(token.expose_secret()).map(Some),
            Some(Source::Refreshed(refresher)) => match refresher.credential().await.as_deref() {
                Ok(Credential::Token(token)) => bearer(token.expose_secret()).map(Some),
                #[cfg(feature = "bedrock")]
                Ok(Credential::Aws(_)) => Err(SetupError::new("AWS credentials are no token")),
                Err(error) => Err(SetupError::new(format!("no fresh key: {error}"))),
            },
        }
    }

    /// Removes the token from what the server said.
    pub fn mask(&self, text: &mut String) {
        self.secrets().mask(text);
    }

    /// Removes whatever may be a credential from an error.
    pub fn mask_error(&self, text: &mut String) {
        self.secrets().mask_error(text);
    }

    fn secrets(&self) -> Secrets {
        let mut secrets = self.fixed_secrets.clone();
        if let Some(Source::Refreshed(refresher)) = &self.token {
            refresher.add_recent_secrets(&mut secrets);
        }
        secrets
    }
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Access").finish_non_exhaustive()
    }
}
