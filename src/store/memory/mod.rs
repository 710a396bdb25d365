//! A store that lasts as long as the process.

mod history;
mod shared;
mod turn;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::future::ready;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

use self::history::Histories;
use self::shared::MemoryTables;
use self::turn::Turn;
use super::conversations::second_name;
use super::erase::{Relative, holders};
use super::{
    ClaimedOrphan, Erased, Lease, OrphanSearch, Page, Query, Renewal, Search, SharedState, Store,
    StoreError, StoreFuture,
};
use crate::lock;
use crate::record::{Entry, Index, Outline, Record};

/// A store in memory, for tests.
pub fn memory() -> Arc<dyn Store> {
    Arc::new(Memory::default())
}

#[derive(Debug, Default)]
struct Memory {
    turns: Mutex<Turns>,
    shared: Arc<MemoryTables>,
}

#[derive(Debug, Default)]
struct Turns {
    by_position: BTreeMap<i64, Turn>,
    positions: HashMap<Arc<str>, i64>,
    last_position: i64,
    conversations: HashSet<Arc<str>>,
    histories: Histories,
}

impl Turns {
    fn get(&self, id: &str) -> Option<&Turn> {
        self.by_position.get(self.positions.get(id)?)
    }

    fn get_mut(&mut self, id: &str) -> Option<&mut Turn> {
        self.by_position.get_mut(self.positions.get(id)?)
    }

    fn claim(&mut self, lease: &Lease, force: bool) -> Result<Option<Record>, StoreError> {
        let Some(turn) = self.get_mut(&lease.turn) else {
            return Ok(None);
        };
        if turn.is_owned() && !force {
            return Err(lease.conflict());
        }
        turn.hold(lease);
        Ok(Some(turn.record()))
    }

    fn claim_orphan(&mut self, search: &OrphanSearch) -> Option<ClaimedOrphan> {
        let after = search
            .after
            .as_ref()
            .and_then(|turn| self.positions.get(turn));
        let mut newer = self
            .by_position
            .range_mut(after.map_or(0, |after| after + 1)..);
        let (_, turn) = newer.find(|(_, turn)| turn.is_orphan_for(search))?;
        let claimed = ClaimedOrphan::new(turn.id(), turn.recoveries);
        turn.hold(&search.lease(turn.id()));
        turn.recoveries += 1;
        Some(claimed)
    }

    fn append(&mut self, lease: &Lease, entries: &[Entry], index: Index) -> Result<(), StoreError> {
        let Some(first) = entries.first() else {
            return Ok(());
        };
        if first.seq == 0 && !self.positions.contains_key(&lease.turn) {
            self.create(lease, first);
        }
        let position = self.positions.get(&lease.turn);
        let turn = position
            .and_then(|position| self.by_position.get_mut(position))
            .filter(|turn| turn.is_owned_by(lease) && turn.next_seq() == first.seq)
            .ok_or_else(|| lease.conflict())?;
        for entry in entries {
            turn.push(entry.clone(), &mut self.histories);
        }
        turn.index = index;
        turn.recover_at = lease.recover_at(&index);
        turn.updated = Instant::now();
        turn.hold(lease);
        Ok(())
    }

    fn create(&mut self, lease: &Lease, first: &Entry) {
        let start = first.start();
        let parent = start.and_then(|start| start.forerunner());
        let recorded = start.and_then(|start| start.conversation.as_ref());
        let conversation = match parent {
            Some(parent) => match self.get(parent) {
                Some(parent) => parent.conversation.clone(),
                None => recorded.unwrap_or(parent).clone(),
            },
            None if self.conversations.contains(&lease.turn) => {
                second_name(&lease.turn, first).into()
            }
            None => lease.turn.clone(),
        };
        let parent = parent.map(|parent| self.positions.get(parent).copied().unwrap_or(0));
        self.conversations.insert(conversation.clone());
        self.last_position += 1;
        self.positions
            .insert(lease.turn.clone(), self.last_position);
        self.by_position
            .insert(self.last_position, Turn::new(lease, conversation, parent));
    }

    fn conversation_of<'a>(&'a self, turn: &'a str) -> &'a str {
        self.get(turn).map_or(turn, |turn| &turn.conversation)
    }

    fn renew(&mut self, lease: &Lease) -> Renewal {
        match self.get_mut(&lease.turn) {
            Some(turn) if turn.is_owned_by(lease) => {
                turn.hold(lease);
                Renewal::of_owner(turn.is_cancel_requested)
            }
            _ => Renewal::Lost,
        }
    }

    fn request_cancel(&mut self, id: &str) -> bool {
        let Some(turn) = self.get_mut(id) else {
            return false;
        };
        turn.is_cancel_requested = true;
        true
    }

    fn newest_first(&self, before: Option<&str>) -> impl Iterator<Item = &Turn> {
        let end = match before {
            Some(turn) => self.positions.get(turn).copied().unwrap_or(0),
            None => i64::MAX,
        };
        self.by_position.range(..end).rev().map(|(_, turn)| turn)
    }

    fn list(&self, query: &Query) -> Vec<Record> {
        self.newest_first(query.before.as_deref())
            .filter(|turn| query.filter.matches(&turn.index))
            .take(query.limit as usize)
            .map(Turn::record)
            .collect()
    }

    fn search(&self, mut search: Search) -> Page {
        for turn in search.conversations_mut() {
            *turn = self.conversation_of(turn).to_owned();
        }
        let found = self
            .newest_first(search.before.as_deref())
            .map(Turn::candidate)
            .filter(|candidate| search.admits(candidate));
        let mut page = Page::default();
        for candidate in found.take(search.limit as usize) {
            page.push(&search, Ok(Outline::of(candidate.record)));
        }
        page
    }

    fn prune(&mut self, age: Duration) -> u64 {
        self.delete(|_, turn| {
            let waits = turn.index.pending > 0 || turn.index.approved > 0;
            turn.updated.elapsed() >= age && !waits && !turn.is_owned()
        })
    }

    fn erase(&mut self, ids: &[Arc<str>]) -> Erased {
        let positions = ids.iter().filter_map(|id| self.positions.get(id));
        let erased: HashSet<i64> = positions.copied().collect();
        let given = self.given_the_history_of(ids);
        let mut conversations: BTreeMap<&str, Vec<Relative>> = BTreeMap::new();
        for (position, turn) in &self.by_position {
            let relatives = conversations.entry(&turn.conversation).or_default();
            relatives.push(Relative {
                id: turn.id().into(),
                position: *position,
                parent: turn.parent,
            });
        }
        let still_held_by = conversations
            .into_values()
            .flat_map(|conversation| holders(conversation, &erased, &given))
            .collect();
        Erased {
            turns: self.delete(|position, _| erased.contains(&position)),
            still_held_by,
            ..Erased::default()
        }
    }

    /// The turns whose caller passed them the history of one of these.
    fn given_the_history_of(&self, ids: &[Arc<str>]) -> HashSet<i64> {
        let turns = ids.iter().filter_map(|id| self.get(id));
        let mut histories: Vec<_> = turns.map(|turn| turn.record().history()).collect();
        histories.retain(|history| !history.is_empty());
        let was_given_one = |turn: &Turn| {
            turn.record().start().is_some_and(|start| {
                let mut histories = histories.iter();
                histories.any(|history| start.history.starts_with(history))
            })
        };
        self.by_position
            .iter()
            .filter(|(_, turn)| turn.parent.is_none() && was_given_one(turn))
            .map(|(position, _)| *position)
            .collect()
    }

    fn delete(&mut self, is_deleted: impl Fn(i64, &Turn) -> bool) -> u64 {
        let before = self.by_position.len();
        self.by_position
            .retain(|position, turn| !is_deleted(*position, turn));
        self.positions
            .retain(|_, position| self.by_position.contains_key(position));
        let kept = self.by_position.values();
        self.conversations = kept.map(|turn| turn.conversation.clone()).collect();
        self.histories.sweep();
        (before - self.by_position.len()) as u64
    }
}

impl Store for Memory {
    fn shared_state(&self) -> Result<SharedState, StoreError> {
        Ok(SharedState(self.shared.clone()))
    }

    fn claim<'a>(&'a self, lease: &'a Lease, force: bool) -> StoreFuture<'a, Option<Record>> {
        Box::pin(ready(lock(&self.turns).claim(lease, force)))
    }

    fn append<'a>(
        &'a self,
        lease: &'a Lease,
        entries: &'a [Entry],
        index: Index,
    ) -> StoreFuture<'a, ()> {
        Box::pin(ready(lock(&self.turns).append(lease, entries, index)))
    }

    fn renew<'a>(&'a self, lease: &'a Lease) -> StoreFuture<'a, ()> {
        lock(&self.turns).renew(lease);
        Box::pin(ready(Ok(())))
    }

    fn heartbeat<'a>(&'a self, lease: &'a Lease) -> StoreFuture<'a, Renewal> {
        Box::pin(ready(Ok(lock(&self.turns).renew(lease))))
    }

    fn request_cancel<'a>(&'a self, turn: &'a str) -> StoreFuture<'a, bool> {
        Box::pin(ready(Ok(lock(&self.turns).request_cancel(turn))))
    }

    fn load<'a>(&'a self, turn: &'a str) -> StoreFuture<'a, Option<Record>> {
        Box::pin(ready(Ok(lock(&self.turns).get(turn).map(Turn::record))))
    }

    fn claim_orphan<'a>(
        &'a self,
        search: &'a OrphanSearch,
    ) -> StoreFuture<'a, Option<ClaimedOrphan>> {
        Box::pin(ready(Ok(lock(&self.turns).claim_orphan(search))))
    }

    fn list<'a>(&'a self, query: &'a Query) -> StoreFuture<'a, Vec<Record>> {
        Box::pin(ready(Ok(lock(&self.turns).list(query))))
    }

    fn search<'a>(&'a self, search: &'a Search) -> StoreFuture<'a, Page> {
        Box::pin(ready(Ok(lock(&self.turns).search(search.clone()))))
    }

    fn prune(&self, age: Duration) -> StoreFuture<'_, u64> {
        Box::pin(ready(Ok(lock(&self.turns).prune(age))))
    }

    fn erase<'a>(&'a self, turns: &'a [Arc<str>]) -> StoreFuture<'a, Erased> {
        Box::pin(ready(Ok(lock(&self.turns).erase(turns))))
    }
}
