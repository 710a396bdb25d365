//! An account at a host: its address, key and connections.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use http::Uri;
use secrecy::SecretString;

use super::pool::{Pool, Pools};
use super::transport::Transport;
use super::{Auth, HttpModel, Key};
use crate::host::Host;
use crate::wire::row::Row;
use crate::{Failure, Model};

/// An account at a [`Host`]. The models made from one provider share its connections.
///
/// Nothing here fails: a bad URL or an unset key is reported when the agent is built, or by the
/// first direct call, before any request.
#[derive(Clone)]
pub struct Provider<H> {
    pub(super) account: Account,
    host: PhantomData<H>,
}

#[derive(Clone)]
pub(super) struct Account {
    pub(super) host: &'static Row,
    /// Secret because it may hold a password.
    pub(super) base_url: Option<SecretString>,
    pub(super) region: Option<String>,
    pub(super) project: Option<String>,
    pub(super) key: Option<Key>,
    pub(super) auth: Option<Auth>,
    pub(super) headers: Vec<(String, SecretString)>,
    connect_timeout: Duration,
    pub(super) own_client: Option<reqwest::Client>,
    pub(super) pools: Pools,
}

impl<H: Host> Provider<H> {
    /// The host at its usual address, with the key in its usual environment variable. Bedrock and
    /// Vertex use their cloud's usual credentials where there is no key.
    pub fn new(host: H) -> Self {
        let account = Account {
            host: host.any().0,
            base_url: None,
            region: None,
            project: None,
            key: None,
            auth: None,
            headers: Vec::new(),
            connect_timeout: Duration::from_secs(10),
            own_client: None,
            pools: Pools::default(),
        };
        Self {
            account,
            host: PhantomData,
        }
    }

    /// Uses another address, which includes the version segment (`/v1`). The usual key variable and
    /// a cloud's usual credentials are then not read, so nothing secret goes there unless
    /// [`key`](Self::key) or [`auth`](Self::auth) says so.
    #[must_use]
    pub fn base_url(mut self, url: impl Into<String>) -> Self {
        self.account.base_url = Some(url.into().into());
        self.account.pools = Pools::default();
        self
    }

    /// Sets the key: a string, or a [`Key`] from elsewhere.
    #[must_use]
    pub fn key(mut self, key: impl Into<Key>) -> Self {
        self.account.key = Some(key.into());
        self
    }

    /// Chooses how requests are authenticated.
    #[must_use]
    pub fn auth(mut self, auth: Auth) -> Self {
        self.account.auth = Some(auth);
        self
    }

    /// Sets the region on Bedrock or Vertex, such as `eu-west-1` or `global`.
    #[must_use]
    pub fn region(mut self, region: impl Into<String>) -> Self {
        self.account.region = Some(region.into());
        self
    }

    /// Sets the Google Cloud project on Vertex.
    #[must_use]
    pub fn project(mut self, project: impl Into<String>) -> Self {
        self.account.project = Some(project.into());
        self
    }

    /// Adds a header to every request.
    #[must_use]
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.account
            .headers
            .push((name.into(), value.into().into()));
        self
    }

    /// Limits the time to connect. The default is 10 seconds.
    #[must_use]
    pub fn connect_timeout(mut self, limit: Duration) -> Self {
        self.account.connect_timeout = limit;
        self.account.pools = Pools::default();
        self
    }

    /// Sends through your own reqwest 0.13 client, with its own connect timeout.
    ///
    /// Build it with `redirect(Policy::none())`. tierline fails an attempt that was redirected, but
    /// by then the client has already sent the request on.
    #[must_use]
    pub fn http_client(mut self, client: reqwest::Client) -> Self {
        self.account.own_client = Some(client);
        self.account.pools = Pools::default();
        self
    }

    /// A model on this account, ready to be a tier.
    pub fn model<M: Model>(&self, model: M) -> HttpModel<H::Level<M>, M> {
        HttpModel::new(self.account.clone(), model)
    }
}

impl Account {
    /// The same address and connections, with `key` sent in the way that this account's is.
    pub(super) fn for_key(&self, key: &str) -> Self {
        let mut account = self.clone();
        account.key = Some(Key {
            always_bearer: self.key.as_ref().is_some_and(|usual| usual.always_bearer),
            ..Key::new(key)
        });
        // It takes the place of a cloud's credentials too.
        account.auth.take_if(|auth| *auth != Auth::Bearer);
        // A key that was set as a header would win over the new one.
        let key_header = self.host.key_header.unwrap_or("authorization");
        account
            .headers
            .retain(|(name, _)| !name.eq_ignore_ascii_case(key_header));
        account
    }

    pub(super) fn pool(&self, uri: &Uri) -> Result<Arc<Pool>, Failure> {
        self.pools.pool(uri, || match &self.own_client {
            Some(client) => Ok(Transport::Reqwest(client.clone())),
            None => Transport::new(uri, self.connect_timeout),
        })
    }
}

impl<H> fmt::Debug for Provider<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Provider")
            .field("host", &self.account.host.name)
            .finish_non_exhaustive()
    }
}
