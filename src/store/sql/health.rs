//! The health of endpoints and the use of rates. Times are in microseconds, since one token of a
//! high rate takes only a few.

use std::collections::HashMap;
use std::time::Duration;

use super::columns::label_text;
use super::database::{Database, Row, write_with_retries};
use super::{Sql, sql};
use crate::store::StoreError;
use crate::store::shared::{Bulletin, Debts, Health, Turned};

const NOW: &str = "$now * 1000";

pub(super) async fn exchange(
    database: &dyn Database,
    bulletins: &[Bulletin],
) -> Result<Vec<Health>, StoreError> {
    let names = || bulletins.iter().map(|it| label_text(&it.subject));
    let select = sql!(
        "SELECT subject, failures, open_until - $clock, limited_until - $clock, \
            requests_paid_at - $clock, tokens_paid_at - $clock \
        FROM tierline_health WHERE subject IN ($names) AND forget_at > $clock",
        clock = sql!(NOW),
        names = Sql::list(names()),
    );
    let mut news: Vec<&Bulletin> = bulletins.iter().filter(|it| it.has_news()).collect();
    let rows = if news.is_empty() {
        database.read(select).await?
    } else {
        // Every process locks the rows in one order, so that none deadlocks.
        news.sort_by_key(|bulletin| &bulletin.subject);
        let forget = sql!(
            "DELETE FROM tierline_health WHERE forget_at <= $clock",
            clock = sql!(NOW)
        );
        let mut statements = vec![forget];
        statements.extend(news.into_iter().flat_map(store));
        statements.push(select);
        write_with_retries(database, &statements).await?.rows
    };
    let named = |mut row: Row| (row.text(0), health(&row));
    let known: HashMap<String, Health> = rows.into_iter().map(named).collect();
    let health_of = |name| known.get(&name).copied().unwrap_or_default();
    Ok(names().map(health_of).collect())
}

fn store(bulletin: &Bulletin) -> [Sql; 2] {
    let subject = label_text(&bulletin.subject);
    let news = bulletin.breaker.unwrap_or_default();
    let unless = |is_forgotten: bool, column| Sql::code(if is_forgotten { "0" } else { column });
    let create = sql!(
        "INSERT INTO tierline_health (subject) VALUES ($subject) ON CONFLICT DO NOTHING",
        subject = &*subject,
    );
    let update = sql!(
        "UPDATE tierline_health SET failures = $earlier_failures + $failures, \
            open_until = $open_until, limited_until = $limited_until, forget_at = $forget_at, \
            requests_paid_at = $requests_paid_at, tokens_paid_at = $tokens_paid_at \
        WHERE subject = $subject",
        earlier_failures = unless(news.succeeded, "failures"),
        failures = news.failures,
        open_until = match news.turned {
            Some(Turned::Open(length)) => after(length),
            Some(Turned::Closed) => Sql::code("NULL"),
            None => Sql::code("open_until"),
        },
        limited_until = later(
            unless(news.was_reset, "limited_until"),
            after(news.limited_for)
        ),
        forget_at = later(Sql::code("forget_at"), after(bulletin.matters_for())),
        requests_paid_at = in_debt("requests_paid_at", bulletin.used.requests),
        tokens_paid_at = in_debt("tokens_paid_at", bulletin.used.tokens),
        subject = subject,
    );
    [create, update]
}

fn after(length: Duration) -> Sql {
    sql!(
        "$clock + $length",
        clock = sql!(NOW),
        length = micros(length)
    )
}

fn later(a: Sql, b: Sql) -> Sql {
    sql!("CASE WHEN $a > $b THEN $a ELSE $b END", a = a, b = b)
}

fn in_debt(paid_at: &'static str, used: Duration) -> Sql {
    let from = later(Sql::code(paid_at), sql!(NOW));
    sql!("$from + $used", from = from, used = micros(used))
}

fn micros(length: Duration) -> u64 {
    u64::try_from(length.as_micros()).unwrap_or(u64::MAX)
}

fn health(row: &Row) -> Health {
    let left = |micros: i64| Duration::from_micros(micros.try_into().unwrap_or(0));
    Health {
        failures: row.integer(1).try_into().unwrap_or(u32::MAX),
        open_for: row.optional_integer(2).map(left),
        limited_for: left(row.integer(3)),
        debts: Debts {
            requests: left(row.integer(4)),
            tokens: left(row.integer(5)),
        },
    }
}
