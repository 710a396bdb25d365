//! What a tier's HTTP request takes over from a client's.

use http::header::{HeaderMap, HeaderValue};

use super::transport::Request;
use crate::original::Original;
use crate::wire::Target;
use crate::{Failure, Reason};

#[cfg(feature = "inbound")]
tokio::task_local! {
    /// The headers of the trace that the present task's requests belong to.
    pub static TRACE: Vec<(&'static str, String)>;
}

#[cfg(feature = "inbound")]
pub(super) fn add_trace(headers: &mut HeaderMap) {
    // Most tasks have no trace.
    let _ = TRACE.try_with(|trace| {
        for (name, value) in trace {
            set(headers, name, value);
        }
    });
}

/// Fits a request to the client's that it carries.
pub(super) fn adapt(request: &mut Request, original: &Original, target: &Target) {
    let is_on_vertex = target.host.is_on_vertex();
    let headers = request.headers_mut();
    for (name, value) in &original.headers {
        let own = headers.get(*name).and_then(|own| own.to_str().ok());
        match (*name, own) {
            // Vertex takes its version in the body.
            ("anthropic-version", _) if is_on_vertex => {}
            ("anthropic-version", _) | (_, None) => set(headers, name, value),
            (_, Some(own)) => {
                let both = format!("{own},{value}");
                set(headers, name, &both);
            }
        }
    }
    if is_on_vertex && !original.streams {
        let plain = request
            .uri()
            .to_string()
            .replace(":streamRawPredict", ":rawPredict");
        // It is as legal as the one that it is made from.
        if let Ok(plain) = plain.parse() {
            *request.uri_mut() = plain;
        }
    }
}

/// A client can cause a 401, 403 or 404 itself, as with the id of a file or the name of a beta.
/// That must not open the breaker for all other clients.
pub(super) fn excuse(failure: Failure, original: &Original) -> Failure {
    let may_be_the_clients = matches!(failure.reason, Reason::Auth | Reason::ModelNotFound);
    if may_be_the_clients && original.has_unknowns() {
        failure.blameless()
    } else {
        failure
    }
}

/// These values came in headers, so none is illegal in one.
fn set(headers: &mut HeaderMap, name: &'static str, value: &str) {
    if let Ok(value) = HeaderValue::from_str(value) {
        headers.insert(name, value);
    }
}
