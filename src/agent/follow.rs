//! Reading a stored turn's events as they come, in any process.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::lookup::unknown_turn;
use crate::Error;
use crate::record::{Entry, NoHistory, State, Timestamp};
use crate::store::Store;

/// The wait between two looks at the store. It grows while there is no news.
const SHORTEST_WAIT: Duration = Duration::from_millis(25);
const LONGEST_WAIT: Duration = Duration::from_millis(400);

/// Gives a stored turn's events as they happen, from the number `seq` on, whichever process runs
/// it.
///
/// A reader that loses its connection goes on from one past the last `seq` that it had. Pieces of
/// text are not stored, so a follower gets each reply whole.
pub async fn follow(store: &Arc<dyn Store>, turn: &str, seq: u64) -> Result<Following, Error> {
    let record = store.load(turn).await?.ok_or_else(|| unknown_turn(turn))?;
    Ok(Following {
        store: store.clone(),
        turn: turn.into(),
        ready: record.entries_from(seq).iter().cloned().collect(),
        first_wanted: seq,
        next_seq: record.entries().len() as u64,
        state: record.state(),
    })
}

/// The events of a turn that is being [followed](follow).
pub struct Following {
    store: Arc<dyn Store>,
    turn: Arc<str>,
    ready: VecDeque<Entry>,
    first_wanted: u64,
    /// The number of the first entry that has not been read from the store.
    next_seq: u64,
    /// Where the turn stands after those that have.
    state: State,
}

impl Following {
    /// The next event, or `None` once the turn has paused or ended, and has acted on the decisions that
    /// it was given. It waits for as long as that takes, even if the turn's owner has died.
    ///
    /// Dropping this future loses nothing, and after an error it can be called again.
    pub async fn next(&mut self) -> Result<Option<Entry>, Error> {
        let mut wait = SHORTEST_WAIT;
        // An approval that has expired is not waited for, since there may be no worker.
        while self.ready.is_empty() && self.state.goes_on(Timestamp::EPOCH) {
            sleep(wait).await;
            wait = LONGEST_WAIT.min(2 * wait);
            let news = self.store.entries_from(&self.turn, self.next_seq).await?;
            for entry in news.ok_or_else(|| unknown_turn(&self.turn))? {
                self.state.apply(&entry.event, &mut NoHistory);
                self.next_seq = entry.seq + 1;
                if entry.seq >= self.first_wanted {
                    self.ready.push_back(entry);
                }
            }
        }
        Ok(self.ready.pop_front())
    }
}

impl fmt::Debug for Following {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Following")
            .field("turn", &self.turn)
            .field("next_seq", &self.next_seq)
            .finish_non_exhaustive()
    }
}
