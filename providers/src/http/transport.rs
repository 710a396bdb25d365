//! The HTTP client that carries an account's requests.

use std::error::Error;
use std::net::IpAddr;
use std::time::Duration;

use bytes::Bytes;
use http::Uri;
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper_util::client::proxy::matcher::Matcher;
use reqwest::ClientBuilder;

use super::causes::{connection_failure, with_causes};
use super::{direct, shortage};
use crate::{Failure, Reason};

pub(super) const PRODUCT: &str = concat!("tierline/", env!("CARGO_PKG_VERSION"));

pub(super) type Request = http::Request<Bytes>;
pub(super) type Response = http::Response<Either<Incoming, reqwest::Body>>;

pub(super) enum Transport {
    Direct(Box<direct::Client>),
    /// The caller's own client, or one that goes through a proxy.
    Reqwest(reqwest::Client),
}

/// Why a request has no response.
pub(super) enum Unanswered {
    /// A connection took the request, and then failed.
    Broken(Failure),
    Failed(Failure),
}

impl Transport {
    pub(super) fn new(uri: &Uri, connect_timeout: Duration) -> Result<Self, Failure> {
        let host = uri.host().unwrap_or_default();
        if is_loopback(host) || Matcher::from_system().intercept(uri).is_none() {
            let client =
                direct::Client::new(uri, connect_timeout).map_err(|error| unbuilt(&*error))?;
            return Ok(Self::Direct(Box::new(client)));
        }
        let client = reqwest_builder().connect_timeout(connect_timeout).build();
        client.map(Self::Reqwest).map_err(|error| unbuilt(&error))
    }

    pub(super) async fn send(&self, request: Request) -> Result<Response, Unanswered> {
        match self {
            Self::Direct(client) => {
                Ok(client.send(request.map(Full::new)).await?.map(Either::Left))
            }
            // Boxed, so that it adds nothing to the size of this future.
            Self::Reqwest(client) => Box::pin(send_with_reqwest(client, request)).await,
        }
    }
}

async fn send_with_reqwest(
    client: &reqwest::Client,
    request: Request,
) -> Result<Response, Unanswered> {
    let unanswered = |error: reqwest::Error| {
        if error.is_request() && !error.is_connect() {
            Unanswered::Broken(connection_failure(&error.without_url()))
        } else {
            Unanswered::Failed(connection_failure(&error.without_url()))
        }
    };
    let request = reqwest::Request::try_from(request).map_err(unanswered)?;
    let url = request.url().clone();
    let response = client.execute(request).await.map_err(unanswered)?;
    // A caller's client may have followed one.
    if *response.url() != url {
        return Err(Unanswered::Failed(redirected()));
    }
    Ok(http::Response::from(response).map(Either::Right))
}

pub(super) fn redirected() -> Failure {
    let message = "the server redirected, which is never followed";
    Failure::new(Reason::BadRequest, message)
}

fn unbuilt(error: &(dyn Error + 'static)) -> Failure {
    if shortage::caused(error) || shortage::is_present() {
        shortage::failure(&with_causes(error))
    } else {
        Failure::new(Reason::BadRequest, with_causes(error))
    }
}

/// A client that neither retries nor follows redirects.
pub(super) fn reqwest_builder() -> ClientBuilder {
    reqwest::Client::builder()
        .user_agent(PRODUCT)
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
}

/// Such a host is never reached through a proxy.
pub(super) fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}
