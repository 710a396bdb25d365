//! A store that lasts as long as the process.

use std::collections::HashMap;
use std::future::ready;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

use super::{Lease, Query, Renewal, Store, StoreError, StoreFuture};
use crate::record::{Entry, Index, Record};
use crate::{clock, lock};

/// A store in memory, for tests.
pub fn memory() -> Arc<dyn Store> {
    Arc::new(Memory::default())
}

#[derive(Debug, Default)]
struct Memory(Mutex<Turns>);

#[derive(Debug, Default)]
struct Turns {
    by_id: HashMap<Arc<str>, Turn>,
    oldest_first: Vec<Arc<str>>,
}

#[derive(Debug)]
struct Turn {
    record: Record,
    index: Index,
    owner: Option<(Arc<str>, Instant)>,
    updated: Instant,
}

impl Turn {
    fn hold(&mut self, lease: &Lease) {
        self.owner =
            (!lease.length.is_zero()).then(|| (lease.owner.clone(), clock::after(lease.length)));
    }

    fn is_held(&self) -> bool {
        self.owner
            .as_ref()
            .is_some_and(|(_, until)| *until > Instant::now())
    }

    fn is_owned_by(&self, lease: &Lease) -> bool {
        self.owner
            .as_ref()
            .is_some_and(|(owner, _)| *owner == lease.owner)
    }
}

impl Turns {
    fn claim(&mut self, lease: &Lease, force: bool) -> Result<Option<Record>, StoreError> {
        let Some(turn) = self.by_id.get_mut(&lease.turn) else {
            return Ok(None);
        };
        if turn.is_held() && !force {
            return Err(lease.conflict());
        }
        turn.hold(lease);
        Ok(Some(turn.record.clone()))
    }

    fn append(&mut self, lease: &Lease, entries: &[Entry], index: Index) -> Result<(), StoreError> {
        let Some(first) = entries.first() else {
            return Ok(());
        };
        if first.seq == 0 && !self.by_id.contains_key(&lease.turn) {
            let (record, updated) = (Record::new(lease.turn.clone()), Instant::now());
            let turn = Turn {
                record,
                index,
                owner: Some((lease.owner.clone(), updated)),
                updated,
            };
            self.by_id.insert(lease.turn.clone(), turn);
            self.oldest_first.push(lease.turn.clone());
        }
        let follows_on = |turn: &&mut Turn| {
            turn.is_owned_by(lease) && turn.record.entries().len() as u64 == first.seq
        };
        let turn = self
            .by_id
            .get_mut(&lease.turn)
            .filter(follows_on)
            .ok_or_else(|| lease.conflict())?;
        entries
            .iter()
            .for_each(|entry| turn.record.push(entry.clone()));
        (turn.index, turn.updated) = (index, Instant::now());
        turn.hold(lease);
        Ok(())
    }

    fn renew(&mut self, lease: &Lease) -> Renewal {
        match self.by_id.get_mut(&lease.turn) {
            Some(turn) if turn.is_owned_by(lease) => {
                turn.hold(lease);
                Renewal::Kept
            }
            _ => Renewal::Lost,
        }
    }

    fn list(&self, query: &Query) -> Vec<Record> {
        let mut ids = self.oldest_first.iter().rev();
        if let Some(before) = &query.before {
            ids.find(|id| ***id == **before);
        }
        let turns = ids
            .filter_map(|id| self.by_id.get(id))
            .filter(|turn| query.filter.matches(&turn.index));
        turns
            .take(query.limit as usize)
            .map(|turn| turn.record.clone())
            .collect()
    }

    fn prune(&mut self, age: Duration) -> u64 {
        let before = self.by_id.len();
        self.by_id.retain(|_, turn| {
            turn.updated.elapsed() < age || turn.index.pending > 0 || turn.is_held()
        });
        self.oldest_first.retain(|id| self.by_id.contains_key(id));
        (before - self.by_id.len()) as u64
    }
}

impl Store for Memory {
    fn claim<'a>(&'a self, lease: &'a Lease, force: bool) -> StoreFuture<'a, Option<Record>> {
        Box::pin(ready(lock(&self.0).claim(lease, force)))
    }

    fn append<'a>(
        &'a self,
        lease: &'a Lease,
        entries: &'a [Entry],
        index: Index,
    ) -> StoreFuture<'a, ()> {
        Box::pin(ready(lock(&self.0).append(lease, entries, index)))
    }

    fn renew<'a>(&'a self, lease: &'a Lease) -> StoreFuture<'a, ()> {
        lock(&self.0).renew(lease);
        Box::pin(ready(Ok(())))
    }

    fn heartbeat<'a>(&'a self, lease: &'a Lease) -> StoreFuture<'a, Renewal> {
        Box::pin(ready(Ok(lock(&self.0).renew(lease))))
    }

    fn load<'a>(&'a self, turn: &'a str) -> StoreFuture<'a, Option<Record>> {
        Box::pin(ready(Ok(lock(&self.0)
            .by_id
            .get(turn)
            .map(|turn| turn.record.clone()))))
    }

    fn list<'a>(&'a self, query: &'a Query) -> StoreFuture<'a, Vec<Record>> {
        Box::pin(ready(Ok(lock(&self.0).list(query))))
    }

    fn prune(&self, age: Duration) -> StoreFuture<'_, u64> {
        Box::pin(ready(Ok(lock(&self.0).prune(age))))
    }
}
