//! What only the store can say of a turn: whether it has an owner, and how its callers and children
//! stand.

use tierline::Record;
use tierline::record::{Index, Status};
use tierline::store::{Condition, Store, StoreError};

use super::walk::Walk;
use crate::studio::view::{Activity, Standing};

/// Deeper than the library nests turns. An id that was pruned and used again can close a circle.
const MOST_GENERATIONS: usize = 16;

pub(crate) async fn standing(store: &dyn Store, record: &Record) -> Result<Standing, StoreError> {
    let activity = if !has_work_now(record) {
        Activity::AtRest
    } else if has_owner(store, record).await? {
        Activity::Live
    } else {
        Activity::Ownerless
    };
    Ok(Standing::now(activity))
}

/// The turn on which this one's held calls are decided: a paused child's are its caller's.
pub(crate) async fn deciding_turn(
    store: &dyn Store,
    mut record: Record,
) -> Result<Record, StoreError> {
    for _ in 0..MOST_GENERATIONS {
        let Some(caller) = caller_while(&record, Status::Paused) else {
            break;
        };
        match store.load(caller).await? {
            Some(caller) => record = caller,
            None => break,
        }
    }
    Ok(record)
}

/// The turn that made `call`: this one, or a child of it at any depth.
pub(crate) async fn turn_of_call(
    store: &dyn Store,
    record: Record,
    call: &str,
) -> Result<Option<Record>, StoreError> {
    let mut seen = vec![record.turn().to_owned()];
    let mut unread = Vec::new();
    let mut next = Some(record);
    loop {
        if let Some(record) = next {
            let actions = record.actions();
            if actions.iter().any(|action| action.call() == call) {
                return Ok(Some(record));
            }
            for child in actions.iter().filter_map(|action| action.child()) {
                if !seen.iter().any(|turn| turn == child) {
                    seen.push(child.to_owned());
                    unread.push(child.to_owned());
                }
            }
        }
        let Some(child) = unread.pop() else {
            return Ok(None);
        };
        next = store.load(&child).await?;
    }
}

/// A turn that has ended still has work while a draft of it runs.
fn has_work_now(record: &Record) -> bool {
    let work_at = Index::of(record).work_at;
    record.status() == Status::Running || work_at.is_some_and(|at| at.unix_millis() == 0)
}

/// A running child is run by its caller's owner, so it has one only if its caller does.
async fn has_owner(store: &dyn Store, record: &Record) -> Result<bool, StoreError> {
    let mut driven = record.turn().to_owned();
    let mut caller = caller_while(record, Status::Running).map(str::to_owned);
    for _ in 0..MOST_GENERATIONS {
        let Some(turn) = caller else { break };
        let Some(record) = store.load(&turn).await?.filter(has_work_now) else {
            return Ok(false);
        };
        caller = caller_while(&record, Status::Running).map(str::to_owned);
        driven = turn;
    }
    let conditions = [Condition::Orphaned, Condition::Conversation(driven.clone())];
    let mut orphans = Walk::new(store, conditions, None);
    while let Some(orphan) = orphans.next().await? {
        if orphan.turn() == driven {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The id of the turn's caller, if it is a child with this status.
fn caller_while(record: &Record, status: Status) -> Option<&str> {
    let caller = record.start()?.caller.as_ref()?;
    (record.status() == status).then_some(&caller.turn)
}
