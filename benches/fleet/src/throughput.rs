//! How many turns a second workers take from a backlog, and what each costs Postgres.

use std::fs;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt as _, TryStreamExt as _, stream};
use sqlx::{Connection as _, PgConnection};

use crate::crew::Crew;
use crate::desk::NOTHING_MORE;
use crate::{Desk, Failure, ledger, postgres_setting};

const ROUNDS: usize = 3;
/// The unit of the times in Linux's `/proc`.
const MS_PER_TICK: f64 = 10.0;

/// Totals so far, or what one turn adds to them.
#[derive(Clone, Copy)]
struct Costs {
    transactions: f64,
    /// Those of them that write.
    commits: f64,
    log_bytes: f64,
    postgres_ms: f64,
    workers_ms: f64,
}

struct Round {
    turns_a_second: f64,
    enqueuing: Costs,
    running: Costs,
}

/// Prints a table, with the median round of each case.
pub async fn throughput() -> Result<(), Failure> {
    println!(
        "| reply | workers | turns a second (range) | transactions to enqueue + to run | that write | WAL | Postgres CPU | worker CPU |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    for reply_ms in [0, 200] {
        for workers in [1, 2, 4] {
            let turns = if reply_ms == 0 { 2000 } else { 320 * workers };
            let mut rounds = Vec::new();
            for _ in 0..ROUNDS {
                rounds.push(round(Duration::from_millis(reply_ms), workers, turns).await?);
            }
            rounds.sort_by(|a, b| a.turns_a_second.total_cmp(&b.turns_a_second));
            let Round {
                turns_a_second,
                enqueuing,
                running,
            } = rounds[ROUNDS / 2];
            println!(
                "| {reply_ms} ms | {workers} | {turns_a_second:.0} ({:.0}–{:.0}) | {:.1} + {:.1} | {:.1} + {:.1} | {:.1} KB | {:.1} + {:.1} ms | {:.1} ms |",
                rounds[0].turns_a_second,
                rounds[ROUNDS - 1].turns_a_second,
                enqueuing.transactions,
                running.transactions,
                enqueuing.commits,
                running.commits,
                (enqueuing.log_bytes + running.log_bytes) / 1000.0,
                enqueuing.postgres_ms,
                running.postgres_ms,
                running.workers_ms,
            );
        }
    }
    Ok(())
}

async fn round(reply_time: Duration, workers: usize, turns: usize) -> Result<Round, Failure> {
    let folder = tempfile::tempdir()?;
    let desk = Desk {
        reply_time,
        ..Desk::new(folder.path())
    };
    let at_first = Costs::so_far().await?;
    let ids = enqueue(&desk, turns).await?;
    let enqueued = Costs::so_far().await?;
    let began = Instant::now();
    Crew::start(desk.clone(), workers)?.finish().await?;
    let elapsed = began.elapsed();
    let ran = Costs::so_far().await?;

    let agent = desk.open().await?;
    for id in &ids {
        let outcome = agent.outcome(id).await?;
        outcome
            .ok_or(format!("turn {id} was not run"))?
            .completed()?;
    }
    agent
        .store()
        .ok_or("the agent has no store")?
        .close()
        .await?;
    if ledger::read(&desk.ledger)?.len() != turns {
        return Err("the ledger does not have one write for each turn".into());
    }
    Ok(Round {
        turns_a_second: turns as f64 / elapsed.as_secs_f64(),
        enqueuing: enqueued.for_each(turns, at_first),
        running: ran.for_each(turns, enqueued),
    })
}

async fn enqueue(desk: &Desk, turns: usize) -> Result<Vec<Arc<str>>, Failure> {
    let agent = desk.open().await?;
    let enqueued = stream::iter(0..turns).map(|_| agent.turn((), NOTHING_MORE).enqueue());
    let ids = enqueued.buffered(8).try_collect().await?;
    agent
        .store()
        .ok_or("the agent has no store")?
        .close()
        .await?;
    Ok(ids)
}

impl Costs {
    /// A connection's figures are complete only once its process has exited, so close them first.
    async fn so_far() -> Result<Self, Failure> {
        tokio::time::sleep(Duration::from_millis(500)).await;
        let url = postgres_setting("TIERLINE_TEST_POSTGRES")?;
        let mut connection = PgConnection::connect(&url).await?;
        let totals = "SELECT xact_commit::float8, \
                pg_snapshot_xmax(pg_current_snapshot())::text::float8, \
                (pg_current_wal_lsn() - '0/0')::float8, \
                split_part(pg_read_file('postmaster.pid'), E'\\n', 1) \
            FROM pg_stat_database WHERE datname = current_database()";
        let (transactions, commits, log_bytes, postmaster): (f64, f64, f64, String) =
            sqlx::query_as(totals).fetch_one(&mut connection).await?;
        connection.close().await?;
        Ok(Self {
            transactions,
            commits,
            log_bytes,
            postgres_ms: cpu_ms_of_children(&postmaster)?,
            workers_ms: cpu_ms_of_children("self")?,
        })
    }

    fn for_each(self, turns: usize, earlier: Self) -> Self {
        let share = |total: fn(Self) -> f64| (total(self) - total(earlier)) / turns as f64;
        Self {
            transactions: share(|costs| costs.transactions),
            commits: share(|costs| costs.commits),
            log_bytes: share(|costs| costs.log_bytes),
            postgres_ms: share(|costs| costs.postgres_ms),
            workers_ms: share(|costs| costs.workers_ms),
        }
    }
}

/// The user and system time of a process's children that have exited.
fn cpu_ms_of_children(process: &str) -> Result<f64, Failure> {
    let stat = fs::read_to_string(format!("/proc/{process}/stat"))?;
    let (_name, fields) = stat.rsplit_once(')').ok_or("/proc has an unknown format")?;
    let ticks = fields
        .split_whitespace()
        .skip(13)
        .take(2)
        .map(str::parse::<f64>);
    Ok(ticks.sum::<Result<f64, _>>()? * MS_PER_TICK)
}
