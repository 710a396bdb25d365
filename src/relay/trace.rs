//! Passing a W3C trace context on to providers.

use tierline_providers::internal::TRACE;

/// A `tracestate` may be dropped beyond this size, as its standard says.
const MAX_STATE_BYTES: usize = 512;

/// The W3C trace headers of a client's request, to pass on to providers.
#[derive(Clone, Debug, Default)]
pub struct Trace(Vec<(&'static str, String)>);

impl Trace {
    /// Takes the values of the headers `traceparent` and `tracestate`. If `traceparent` is
    /// malformed, neither is passed on, as the standard says.
    pub fn new(traceparent: &str, tracestate: Option<&str>) -> Self {
        let is_hex = |text: &str| {
            text.bytes()
                .all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'))
        };
        let fields: Vec<&str> = traceparent.split('-').take(5).collect();
        let is_sound = fields.iter().map(|field| field.len()).eq([2, 32, 16, 2])
            && fields.iter().all(|field| is_hex(field));
        if !is_sound {
            return Self::default();
        }
        let mut headers = vec![("traceparent", traceparent.to_owned())];
        let state = tracestate.filter(|state| state.len() <= MAX_STATE_BYTES);
        headers.extend(state.map(|state| ("tracestate", state.to_owned())));
        Self(headers)
    }

    /// Runs `work`, such as a turn, so that the requests which it sends to providers carry these
    /// headers. For a model request, use [`Relay::trace`](super::Relay::trace).
    pub fn scope<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        TRACE.scope(self.0, work)
    }
}
