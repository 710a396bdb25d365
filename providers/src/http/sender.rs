//! One HTTP exchange, with everything that can be prepared once already prepared.

use std::borrow::Cow;
use std::error::Error;
use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use http::header::{
    ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue,
    USER_AGENT,
};
use http::{Method, Uri};
use percent_encoding::percent_decode_str;
use reqwest::Url;
use secrecy::ExposeSecret as _;

use super::key::Source;
use super::provider::Account;
use super::refresher::{Credential, FetchError, Refresher};
use super::response::{error_body, read, rejection};
use super::transport::{self, Request};
use super::{hints, passed_on, shortage};
use crate::secrets::Secrets;
use crate::wire::row::Platform;
use crate::wire::{Decoder, Target};
use crate::{Exchange, Failure, Reason, Reply, SetupError};

const MAX_MESSAGE_BYTES: usize = 2000;
/// With those that are added on the way out, so that no request's map has to grow.
const LIKELY_HEADERS: usize = 12;

pub(super) struct Sender {
    pub(super) target: Target,
    fixed_secrets: Secrets,
    account: Account,
    uri: Uri,
    headers: HeaderMap,
    key_header: Option<&'static str>,
    refresh: Option<Arc<Refresher>>,
}

impl Sender {
    pub(super) fn new(account: &Account, target: Target) -> Result<Self, SetupError> {
        let mut secrets = Secrets::default();
        let mut headers = HeaderMap::with_capacity(LIKELY_HEADERS);
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        // A caller's client has its own.
        if account.own_client.is_none() {
            headers.insert(ACCEPT, HeaderValue::from_static("*/*"));
            headers.insert(USER_AGENT, HeaderValue::from_static(transport::PRODUCT));
        }
        for (name, value) in account.host.protocol.headers(&target) {
            headers.insert(*name, HeaderValue::from_static(value));
        }

        let mut url = account.address(&target)?;
        for (_, value) in url.query_pairs() {
            secrets.add_possible_key(&value);
        }
        if let Some(login) = take_login(&mut url, &mut secrets) {
            headers.insert(AUTHORIZATION, sensitive(&login, "the URL's password")?);
        }
        let uri = Uri::try_from(url.as_str())
            .map_err(|error| SetupError::new(format!("the address cannot be sent: {error}")))?;

        let key = account.key()?;
        account.add_cloud_secrets(&mut secrets);
        let key_header = account
            .host
            .key_header
            .filter(|_| !key.as_ref().is_some_and(|key| key.always_bearer));
        let mut refresh = None;
        match key.map(|key| key.source).transpose()? {
            Some(Source::Fixed(key)) => {
                secrets.add_key(key.expose_secret());
                authorize(key.expose_secret(), key_header, &mut headers)?;
            }
            Some(Source::Refreshed(refresher)) => refresh = Some(refresher),
            None => {}
        }

        for (name, value) in &account.headers {
            let legal = HeaderName::try_from(name);
            let name = legal
                .map_err(|_| SetupError::new(format!("{name:?} is not a legal header name")))?;
            secrets.add_possible_key(value.expose_secret());
            let value = sensitive(value.expose_secret(), &format!("the header `{name}`"))?;
            headers.insert(name, value);
        }
        if account.uses_cloud_credentials() && headers.contains_key(AUTHORIZATION) {
            return Err(SetupError::new(
                "the cloud's credentials would replace the header `authorization`: give a key",
            ));
        }
        // A shortage is no fault in the set-up. Each request tries again, and reports it.
        if let Err(failure) = account.pool(&uri)
            && !failure.blameless
        {
            return Err(SetupError::new(failure.message));
        }
        Ok(Self {
            target,
            fixed_secrets: secrets,
            account: account.clone(),
            uri,
            headers,
            key_header,
            refresh,
        })
    }

    /// All that must be masked now.
    pub(super) fn secrets(&self) -> Cow<'_, Secrets> {
        let mut secrets = Cow::Borrowed(&self.fixed_secrets);
        if let Some(refresher) = &self.refresh {
            refresher.add_recent_secrets(secrets.to_mut());
        }
        secrets
    }

    pub(super) async fn send(&self, exchange: &Exchange<'_>) -> Result<Reply, Failure> {
        if let Err(error) = self.target.check_exchange(exchange) {
            return Err(Failure::new(Reason::CannotExpress, error.to_string()));
        }
        let result = self.send_once(exchange).await;
        let refresher = self.refresh.as_deref();
        if refuses_the_key(&result) && refresher.is_some_and(Refresher::keeps_credentials) {
            // Boxed, so that it adds nothing to the size of this future.
            return Box::pin(self.send_once(exchange)).await;
        }
        result
    }

    async fn send_once(&self, exchange: &Exchange<'_>) -> Result<Reply, Failure> {
        let mut request = Request::new(self.target.encode(exchange));
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.uri.clone();
        *request.headers_mut() = self.headers.clone();
        let original = self.target.original(exchange);
        if let Some(original) = original {
            passed_on::adapt(&mut request, original, &self.target);
        }
        let authenticated = self.authenticate(&mut request).await;
        // After any signature, since a proxy may change these headers.
        #[cfg(feature = "inbound")]
        passed_on::add_trace(request.headers_mut());
        // Taken after the refresh, so that this request's own key is among them.
        let secrets = self.secrets();
        let result = match authenticated {
            Ok(credential) => {
                let result = self.post(request, exchange, &secrets).await;
                if refuses_the_key(&result)
                    && let (Some(refresher), Some(credential)) = (&self.refresh, credential)
                {
                    refresher.give_up(&credential).await;
                }
                result
            }
            Err(failure) => Err(failure),
        };
        result.map_err(|mut failure| {
            let message = &mut failure.message;
            secrets.mask_error(message);
            message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
            match original {
                Some(original) => passed_on::excuse(failure, original),
                None => failure,
            }
        })
    }

    /// Adds a credential that changes, and gives it. This comes last, as a signature must cover the
    /// body.
    async fn authenticate(
        &self,
        request: &mut Request,
    ) -> Result<Option<Arc<Credential>>, Failure> {
        let Some(refresher) = &self.refresh else {
            return Ok(None);
        };
        let credential = refresher.credential().await;
        let credential = credential.map_err(|error| no_key(&*error))?;
        self.present(&credential, request)
            .map_err(|error| no_key(&*error))?;
        Ok(Some(credential))
    }

    fn present(&self, credential: &Credential, request: &mut Request) -> Result<(), FetchError> {
        match credential {
            Credential::Token(key) => {
                authorize(key.expose_secret(), self.key_header, request.headers_mut())?;
                Ok(())
            }
            #[cfg(feature = "bedrock")]
            Credential::Aws(signer) => signer.sign(request, std::time::SystemTime::now()),
        }
    }

    /// Adds what the provider cannot know about a set-up mistake.
    fn with_likely_cause(&self, mut failure: Failure) -> Failure {
        let is_keyless =
            self.refresh.is_none() && !self.headers.values().any(HeaderValue::is_sensitive);
        match failure.status {
            Some(404 | 405) => {
                let path = self.uri.path();
                failure.message +=
                    &format!(" (from POST {path}: check the model, base_url and provider)");
            }
            Some(401 | 403) if is_keyless => {
                failure.message += match self.account.host.platform {
                    Platform::Standalone => " (no key was sent)",
                    _ => " (no key was sent: with a base_url, the cloud's credentials need `auth`)",
                };
            }
            _ => {}
        }
        failure
    }

    async fn post(
        &self,
        request: Request,
        exchange: &Exchange<'_>,
        secrets: &Secrets,
    ) -> Result<Reply, Failure> {
        let pool = self.account.pool(&self.uri)?;
        let mut response = self.account.pools.send(&pool, request).await?;
        let mut request_id = hints::request_id(response.headers());
        if let Some(id) = &mut request_id {
            secrets.mask(id);
        }
        exchange.report_response(response.status().as_u16(), request_id);
        if response.status().is_redirection() {
            return Err(transport::redirected());
        }
        if !response.status().is_success() {
            let body = error_body(&mut response).await;
            let protocol = self.target.host.protocol;
            if !protocol.holds_a_reply(&body, exchange) {
                return Err(self.with_likely_cause(rejection(protocol, &response, &body)));
            }
            let mut decoder = Decoder::new(&self.target, exchange, secrets, false);
            decoder.feed(body.as_bytes())?;
            return decoder.finish();
        }
        // Some servers ignore the request's wish, in either direction.
        let content_type = hints::text(response.headers(), CONTENT_TYPE).unwrap_or_default();
        let streamed = content_type.contains("event-stream")
            || content_type.contains("amazon.eventstream")
            || (self.target.streams(exchange) && !content_type.contains("json"));
        let decoder = Decoder::new(&self.target, exchange, secrets, streamed);
        read(response, decoder, exchange).await
    }
}

/// An error inside a stream has no status, and does not count: output may have been shown.
fn refuses_the_key(result: &Result<Reply, Failure>) -> bool {
    matches!(result, Err(failure) if failure.reason == Reason::Auth && failure.status.is_some())
}

/// Moves `user:password@` out of the URL and into the value of an `Authorization` header.
fn take_login(url: &mut Url, secrets: &mut Secrets) -> Option<String> {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let user = decode(url.username());
    let password = decode(url.password().unwrap_or_default());
    if user.is_empty() && password.is_empty() {
        return None;
    }
    url.set_username("").and(url.set_password(None)).ok()?;
    let token = BASE64.encode(format!("{user}:{password}"));
    secrets.add_key(&password);
    secrets.add_key(&token);
    Some(format!("Basic {token}"))
}

fn authorize(
    key: &str,
    header: Option<&'static str>,
    headers: &mut HeaderMap,
) -> Result<(), SetupError> {
    match header {
        Some(name) => headers.insert(name, sensitive(key, "the key")?),
        None => headers.insert(AUTHORIZATION, bearer(key)?),
    };
    Ok(())
}

pub(super) fn bearer(key: &str) -> Result<HeaderValue, SetupError> {
    sensitive(&format!("Bearer {key}"), "the key")
}

pub(super) fn sensitive(value: &str, what: &str) -> Result<HeaderValue, SetupError> {
    let illegal = |_| SetupError::new(format!("{what} holds a character that a header cannot"));
    let mut value = HeaderValue::from_str(value).map_err(illegal)?;
    value.set_sensitive(true);
    Ok(value)
}

fn no_key(error: &(dyn Error + 'static)) -> Failure {
    let message = format!("no fresh key: {error}");
    if shortage::caused(error) {
        shortage::failure(&message)
    } else {
        Failure::new(Reason::Unavailable, message)
    }
}
