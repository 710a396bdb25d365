//! The body of a streamed reply, and what fills its silences.

use std::convert::Infallible;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::{Stream, StreamExt as _};
use tierline::relay::{Api, Frames};
use tokio::time::{Instant, Sleep, sleep};

use crate::headers::served_headers;

pub(crate) const LONGEST_WAIT_FOR_STATUS: Duration = Duration::from_secs(10);
/// Proxies and SDKs give up on a connection that is silent.
pub(crate) const LONGEST_SILENCE: Duration = Duration::from_secs(4);

pub(crate) struct Streaming {
    api: Api,
    /// What the status line waited for, or a ping.
    opening: Option<String>,
    frames: Frames,
    /// Whether the response began before its tier was known, and has yet to name that.
    owes_served: bool,
    written_at: Instant,
    ping: Pin<Box<Sleep>>,
}

impl Streaming {
    /// `first` is the first frame, if that came in time for the status line.
    pub(crate) fn new(api: Api, frames: Frames, first: Option<String>) -> Self {
        Self {
            api,
            owes_served: first.is_none(),
            opening: Some(first.unwrap_or_else(|| ping(api).to_owned())),
            frames,
            written_at: Instant::now(),
            ping: Box::pin(sleep(LONGEST_SILENCE)),
        }
    }

    /// `frame`, after the headers that came too late for the status line.
    fn with_served(&mut self, frame: String) -> String {
        if !mem::take(&mut self.owes_served) {
            return frame;
        }
        let headers = self.frames.served().into_iter().flat_map(served_headers);
        let comments = headers.map(|(name, value)| format!(": {name}: {value}\n\n"));
        comments.chain([frame]).collect()
    }

    /// The alarm is left to ring early instead of being set again for each write.
    fn poll_silence(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        loop {
            ready!(self.ping.as_mut().poll(cx));
            let due = self.written_at + LONGEST_SILENCE;
            if due <= Instant::now() {
                return Poll::Ready(());
            }
            self.ping.as_mut().reset(due);
        }
    }
}

impl Stream for Streaming {
    type Item = Result<String, Infallible>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        if let Some(opening) = this.opening.take() {
            return Poll::Ready(Some(Ok(opening)));
        }
        let text = match this.frames.poll_next_unpin(cx) {
            Poll::Ready(None) => return Poll::Ready(None),
            Poll::Ready(Some(Ok(frame))) => this.with_served(frame),
            Poll::Ready(Some(Err(error))) => this.frames.error_frame(&error),
            Poll::Pending => {
                ready!(this.poll_silence(cx));
                ping(this.api).to_owned()
            }
        };
        this.written_at = Instant::now();
        Poll::Ready(Some(Ok(text)))
    }
}

fn ping(api: Api) -> &'static str {
    match api {
        Api::Messages => "event: ping\ndata: {\"type\":\"ping\"}\n\n",
        _ => ": ping\n\n",
    }
}
