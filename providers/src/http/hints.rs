//! What a response's headers say beside its status.

use std::time::{Duration, SystemTime};

use http::header::{AsHeaderName, HeaderMap, HeaderName};

pub(super) fn request_id(headers: &HeaderMap) -> Option<String> {
    static NAMES: [HeaderName; 4] = [
        HeaderName::from_static("x-request-id"),
        HeaderName::from_static("request-id"),
        HeaderName::from_static("x-amzn-requestid"),
        HeaderName::from_static("apim-request-id"),
    ];
    let id = NAMES.iter().find_map(|name| text(headers, name));
    id.map(str::to_owned)
}

/// What AWS calls an error, or nothing.
pub(super) fn error_name(headers: &HeaderMap) -> &str {
    let named = text(headers, "x-amzn-errortype").unwrap_or_default();
    named.split_once(':').map_or(named, |(name, _)| name)
}

pub(super) fn should_retry(headers: &HeaderMap) -> Option<bool> {
    text(headers, "x-should-retry")?.parse().ok()
}

/// The wait that the server asks for. A negative or non-finite one counts as none.
pub(super) fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let number = |name: &str, per_second: f64| {
        Duration::try_from_secs_f64(text(headers, name)?.parse::<f64>().ok()? / per_second).ok()
    };
    let date = || {
        let until = httpdate::parse_http_date(text(headers, "retry-after")?).ok()?;
        until.duration_since(now).ok()
    };
    number("retry-after-ms", 1000.0)
        .or_else(|| number("retry-after", 1.0))
        .or_else(date)
}

pub(super) fn text(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hint(headers: &[(&'static str, &str)]) -> Option<u128> {
        let headers = headers
            .iter()
            .map(|(name, value)| (HeaderName::from_static(name), value.parse().unwrap()))
            .collect();
        let now = httpdate::parse_http_date("Fri, 25 Dec 2026 12:00:00 GMT").unwrap();
        retry_after(&headers, now).map(|wait| wait.as_millis())
    }

    #[test]
    fn every_form_of_retry_after_is_read() {
        assert_eq!(hint(&[("retry-after", "2")]), Some(2000));
        assert_eq!(hint(&[("retry-after", "0.25")]), Some(250));
        assert_eq!(
            hint(&[("retry-after", "9"), ("retry-after-ms", "500")]),
            Some(500)
        );
        assert_eq!(
            hint(&[("retry-after", "Fri, 25 Dec 2026 12:00:30 GMT")]),
            Some(30_000)
        );
    }

    #[test]
    fn the_clouds_name_requests_and_errors_in_their_own_headers() {
        let only = |name, value: &str| -> HeaderMap {
            HeaderMap::from_iter([(HeaderName::from_static(name), value.parse().unwrap())])
        };
        for name in ["x-amzn-requestid", "apim-request-id"] {
            assert_eq!(request_id(&only(name, "7")).unwrap(), "7");
        }
        for value in ["ThrottlingException", "ThrottlingException:http://a/b"] {
            let headers = only("x-amzn-errortype", value);
            assert_eq!(error_name(&headers), "ThrottlingException");
        }
    }

    #[test]
    fn nonsense_is_no_hint() {
        for value in [
            "NaN",
            "inf",
            "-1",
            "1e400",
            "soon",
            "Fri, 25 Dec 2026 11:00:00 GMT",
        ] {
            assert_eq!(hint(&[("retry-after", value)]), None, "{value}");
        }
    }
}
