//! Claiming a turn for recovery, in one statement, so that no two workers get the same one.

use super::columns::{hold, label, millis, sought};
use super::database::Database;
use super::{INDEXED, Sql, sql};
use crate::record::FORMAT;
use crate::store::{ClaimedOrphan, OrphanSearch, StoreError};

pub(super) async fn claim(
    database: &dyn Database,
    search: &OrphanSearch,
) -> Result<Option<ClaimedOrphan>, StoreError> {
    let among = match &search.only {
        Some(turn) => sql!("id = $turn", turn = sought(turn)),
        None => sql!("TRUE"),
    };
    // A turn that is not indexed was last written by the first release, which had no way to say
    // that it was stopped on purpose.
    let oldest = sql!(
        "SELECT position FROM tierline_turns \
        WHERE recover_at IS NOT NULL AND agent = $agent AND $among \
            AND position > COALESCE((SELECT position FROM tierline_turns WHERE id = $after), 0) \
            AND recover_at <= $now AND lease_until <= $now \
            AND (updated_at >= $now - $within OR recover_at >= $now - $within) \
            AND $indexed AND format <= $format \
        ORDER BY position LIMIT 1 $skip_locked",
        agent = label(&search.agent),
        among = among,
        after = search.after.as_deref(),
        within = millis(search.within),
        indexed = sql!(INDEXED),
        format = FORMAT,
        skip_locked = sql!(database.dialect().skip_locked),
    );
    let claim = sql!(
        "UPDATE tierline_turns SET $hold, recoveries = recoveries + 1 WHERE position = ($oldest) \
        RETURNING id, recoveries - 1",
        hold = hold(&search.lease("")),
        oldest = oldest,
    );
    let claimed = database.write(vec![claim]).await?.rows.pop();
    Ok(claimed.map(|mut row| {
        let deaths = u32::try_from(row.integer(1)).unwrap_or(u32::MAX);
        ClaimedOrphan::new(row.text(0), deaths)
    }))
}
