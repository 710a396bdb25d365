//! A turn's events as server-sent events.
//!
//! Stored events are always read from the store, so that no id is handed out which a crash could
//! take back. The turn's own process puts the deltas between them.

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;

use axum::body::Body;
use axum::http::HeaderMap;
use axum::response::Response;
use futures_util::stream;
use serde_json::json;
use tierline::agent::Following;
use tierline::record::Entry;
use tierline::{Error, Event};
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;
use tracing::warn;

use super::feed::{Draft, Feed};
use super::visit::Ids;
use super::{Problem, Visit};
use crate::headers::{event_stream, text};
use crate::server::Shared;
use crate::streaming::LONGEST_SILENCE;

/// How many events may wait for a slow client.
const MOST_UNSENT: usize = 16;

pub(crate) async fn events(
    visit: Visit,
    Ids(turn): Ids<String>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    visit.find(&turn).await?;
    let shared = visit.shared;
    let following = tierline::follow(&shared.store, &turn, first_wanted(&headers)?).await?;
    let (out, unsent) = mpsc::channel(MOST_UNSENT);
    let follower = Follower {
        feed: shared.feeds.of(&turn),
        shared,
        turn,
        following,
        out,
    };
    tokio::spawn(follower.run());

    let body = stream::unfold(unsent, async |mut unsent| {
        let next = timeout(LONGEST_SILENCE, unsent.recv()).await;
        let frame = next.unwrap_or_else(|_| Some(": ping\n\n".to_owned()))?;
        Some((Ok::<_, Infallible>(frame), unsent))
    });
    Ok(event_stream(Body::from_stream(body)))
}

fn first_wanted(headers: &HeaderMap) -> Result<u64, Problem> {
    match text(headers, "last-event-id").map(str::trim) {
        None | Some("") => Ok(0),
        Some(last) => match last.parse::<u64>() {
            Ok(seq) => Ok(seq.saturating_add(1)),
            Err(_) => Err(Problem::new(400, "Last-Event-ID must be an event's `seq`")),
        },
    }
}

struct Follower {
    shared: Arc<Shared>,
    turn: String,
    following: Following,
    feed: Option<Arc<Feed>>,
    out: mpsc::Sender<String>,
}

impl Follower {
    /// A stream that ends without its result tells the client to come back, perhaps elsewhere.
    async fn run(mut self) {
        let (stopping, out) = (self.shared.stopping.clone(), self.out.clone());
        tokio::select! {
            () = out.closed() => {}
            () = stopping.cancelled() => {}
            followed = self.follow() => {
                if let Err(error) = followed {
                    warn!("turn `{}` can no longer be followed: {error}", self.turn);
                }
            }
        }
    }

    async fn follow(&mut self) -> Result<(), Error> {
        while let Some(entry) = self.next_entry().await? {
            self.send(format!("id: {}\ndata: {}\n\n", entry.seq, json!(entry)))
                .await;
            if let Event::Requested { attempt, .. } = entry.event {
                self.feed = self.shared.feeds.of(&self.turn).or(self.feed.take());
                if let Some(feed) = &self.feed
                    && let Some(draft) = feed.draft(attempt).await
                {
                    self.send_deltas(draft).await;
                }
            }
        }
        if let Some(record) = self.shared.store.load(&self.turn).await? {
            let mut result = record.summary();
            result["type"] = "result".into();
            self.send(format!("data: {result}\n\n")).await;
        }
        Ok(())
    }

    async fn next_entry(&mut self) -> Result<Option<Entry>, Error> {
        let mut drafts = self.feed.as_ref().map(|feed| feed.drafts.subscribe());
        loop {
            let new_request = async {
                match &mut drafts {
                    Some(drafts) => drafts.changed().await,
                    None => pending().await,
                }
            };
            // Starting again makes the next look at the store come soon.
            tokio::select! {
                entry = self.following.next() => return entry,
                Ok(()) = new_request => {}
            }
        }
    }

    async fn send_deltas(&self, mut draft: watch::Receiver<Draft>) {
        let mut sent = 0;
        loop {
            let frames: String = {
                let has_news = |draft: &Draft| draft.is_over || draft.deltas.len() > sent;
                let Ok(draft) = draft.wait_for(has_news).await else {
                    return;
                };
                let news = draft.deltas.iter().skip(sent);
                sent = draft.deltas.len();
                news.map(|it| format!("data: {}\n\n", json!(it))).collect()
            };
            if frames.is_empty() {
                return;
            }
            self.send(frames).await;
        }
    }

    async fn send(&self, frames: String) {
        // If the client has left, `run` ends this.
        let _ = self.out.send(frames).await;
    }
}
