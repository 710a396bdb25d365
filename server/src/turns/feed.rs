//! What only a turn's own process has: the deltas of its replies, which are never stored.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tierline::Event;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::lock;

/// A follower that is further behind than this gets those replies whole.
const KEPT_DRAFTS: usize = 4;
/// How long the store may be ahead of the feed.
const LONGEST_LAG: Duration = Duration::from_millis(50);

/// The feeds of the turns that run here, by their ids.
#[derive(Clone, Default)]
pub(crate) struct Feeds(Arc<Mutex<HashMap<Arc<str>, Arc<Feed>>>>);

#[derive(Default)]
pub(super) struct Feed {
    /// The latest, oldest first.
    pub(super) drafts: watch::Sender<VecDeque<watch::Sender<Draft>>>,
    cancel: CancellationToken,
    ended: CancellationToken,
}

/// The deltas from one request until no request is in flight.
pub(super) struct Draft {
    first_attempt: u32,
    pub(super) deltas: Vec<Event>,
    pub(super) is_over: bool,
}

impl Feeds {
    pub(super) fn of(&self, turn: &str) -> Option<Arc<Feed>> {
        lock(&self.0).get(turn).cloned()
    }
}

impl Feed {
    /// The draft that began with this attempt, if it is still here.
    pub(super) async fn draft(&self, attempt: u32) -> Option<watch::Receiver<Draft>> {
        let began_with = |draft: &watch::Sender<Draft>| draft.borrow().first_attempt;
        let mut drafts = self.drafts.subscribe();
        let caught_up = drafts.wait_for(|all| all.back().map(began_with) >= Some(attempt));
        let drafts = timeout(LONGEST_LAG, caught_up).await.ok()?.ok()?;
        let draft = drafts.iter().find(|draft| began_with(draft) == attempt)?;
        Some(draft.subscribe())
    }

    /// Cancels the turn, and waits until it has stopped.
    pub(super) async fn cancel_turn(&self) {
        self.cancel.cancel();
        self.ended.cancelled().await;
    }
}

/// The running turn's end of its feed.
pub(super) struct Feeder {
    feeds: Feeds,
    feed: Arc<Feed>,
    /// Set once this run owns the turn. One that is turned away must not hide the owner's feed.
    turn: Arc<OnceLock<Arc<str>>>,
    open: Option<watch::Sender<Draft>>,
    attempts_in_flight: u32,
}

impl Feeder {
    pub(super) fn new(feeds: &Feeds) -> Self {
        Self {
            feeds: feeds.clone(),
            feed: Arc::default(),
            turn: Arc::default(),
            open: None,
            attempts_in_flight: 0,
        }
    }

    /// A function that lets followers find the feed under a turn's id.
    pub(super) fn publisher(&self) -> impl FnOnce(Arc<str>) + Send + Sync + use<> {
        let (feeds, feed, turn) = (self.feeds.clone(), self.feed.clone(), self.turn.clone());
        move |id| {
            lock(&feeds.0).insert(turn.get_or_init(|| id).clone(), feed);
        }
    }

    pub(super) fn is_published(&self) -> bool {
        self.turn.get().is_some()
    }

    pub(super) fn cancel_signal(&self) -> impl Future<Output = ()> + use<> {
        self.feed.cancel.clone().cancelled_owned()
    }

    pub(super) fn take(&mut self, event: Event) {
        match event {
            Event::Requested { attempt, .. } => {
                self.attempts_in_flight += 1;
                if self.open.is_none() {
                    self.open_draft(attempt);
                }
            }
            Event::Attempted(_) => {
                self.attempts_in_flight = self.attempts_in_flight.saturating_sub(1);
                if self.attempts_in_flight == 0 {
                    self.close_draft();
                }
            }
            Event::Text { .. }
            | Event::Reasoning { .. }
            | Event::Arguments { .. }
            | Event::Discard => {
                if let Some(draft) = &self.open {
                    draft.send_modify(|draft| draft.deltas.push(event));
                }
            }
            _ => {}
        }
    }

    fn open_draft(&mut self, first_attempt: u32) {
        let draft = self.open.insert(watch::Sender::new(Draft {
            first_attempt,
            deltas: Vec::new(),
            is_over: false,
        }));
        self.feed.drafts.send_modify(|drafts| {
            if drafts.len() == KEPT_DRAFTS {
                drafts.pop_front();
            }
            drafts.push_back(draft.clone());
        });
    }

    fn close_draft(&mut self) {
        if let Some(draft) = self.open.take() {
            draft.send_modify(|draft| draft.is_over = true);
        }
    }
}

impl Drop for Feeder {
    fn drop(&mut self) {
        self.close_draft();
        let mut feeds = lock(&self.feeds.0);
        // The turn's next run may have begun already.
        if let Some(turn) = self.turn.get()
            && feeds
                .get(turn)
                .is_some_and(|it| Arc::ptr_eq(it, &self.feed))
        {
            feeds.remove(turn);
        }
        self.feed.ended.cancel();
    }
}
