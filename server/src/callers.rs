//! Who sent a request, and what they may do.

use std::net::IpAddr;
use std::sync::Arc;

use axum::http::HeaderMap;
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::uri::Authority;
use sha2::{Digest as _, Sha256};
use subtle::ConstantTimeEq as _;
use tierline::config::{Client, Config};
use tierline::record::Start;
use tierline::relay::{ItemCache, RelayError, Route};
use tierline::{Budget, Error, Record};

use crate::headers::text;
use crate::rate::Rate;

type KeyDigest = [u8; 32];

pub(crate) enum Callers {
    /// The file has no client, so any program on this machine is served.
    Anyone(Arc<Caller>),
    Clients(Vec<(KeyDigest, Arc<Caller>)>),
}

#[derive(Default)]
pub(crate) struct Caller {
    client: Option<Client>,
    pub(crate) budget: Option<Budget>,
    pub(crate) items: ItemCache,
    rate: Option<Arc<Rate>>,
}

impl Callers {
    /// A client that was in the `earlier` file keeps its items, and what it has used of its rate.
    pub(crate) fn new(
        clients: Vec<Client>,
        config: &Config,
        earlier: Option<&Self>,
    ) -> Result<Self, Error> {
        if clients.is_empty() {
            let known = earlier.and_then(|earlier| earlier.find(None));
            return Ok(Self::Anyone(known.cloned().unwrap_or_default()));
        }
        let mut callers = Vec::new();
        for client in clients {
            let known = earlier.and_then(|earlier| earlier.find(Some(&client.id)));
            let rate = client.requests_per_minute.map(|limit| {
                let kept = known.and_then(|known| known.rate.clone());
                let kept = kept.filter(|rate| rate.per_minute == limit);
                kept.unwrap_or_else(|| Arc::new(Rate::new(limit)))
            });
            let budget = client.budget.as_deref().map(|id| config.budget(id));
            let key = digest(client.key());
            let caller = Caller {
                budget: budget.transpose()?.cloned(),
                items: known.map(|known| known.items.clone()).unwrap_or_default(),
                rate,
                client: Some(client),
            };
            callers.push((key, Arc::new(caller)));
        }
        Ok(Self::Clients(callers))
    }

    pub(crate) fn are_anyone(&self) -> bool {
        matches!(self, Self::Anyone(_))
    }

    pub(crate) fn identify(&self, headers: &HeaderMap) -> Result<Arc<Caller>, RelayError> {
        match self {
            Self::Anyone(anyone) if is_from_this_machine(headers) => Ok(anyone.clone()),
            Self::Anyone(_) => Err(RelayError::new(
                403,
                "with no [[client]] in its file, this server answers only requests to localhost, \
                 and none from a web page",
            )),
            Self::Clients(clients) => {
                let mut found = None;
                // Every client is compared, so that the time tells nothing about any key.
                for key in keys(headers).map(digest) {
                    for (known, caller) in clients {
                        if known.ct_eq(&key).into() {
                            found = found.or(Some(caller));
                        }
                    }
                }
                let why =
                    "the key is missing or unknown: send it as a bearer token or as x-api-key";
                found.cloned().ok_or_else(|| RelayError::new(401, why))
            }
        }
    }

    /// The grants that the client of a turn holds now, if a client started it.
    pub(crate) fn grants_now(&self, turn: &Record) -> Option<Vec<String>> {
        let owner = self.find(Some(turn.start()?.client.as_deref()?));
        Some(owner.map(|it| it.grants().to_vec()).unwrap_or_default())
    }

    fn find(&self, id: Option<&str>) -> Option<&Arc<Caller>> {
        match self {
            Self::Anyone(anyone) => id.is_none().then_some(anyone),
            Self::Clients(clients) => {
                let mut callers = clients.iter().map(|(_, caller)| caller);
                callers.find(|caller| caller.id() == id)
            }
        }
    }
}

impl Caller {
    pub(crate) fn id(&self) -> Option<&str> {
        self.client.as_ref().map(|client| &*client.id)
    }

    pub(crate) fn grants(&self) -> &[String] {
        self.client.as_ref().map_or(&[], |client| &client.grants)
    }

    pub(crate) fn may_decide(&self) -> bool {
        self.client.as_ref().is_none_or(|client| client.may_decide)
    }

    pub(crate) fn may_see(&self, turn: &Start) -> bool {
        self.may_decide() || turn.client.as_deref() == self.id()
    }

    pub(crate) fn may_use(&self, route: &Route) -> bool {
        let allowed = self.client.as_ref().and_then(|it| it.routes.as_ref());
        allowed.is_none_or(|models| models.iter().any(|model| model == route.model()))
    }

    /// Counts a request against the caller's rate.
    pub(crate) fn spend_request(&self) -> Result<(), RelayError> {
        let Some(rate) = &self.rate else {
            return Ok(());
        };
        rate.spend().map_err(|wait| {
            let why = format!("this key may send {} requests a minute", rate.per_minute);
            RelayError::new(429, why).with_retry_after(wait)
        })
    }
}

/// Digests have one length, so comparing them does not tell a key's.
fn digest(key: &str) -> KeyDigest {
    Sha256::digest(key).into()
}

/// Some clients send both headers, with a placeholder in one.
fn keys(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let bearer = text(headers, AUTHORIZATION.as_str())
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, key)| key.trim());
    bearer.into_iter().chain(text(headers, "x-api-key"))
}

/// A web page can make a browser send requests here, even under a name of its own that it points at
/// loopback. It cannot choose these two headers.
fn is_from_this_machine(headers: &HeaderMap) -> bool {
    let Some(host) = text(headers, HOST.as_str()) else {
        return false;
    };
    let is_loopback = host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host();
        let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
        name.eq_ignore_ascii_case("localhost") || address.is_ok_and(|it| it.is_loopback())
    });
    let origin = headers.get(ORIGIN);
    is_loopback && origin.is_none_or(|origin| *origin == format!("http://{host}"))
}
