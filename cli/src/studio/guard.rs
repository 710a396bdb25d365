//! What keeps other pages from reading the record or deciding a call, and a model's words from
//! running in this one.

use std::net::IpAddr;

use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::problem::Problem;

/// With trusted types and no policy, the browser itself refuses to turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

/// A site can point its own name at 127.0.0.1, but the browser then sends that name as the `Host`.
pub(super) async fn refuse_foreign_hosts(request: Request, next: Next) -> Response {
    if text(request.headers(), &header::HOST).is_some_and(is_local) {
        next.run(request).await
    } else {
        (
            StatusCode::FORBIDDEN,
            "Studio answers only to localhost and loopback addresses.\n",
        )
            .into_response()
    }
}

/// Any page can send a request here, but the browser then names that page as the `Origin`. Another
/// port of this machine is another page.
pub(super) async fn refuse_other_pages(request: Request, next: Next) -> Response {
    let headers = request.headers();
    let origin = text(headers, &header::ORIGIN).and_then(|origin| origin.strip_prefix("http://"));
    if origin.is_some() && origin == text(headers, &header::HOST) {
        next.run(request).await
    } else {
        Problem::Forbidden("Only Studio's own page can decide a call.").into_response()
    }
}

pub(super) async fn lock_down(response: Response) -> impl IntoResponse {
    let headers = [
        ("content-security-policy", POLICY),
        ("cross-origin-resource-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "no-referrer"),
        ("cache-control", "no-store"),
    ];
    (headers, response)
}

/// Any port will do, since a tunnel changes it.
fn is_local(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name
                .parse::<IpAddr>()
                .is_ok_and(|address| address.to_canonical().is_loopback())
    })
}

fn text<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}
