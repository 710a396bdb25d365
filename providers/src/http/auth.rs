//! Which credentials an account's requests carry.

use std::env;

use serde::Deserialize;

use super::provider::Account;
use super::{Key, Provider};
use crate::SetupError;
use crate::secrets::Secrets;
use crate::wire::row::Platform;

/// The variables that hold AWS's credentials. The last is an old name that its SDK still reads.
const AWS_SECRETS: [&str; 5] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN",
    "SECRET_ACCESS_KEY",
];
/// The variables that say where to get them.
const AWS_SOURCES: [&str; 4] = [
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
];

/// How requests are authenticated, where that is not the host's usual way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Auth {
    /// Signed with AWS's usual credentials. It is for Bedrock, and the default there without a key
    /// or a base URL.
    Aws,
    /// With a token from Google's usual credentials. It is for Vertex, and the default there
    /// without a key or a base URL.
    Google,
    /// With the key as a bearer token, as Microsoft Entra needs on Azure.
    Bearer,
}

/// The variables that lead to the cloud credentials which `provider` uses, if it uses any.
pub fn credential_variables<H>(provider: &Provider<H>) -> Vec<&'static str> {
    match provider.account.chosen_auth() {
        Some(Auth::Aws) => AWS_SECRETS.into_iter().chain(AWS_SOURCES).collect(),
        Some(Auth::Google) => vec!["GOOGLE_APPLICATION_CREDENTIALS"],
        Some(Auth::Bearer) | None => Vec::new(),
    }
}

impl Account {
    /// What requests are authenticated with, if anything.
    pub(super) fn key(&self) -> Result<Option<Key>, SetupError> {
        match self.chosen_auth() {
            None => Ok(self.given_key()),
            Some(Auth::Bearer) => match self.given_key() {
                Some(key) => Ok(Some(key.bearer())),
                None => Err(SetupError::new(r#"auth = "bearer" needs a key"#)),
            },
            Some(cloud) => self.cloud_key(cloud).map(Some),
        }
    }

    pub(super) fn uses_cloud_credentials(&self) -> bool {
        matches!(self.chosen_auth(), Some(Auth::Aws | Auth::Google))
    }

    /// Adds what is known of the cloud's credentials before any are fetched. A tool may print them
    /// while this tier is still unused.
    pub(super) fn add_cloud_secrets(&self, secrets: &mut Secrets) {
        if self.chosen_auth() == Some(Auth::Aws) {
            for variable in AWS_SECRETS {
                secrets.add_key(env::var(variable).unwrap_or_default().trim());
            }
        }
    }

    /// The user's choice, or else the cloud's credentials. Unasked, those go only to the cloud's own
    /// address, and only where there is no key.
    fn chosen_auth(&self) -> Option<Auth> {
        let usual = match self.host.platform {
            Platform::Standalone => None,
            Platform::Bedrock => Some(Auth::Aws),
            Platform::Vertex { .. } => Some(Auth::Google),
        };
        let usual_key = || self.host.key_variable.map(Key::from_env);
        let has_key = || self.key.is_some() || usual_key().is_some_and(|key| key.source.is_ok());
        self.auth
            .or(usual.filter(|_| self.base_url.is_none() && !has_key()))
    }

    fn given_key(&self) -> Option<Key> {
        let variable = self.host.key_variable.filter(|_| self.base_url.is_none());
        self.key.clone().or_else(|| variable.map(Key::from_env))
    }

    fn cloud_key(&self, auth: Auth) -> Result<Key, SetupError> {
        let (word, hosts) = match auth {
            Auth::Aws => ("aws", "the provider `bedrock`"),
            _ => ("google", "the providers `vertex` and `vertex-anthropic`"),
        };
        let mistake = |what: &str| SetupError::new(format!(r#"auth = "{word}" {what}"#));
        let refresher = match (auth, self.host.platform) {
            #[cfg(feature = "bedrock")]
            (Auth::Aws, Platform::Bedrock) => Some(super::aws::refresher(self.region()?)),
            #[cfg(feature = "vertex")]
            (Auth::Google, Platform::Vertex { .. }) => Some(super::google::refresher()),
            _ => None,
        };
        let refresher = refresher.ok_or_else(|| mistake(&format!("is only for {hosts}")))?;
        if self.key.is_some() {
            return Err(mistake("uses the cloud's credentials, so it takes no key"));
        }
        Ok(Key::from_refresher(refresher))
    }
}
