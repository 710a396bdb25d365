//! Named budgets: what each has spent on each day, and the reservations of requests in flight.

use std::time::Duration;

use super::columns::{label, millis};
use super::database::{Database, Row, write_with_retries};
use super::{Sql, sql};
use crate::record::Amount;
use crate::store::StoreError;
use crate::store::shared::{Reservation, Reserved};

/// Money is stored in billionths of a dollar, whose sums are exact.
const NANOS_PER_DOLLAR: f64 = 1e9;
/// The most that one request counts for, so that no count from a provider can overflow a sum.
const MOST_PER_REQUEST: u64 = 1 << 48;
/// An owner that was only frozen can still settle a reservation for this long after it expired.
const EXPIRED_KEPT_FOR: Duration = Duration::from_hours(24);

pub(super) async fn spent(
    database: &dyn Database,
    budget: &str,
    since: &str,
) -> Result<Amount, StoreError> {
    let row = database.read(select_spent(budget, since)).await?.pop();
    Ok(row.as_ref().map(amount).unwrap_or_default())
}

pub(super) async fn reserve(
    database: &dyn Database,
    reservation: &Reservation,
) -> Result<Reserved, StoreError> {
    let budget = label(&reservation.budget);
    let spent = select_spent(&reservation.budget, &reservation.since);
    let limits = reservation.limits;
    let has_room = Sql::all(
        [
            limits.tokens.map(|limit| sql!("tokens < $it", it = limit)),
            limits
                .cost
                .map(|limit| sql!("nanos < $it", it = least_nanos_from(limit))),
        ]
        .into_iter()
        .flatten(),
    );
    // One statement reads both tables, so a settlement is seen wholly or not at all.
    let insert = sql!(
        "INSERT INTO tierline_reservations (id, budget, tokens, nanos, expires_at) \
        SELECT $id, $budget, $worst_case, $now + $length FROM ( \
            SELECT SUM(tokens) AS tokens, SUM(nanos) AS nanos FROM ( \
                $spent UNION ALL \
                SELECT tokens, nanos FROM tierline_reservations \
                WHERE budget = $budget AND expires_at > $now) parts) taken \
        WHERE $has_room",
        id = &*reservation.id,
        budget = &budget,
        worst_case = values(reservation.worst_case),
        length = millis(reservation.length),
        spent = &spent,
        has_room = has_room,
    );
    let sweep = sql!(
        "DELETE FROM tierline_reservations WHERE budget = $budget AND expires_at < $now - $kept",
        budget = &budget,
        kept = millis(EXPIRED_KEPT_FOR),
    );
    let answer = sql!(
        "SELECT tokens, nanos, EXISTS (SELECT 1 FROM tierline_reservations WHERE id = $id) \
        FROM ($spent) spent",
        id = &*reservation.id,
        spent = spent,
    );
    let mut statements = vec![sweep, insert, answer];
    if let Some(lock) = database.dialect().lock_budget {
        statements.insert(0, sql!(lock, budget = budget));
    }
    let row = write_with_retries(database, &statements).await?.rows.pop();
    Ok(Reserved {
        is_granted: row.as_ref().is_some_and(|row| row.is_true(2)),
        spent: row.as_ref().map(amount).unwrap_or_default(),
    })
}

pub(super) async fn renew(
    database: &dyn Database,
    reservation: &Reservation,
) -> Result<(), StoreError> {
    let renew = sql!(
        "UPDATE tierline_reservations SET expires_at = $now + $length WHERE id = $id",
        length = millis(reservation.length),
        id = &*reservation.id,
    );
    database.write(vec![renew]).await?;
    Ok(())
}

pub(super) async fn settle(
    database: &dyn Database,
    reservation: &Reservation,
    charged: Amount,
) -> Result<(), StoreError> {
    let id = &*reservation.id;
    // An earlier try that got no answer may still be under way. This waits for it.
    let lock = sql!(
        "UPDATE tierline_reservations SET expires_at = 0 WHERE id = $id",
        id = id
    );
    let charge = sql!(
        "INSERT INTO tierline_spending (budget, day, tokens, nanos) \
        SELECT budget, $day, $charged FROM tierline_reservations WHERE id = $id \
        ON CONFLICT (budget, day) DO UPDATE SET \
            tokens = tierline_spending.tokens + excluded.tokens, \
            nanos = tierline_spending.nanos + excluded.nanos",
        day = &*reservation.day,
        charged = values(charged),
        id = id,
    );
    let release = sql!("DELETE FROM tierline_reservations WHERE id = $id", id = id);
    write_with_retries(database, &[lock, charge, release]).await?;
    Ok(())
}

fn select_spent(budget: &str, since: &str) -> Sql {
    sql!(
        "SELECT COALESCE(SUM(tokens), 0) AS tokens, COALESCE(SUM(nanos), 0) AS nanos \
        FROM tierline_spending WHERE budget = $budget AND day >= $since",
        budget = label(budget),
        since = since,
    )
}

fn amount(row: &Row) -> Amount {
    Amount {
        tokens: row.integer(0).unsigned_abs(),
        cost: dollars(row.integer(1).unsigned_abs()),
    }
}

fn values(amount: Amount) -> Sql {
    let counts = [amount.tokens, nanos(amount.cost)];
    Sql::list(counts.map(|count| count.min(MOST_PER_REQUEST)))
}

fn dollars(nanos: u64) -> f64 {
    nanos as f64 / NANOS_PER_DOLLAR
}

fn nanos(dollars: f64) -> u64 {
    (dollars * NANOS_PER_DOLLAR).round() as u64
}

/// The least sum that reads back as `limit` or more. With any other, a budget could have no room
/// here and not be spent there, and its requests would wait for ever.
fn least_nanos_from(limit: f64) -> u64 {
    let nearest = nanos(limit);
    nearest.saturating_add(u64::from(dollars(nearest) < limit))
}
