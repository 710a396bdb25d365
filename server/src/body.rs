//! Reading a request's body, within limits of size and time.

use std::time::Duration;

use axum::body::{Body, HttpBody as _};
use futures_util::StreamExt as _;
use tierline::relay::RelayError;
use tokio::time::timeout;

const MAX_BYTES: usize = 32 << 20;
const TIME_LIMIT: Duration = Duration::from_mins(2);

pub(crate) async fn read(body: Body) -> Result<Vec<u8>, RelayError> {
    let too_large = || RelayError::new(413, format!("the body is over {} MiB", MAX_BYTES >> 20));
    if body.size_hint().lower() > MAX_BYTES as u64 {
        return Err(too_large());
    }
    let mut chunks = body.into_data_stream();
    let read = async {
        let mut bytes = Vec::new();
        while let Some(chunk) = chunks.next().await {
            let cut_off = |error| RelayError::new(400, format!("the body was cut off: {error}"));
            let chunk = chunk.map_err(cut_off)?;
            if bytes.len() + chunk.len() > MAX_BYTES {
                return Err(too_large());
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    };
    let too_slow = |_| RelayError::new(408, format!("the body did not arrive in {TIME_LIMIT:?}"));
    timeout(TIME_LIMIT, read).await.map_err(too_slow)?
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures_util::stream;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_body_with_no_end_is_refused_whether_it_is_slow_or_fast() {
        let piece = || Ok::<_, Infallible>(vec![b' '; 1 << 20]);
        let fast = Body::from_stream(stream::repeat_with(piece));
        assert_eq!(read(fast).await.unwrap_err().status(), 413);

        let slow = Body::from_stream(stream::iter([piece()]).chain(stream::pending()));
        assert_eq!(read(slow).await.unwrap_err().status(), 408);
    }
}
