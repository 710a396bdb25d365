//! The body of a streamed reply: when it is written, and what fills its silences.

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

/// A write costs more than all else that is done with a delta. So deltas that come this soon after
/// one are gathered for the next, which no screen is fast enough to show.
const LEAST_WRITE_GAP: Duration = Duration::from_millis(5);
const GATHER_BYTES: usize = 16 << 10;

pub(crate) struct Streaming {
    api: Api,
    /// `None` once it has ended.
    frames: Option<Frames>,
    unwritten: String,
    /// Whether the response began before its tier was known, and has yet to name that.
    owes_served: bool,
    written_at: Instant,
    ping: Pin<Box<Sleep>>,
    gap: Pin<Box<Sleep>>,
}

impl Streaming {
    /// `first` is what the status line waited for, if that came in time.
    pub(crate) fn new(api: Api, frames: Frames, first: Option<String>) -> Self {
        Self {
            api,
            frames: Some(frames),
            owes_served: first.is_none(),
            unwritten: first.unwrap_or_else(|| ping(api).to_owned()),
            written_at: Instant::now() - LEAST_WRITE_GAP,
            ping: Box::pin(sleep(LONGEST_SILENCE)),
            gap: Box::pin(sleep(Duration::ZERO)),
        }
    }

    /// Takes all output that is ready, and says whether more would be welcome.
    fn gather(&mut self, cx: &mut Context<'_>) -> bool {
        while let Some(frames) = &mut self.frames
            && self.unwritten.len() < GATHER_BYTES
        {
            match frames.poll_next_unpin(cx) {
                Poll::Pending => return true,
                Poll::Ready(None) => self.frames = None,
                Poll::Ready(Some(Err(refusal))) => self.unwritten += &frames.error_frame(&refusal),
                Poll::Ready(Some(Ok(events))) => {
                    if mem::take(&mut self.owes_served) {
                        for (name, value) in frames.served().into_iter().flat_map(served_headers) {
                            self.unwritten += &format!(": {name}: {value}\n\n");
                        }
                    }
                    if self.unwritten.is_empty() {
                        self.unwritten = events;
                    } else {
                        self.unwritten += &events;
                    }
                }
            }
        }
        false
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

    fn poll_gap(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let due = self.written_at + LEAST_WRITE_GAP;
        if due <= Instant::now() {
            return Poll::Ready(());
        }
        if self.gap.deadline() != due {
            self.gap.as_mut().reset(due);
        }
        self.gap.as_mut().poll(cx)
    }
}

impl Stream for Streaming {
    type Item = Result<String, Infallible>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        let may_wait = this.gather(cx);
        match (this.unwritten.is_empty(), may_wait) {
            (true, false) => return Poll::Ready(None),
            (true, true) => {
                ready!(this.poll_silence(cx));
                this.unwritten += ping(this.api);
            }
            (false, true) => ready!(this.poll_gap(cx)),
            (false, false) => {}
        }
        this.written_at = Instant::now();
        Poll::Ready(Some(Ok(mem::take(&mut this.unwritten))))
    }
}

fn ping(api: Api) -> &'static str {
    match api {
        Api::Messages => "event: ping\ndata: {\"type\":\"ping\"}\n\n",
        _ => ": ping\n\n",
    }
}
