//! The reasoning of a translated reply, packed for a client to carry.
//!
//! Claude and Gemini want their signatures back in a tool loop. The client's protocol has no place
//! for another's, so they travel in the one opaque string that it does have.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::{Deserialize, Serialize};

use crate::Reply;
use crate::reply::{Body, Echo, Origin, Part};

/// A reply without its text and calls, which the client sends back by themselves.
#[derive(Serialize, Deserialize)]
pub(super) struct Parcel {
    origin: Origin,
    parts: Vec<(Place, Echo)>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Place {
    Text,
    Call,
    Reasoning,
}

impl Parcel {
    /// `None` if the reply has nothing that its issuer would miss.
    pub(super) fn pack(reply: &Reply) -> Option<String> {
        let origin = reply.origin.clone()?;
        let has_more_than_ids = |part: &Part| part.echo.keys().any(|name| name != "id");
        if reply.calls().next().is_none() || !reply.parts.iter().any(has_more_than_ids) {
            return None;
        }
        let parts = reply.parts.iter().map(|part| {
            let place = match part.body {
                Body::Text { .. } => Place::Text,
                Body::Call(_) => Place::Call,
                Body::Reasoning => Place::Reasoning,
            };
            (place, part.echo.clone())
        });
        let parts = parts.collect();
        Some(BASE64.encode(serde_json::to_vec(&Self { origin, parts }).ok()?))
    }

    pub(super) fn unpack(packed: &str) -> Option<Self> {
        serde_json::from_slice(&BASE64.decode(packed).ok()?).ok()
    }

    /// Puts the reasoning back among the text and the calls of `bare`.
    pub(super) fn restore(self, bare: Reply) -> Reply {
        let (calls, texts): (Vec<Part>, Vec<Part>) = bare
            .parts
            .into_iter()
            .partition(|part| part.as_call().is_some());
        let (mut calls, mut texts) = (calls.into_iter(), texts.into_iter());
        let mut parts = Vec::new();
        for (place, echo) in self.parts {
            let body = match place {
                Place::Text => texts.next().map(|part| part.body),
                Place::Call => calls.next().map(|part| part.body),
                Place::Reasoning => Some(Body::Reasoning),
            };
            parts.extend(body.map(|body| Part { body, echo }));
        }
        parts.extend(texts.chain(calls));
        Reply {
            parts,
            origin: Some(self.origin),
            ..Reply::default()
        }
    }
}
