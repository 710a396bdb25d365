//! Adding events to a turn, which only its owner may do, and only in sequence.

use super::columns::{self, hold, set_index, sought};
use super::database::{Database, Dialect, TRIES};
use super::encoded::Encoded;
use super::{Sql, sql};
use crate::record::{Entry, Index, Timestamp};
use crate::store::{Lease, StoreError};

pub(super) async fn append(
    database: &dyn Database,
    lease: &Lease,
    entries: &[Entry],
    index: Index,
) -> Result<(), StoreError> {
    let Some(first) = entries.first() else {
        return Ok(());
    };
    let mut tries = 1;
    loop {
        let encoded = Encoded::new(database, entries).await?;
        let transaction = fenced(database.dialect(), lease, first, &encoded, &index);
        match database.write(transaction).await {
            Ok(advanced) if advanced.changed == 0 => return Err(lease.conflict()),
            Ok(_) => return Ok(()),
            // A piece that it counted on was erased under it, and nothing was written.
            Err(failure) if failure.is_collision() && tries < TRIES => tries += 1,
            Err(failure) => return Err(failure.into()),
        }
    }
}

/// The statements of one append, which are one transaction.
///
/// `fence` selects the turn only if `lease` owns it and `first` follows on from its stored events.
/// The turn is locked first, and each statement after that writes only where the fence holds. So
/// all of them write or none does, and the last, which moves the fence on, says which it was.
fn fenced(
    dialect: &Dialect,
    lease: &Lease,
    first: &Entry,
    encoded: &Encoded,
    index: &Index,
) -> Vec<Sql> {
    let fence = sql!(
        "id = $turn AND owner = $owner AND next_seq = $seq",
        turn = sought(&lease.turn),
        owner = &*lease.owner,
        seq = first.seq,
    );
    let mut transaction = Vec::new();
    if first.seq == 0 {
        transaction.push(columns::create_turn(lease, first));
    }
    if let Some(lock) = dialect.lock_turn {
        transaction.push(sql!(lock, turn = sought(&lease.turn)));
    }
    transaction.extend(encoded.inserts(dialect, &fence));
    transaction.push(sql!(
        "UPDATE tierline_turns SET next_seq = $next, $hold, $index, updated_at = $now, \
            recover_at = $recover_at, \
            format = CASE WHEN format > $format THEN format ELSE $format END, \
            indexed_seq = CASE WHEN indexed_seq = next_seq THEN $next ELSE indexed_seq END \
        WHERE $fence",
        next = first.seq.saturating_add(encoded.count()),
        hold = hold(lease),
        index = set_index(index),
        recover_at = lease.recover_at(index).map(Timestamp::unix_millis),
        format = encoded.format(),
        fence = &fence,
    ));
    transaction
}
