//! The live stream of a turn or a call.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use std::{fmt, mem};

use futures_util::Stream;
use futures_util::future::{MaybeDone, maybe_done};
use tokio::time::Instant;

use crate::record::Event;
use crate::{BoxFuture, Error, lock};

/// The events of a turn or a call as they happen, and then its result. It is also a `Stream`.
///
/// The work goes on only while this is read, so a slow reader slows the provider instead of filling
/// memory, and that time counts against no tier. Dropping it cancels the work.
///
/// ```
/// # use tierline::testing::{Say, Script};
/// use tierline::Event;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tierline::Error> {
/// # let chain = tierline::Chain::new("chain", Script::new([Say::text("Hello there.")]).text_only("model"));
/// let (mut events, mut shown) = (chain.call("Hi").stream(), String::new());
/// while let Some(event) = events.next().await {
///     if let Event::Text { text, .. } = event {
///         shown.push_str(&text);
///     }
/// }
/// assert_eq!(shown, events.finish().await?.reply.text());
/// # Ok(()) }
/// ```
#[must_use = "nothing happens until the events are read"]
pub struct Events<T> {
    work: Pin<Box<Work<T>>>,
    listener: Arc<Listener>,
    ready: VecDeque<Event>,
    /// When the reader was handed events and stopped driving the work.
    left_at: Option<Instant>,
}

type Work<T> = MaybeDone<BoxFuture<'static, Result<T, Error>>>;

/// The work's end of an [`Events`].
#[derive(Default)]
pub(crate) struct Listener(Mutex<Inbox>);

#[derive(Default)]
struct Inbox {
    events: VecDeque<Event>,
    /// Set only while the reader waits, for the events of a write's own task.
    reader: Option<Waker>,
    time_away: Duration,
}

impl Listener {
    pub(crate) fn send(&self, events: impl IntoIterator<Item = Event>) {
        let mut inbox = lock(&self.0);
        inbox.events.extend(events);
        inbox.reader.take().into_iter().for_each(Waker::wake);
    }

    /// How long the work has stood still for its reader.
    pub(crate) fn time_away(&self) -> Duration {
        lock(&self.0).time_away
    }
}

impl<T> Events<T> {
    pub(crate) fn new<F>(work: impl FnOnce(Arc<Listener>) -> F) -> Self
    where
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        let listener = Arc::new(Listener::default());
        let work: BoxFuture<'static, _> = Box::pin(work(listener.clone()));
        Self {
            work: Box::pin(maybe_done(work)),
            listener,
            ready: VecDeque::new(),
            left_at: None,
        }
    }

    /// The next event, or `None` once the work has ended. Cancelling this loses nothing.
    #[expect(
        clippy::should_implement_trait,
        reason = "it is `StreamExt::next` without the import"
    )]
    pub fn next(&mut self) -> impl Future<Output = Option<Event>> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx))
    }

    /// Skips the events that are left, and gives the result.
    pub async fn finish(mut self) -> Result<T, Error> {
        loop {
            while self.next().await.is_some() {}
            if let Some(result) = self.work.as_mut().take_output() {
                return result;
            }
        }
    }
}

impl<T> Stream for Events<T> {
    type Item = Event;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        let this = self.get_mut();
        if let Some(event) = this.ready.pop_front() {
            return Poll::Ready(Some(event));
        }
        {
            let mut inbox = lock(&this.listener.0);
            inbox.reader = None;
            inbox.time_away += this
                .left_at
                .take()
                .map_or(Duration::ZERO, |left| left.elapsed());
        }
        let progress = this.work.as_mut().poll(cx);
        let mut inbox = lock(&this.listener.0);
        mem::swap(&mut inbox.events, &mut this.ready);
        if this.ready.is_empty() {
            inbox.reader = Some(cx.waker().clone());
            return progress.map(|()| None);
        }
        this.left_at = Some(Instant::now());
        Poll::Ready(this.ready.pop_front())
    }
}

impl<T> fmt::Debug for Events<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}
