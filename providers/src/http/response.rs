//! Reading a response's body, and knowing when to stop waiting for the rest.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http_body_util::BodyExt as _;
use tokio::time::{Instant, timeout_at};

use super::causes::connection_failure;
use super::hints;
use super::inflate::Inflater;
use super::transport::Response;
use crate::wire::{self, Decoder, Protocol, Stage};
use crate::{Exchange, Failure, Reason, Reply};

const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_UNTAKEN_FRAME_BYTES: usize = 16 << 10;
const ERROR_BODY_GRACE: Duration = Duration::from_secs(2);
/// How long a finished reply waits for its usage, which comes after the finish reason.
const USAGE_GRACE: Duration = Duration::from_secs(3);
/// How long a closed stream waits for the body to end, which is what lets its connection be reused.
const CLOSE_GRACE: Duration = Duration::from_millis(250);

pub(super) async fn read(
    mut response: Response,
    mut decoder: Decoder<'_>,
    exchange: &Exchange<'_>,
) -> Result<Reply, Failure> {
    let mut inflater = Inflater::new(response.headers())?;
    let mut position = decoder.position();
    let mut give_up = None;
    loop {
        let chunk = match give_up {
            None => next_chunk(&mut response).await?,
            // The reply is whole, so a connection that now breaks or stalls cannot spoil it.
            Some(deadline) => match timeout_at(deadline, next_chunk(&mut response)).await {
                Ok(Ok(chunk)) => chunk,
                Ok(Err(_)) | Err(_) => None,
            },
        };
        let Some(chunk) = chunk else {
            return decoder.finish();
        };
        inflater.feed(&chunk, |bytes| decoder.feed(bytes))?;
        if decoder.position() != position {
            position = decoder.position();
            give_up = match position.stage {
                Stage::Open => None,
                Stage::Finished => Some(Instant::now() + USAGE_GRACE),
                Stage::Closed => Some(Instant::now() + CLOSE_GRACE),
            };
        }
        if give_up.is_none() && waits_for_its_reader(exchange) {
            // Nothing more is read until the reader has taken this text.
            tokio::task::yield_now().await;
        }
    }
}

async fn next_chunk(response: &mut Response) -> Result<Option<Bytes>, Failure> {
    while let Some(frame) = response.body_mut().frame().await {
        let frame = frame.map_err(|error| connection_failure(&*error))?;
        if let Ok(chunk) = frame.into_data() {
            return Ok(Some(chunk));
        }
    }
    Ok(None)
}

fn waits_for_its_reader(exchange: &Exchange<'_>) -> bool {
    let progress = exchange.progress();
    !progress.deltas.is_empty() || progress.frames.len() > MAX_UNTAKEN_FRAME_BYTES
}

/// As much of an error's body as comes soon.
pub(super) async fn error_body(response: &mut Response) -> String {
    let Ok(mut inflater) = Inflater::new(response.headers()) else {
        return String::new();
    };
    let mut body = Vec::new();
    let mut keep = |bytes: &[u8]| {
        body.extend_from_slice(bytes);
        if body.len() < MAX_ERROR_BYTES {
            Ok(())
        } else {
            Err(wire::oversized())
        }
    };
    // The status is already an answer, so a body that stalls is not waited for.
    let deadline = Instant::now() + ERROR_BODY_GRACE;
    while let Ok(Ok(Some(chunk))) = timeout_at(deadline, next_chunk(response)).await {
        if inflater.feed(&chunk, &mut keep).is_err() {
            break;
        }
    }
    String::from_utf8_lossy(&body).into_owned()
}

pub(super) fn rejection(protocol: &dyn Protocol, response: &Response, body: &str) -> Failure {
    let name = hints::error_name(response.headers());
    let mut failure = protocol.rejection(response.status().as_u16(), name, body);
    failure.retry_after =
        hints::retry_after(response.headers(), SystemTime::now()).or(failure.retry_after);
    // No header makes it right to send again what a safety stop has refused.
    if failure.reason != Reason::ContentFilter {
        failure.retryable = hints::should_retry(response.headers()).or(failure.retryable);
    }
    failure
}
