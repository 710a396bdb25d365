//! One turn in memory.

use std::sync::Arc;

use tokio::time::Instant;

use super::history::{Histories, History};
use crate::clock;
use crate::record::{Entry, Event, Index, Record, Timestamp};
use crate::store::conversations::first_turn;
use crate::store::search::Candidate;
use crate::store::{Lease, OrphanSearch};

#[derive(Debug)]
pub(super) struct Turn {
    /// All of the record but the history of its start.
    own: Record,
    history: History,
    pub(super) index: Index,
    pub(super) conversation: Arc<str>,
    /// The position of the turn that it follows, or 0 if that turn was already gone.
    pub(super) parent: Option<i64>,
    pub(super) is_cancel_requested: bool,
    pub(super) updated: Instant,
    pub(super) recover_at: Option<Timestamp>,
    pub(super) recoveries: u32,
    owner: Option<Owner>,
}

#[derive(Debug)]
struct Owner {
    token: Arc<str>,
    until: Instant,
}

impl Turn {
    /// A turn with no events yet, which `lease` owns.
    pub(super) fn new(lease: &Lease, conversation: Arc<str>, parent: Option<i64>) -> Self {
        let now = Instant::now();
        Self {
            own: Record::new(lease.turn.clone()),
            history: History::default(),
            index: Index::default(),
            conversation,
            parent,
            is_cancel_requested: false,
            updated: now,
            recover_at: None,
            recoveries: 0,
            owner: Some(Owner {
                token: lease.owner.clone(),
                until: now,
            }),
        }
    }

    pub(super) fn id(&self) -> &str {
        self.own.turn()
    }

    pub(super) fn next_seq(&self) -> u64 {
        self.own.entries().len() as u64
    }

    pub(super) fn push(&mut self, mut entry: Entry, histories: &mut Histories) {
        if let (0, Event::Started(start)) = (entry.seq, &mut entry.event)
            && !start.history.is_empty()
        {
            self.history = histories.share(&start.history);
            Arc::make_mut(start).history = Vec::new();
        }
        self.own.push(entry);
        if self.own.lacks_conversation() {
            self.own.set_conversation(first_turn(&self.conversation));
        }
    }

    pub(super) fn record(&self) -> Record {
        let mut entries = self.own.entries().to_vec();
        if let Some(Event::Started(start)) = entries.first_mut().map(|first| &mut first.event) {
            Arc::make_mut(start).history = self.history.messages();
        }
        self.own.with_entries(entries)
    }

    /// What a search judges. No condition looks at the history.
    pub(super) fn candidate(&self) -> Candidate<'_> {
        Candidate {
            record: &self.own,
            index: self.index,
            is_owned: self.is_owned(),
            conversation: &self.conversation,
        }
    }

    pub(super) fn hold(&mut self, lease: &Lease) {
        self.owner = (!lease.length.is_zero()).then(|| Owner {
            token: lease.owner.clone(),
            until: clock::after(lease.length),
        });
        if lease.length.is_zero() {
            self.recoveries = 0;
        }
        if lease.stops() {
            self.recover_at = self.recover_at.filter(|at| *at > Timestamp::EPOCH);
        } else if lease.hands_over {
            self.recover_at = lease.recover_at(&self.index);
        }
    }

    pub(super) fn is_orphan_for(&self, search: &OrphanSearch) -> bool {
        let now = Timestamp::now();
        let has_fresh_work =
            |at: Timestamp| at <= now && self.updated.elapsed().min(now.since(at)) <= search.within;
        self.recover_at.is_some_and(has_fresh_work)
            && !self.is_owned()
            && search.only.as_deref().is_none_or(|only| only == self.id())
            && self
                .own
                .start()
                .is_some_and(|start| start.agent == search.agent)
    }

    /// Whether an owner's lease is live.
    pub(super) fn is_owned(&self) -> bool {
        self.owner
            .as_ref()
            .is_some_and(|owner| owner.until > Instant::now())
    }

    /// Whether `lease` was the last to claim the turn and has not given it up.
    pub(super) fn is_owned_by(&self, lease: &Lease) -> bool {
        self.owner
            .as_ref()
            .is_some_and(|owner| owner.token == lease.owner)
    }
}
