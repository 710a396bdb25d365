//! The live stream of a turn or a call.

use std::collections::VecDeque;
use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::Stream;
use tokio::time::Instant;

use super::listener::{Inbox, Listener};
use super::reader::{Watch, Work};
use crate::record::{ErrorKind, Event};
use crate::{Error, lock};

/// The events of a turn or a call as they happen, and then its result. It is also a `Stream`.
///
/// The work goes on only while this is read, so a slow reader slows the provider instead of filling
/// memory, and that time counts against no tier. Dropping it cancels the work. So does leaving it
/// unread for the chain's [`reader_timeout`](crate::Chain::reader_timeout), and
/// [`finish`](Self::finish) then gives a [`Limit`](ErrorKind::Limit) error.
///
/// ```
/// # use tierline::testing::{Say, Script};
/// use tierline::Event;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tierline::Error> {
/// # let model = Script::new([Say::text("Hello there.")]).text_only("model");
/// # let chain = tierline::Chain::new("chain", model);
/// let mut events = chain.call("Hi").stream();
/// let mut shown = String::new();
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
    work: Arc<Work<Result<T, Error>>>,
    result: Option<Result<T, Error>>,
    inbox: Arc<Inbox>,
    ready: VecDeque<Event>,
    /// When the reader was handed events and stopped driving the work.
    left_at: Option<Instant>,
    reader_timeout: Duration,
}

/// The result is never pinned, and the work is in a box.
impl<T> Unpin for Events<T> {}

impl<T> Events<T> {
    pub(crate) fn new<F>(
        reader_timeout: Duration,
        work: impl FnOnce(Arc<Listener>) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Result<T, Error>> + Send,
        T: 'static,
    {
        let inbox = Arc::new(Inbox::default());
        let work = Arc::new_cyclic(|this: &Weak<_>| {
            let this = this.clone();
            let inbox = inbox.clone();
            // Boxed to keep the future's type out of `Events<T>`.
            Work::new(Box::pin(async move {
                let _watch = Watch::start(this, inbox.clone(), reader_timeout);
                work(Arc::new(Listener(inbox))).await
            }))
        });
        Self {
            work,
            result: None,
            inbox,
            ready: VecDeque::new(),
            left_at: None,
            reader_timeout,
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
        while self.next().await.is_some() {}
        self.take_result()
    }

    /// Says that the reader was handed output by another way, and has stopped driving the work.
    #[cfg(feature = "relay")]
    pub(crate) fn leave(&mut self) {
        self.left_at = Some(Instant::now());
    }

    /// The result, once there are no more events.
    pub(crate) fn take_result(&mut self) -> Result<T, Error> {
        self.result.take().unwrap_or_else(|| Err(self.stalled()))
    }

    /// Takes the work as far as it can go now.
    fn drive(&mut self, cx: &mut Context<'_>) {
        self.inbox.stop_waiting();
        if let Some(left_at) = self.left_at.take() {
            self.inbox.add_time_away(left_at.elapsed());
        }
        let mut future = lock(&self.work.future);
        if let Some(running) = &mut *future
            && let Poll::Ready(result) = running.as_mut().poll(cx)
        {
            self.result = Some(result);
            *future = None;
        }
        self.work.mark_read();
    }

    /// The error for work that the watch stopped.
    fn stalled(&self) -> Error {
        let message = format!(
            "reader_timeout of {:?} passed with no event read, so the work was stopped",
            self.reader_timeout
        );
        let error = Error::of(ErrorKind::Limit, message);
        match self.inbox.take_record() {
            Some(record) => error.with_record(record),
            None => error,
        }
    }
}

impl<T> Stream for Events<T> {
    type Item = Event;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        let this = self.get_mut();
        if let Some(event) = this.ready.pop_front() {
            this.work.mark_read();
            return Poll::Ready(Some(event));
        }
        this.drive(cx);
        let is_closed = this.inbox.collect(&mut this.ready, cx.waker());
        if let Some(event) = this.ready.pop_front() {
            this.left_at = Some(Instant::now());
            return Poll::Ready(Some(event));
        }
        // Work that was stopped has no result, and is over once a write that had started is.
        if this.result.is_some() || (is_closed && lock(&this.work.future).is_none()) {
            Poll::Ready(None)
        } else {
            Poll::Pending
        }
    }
}

impl<T> fmt::Debug for Events<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}
