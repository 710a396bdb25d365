//! Stored turns a second, against the single commits a second that the same database allows.
//! Postgres is included when `TIERLINE_TEST_POSTGRES` is set.

use std::path::Path;
use std::process::Stdio;
use std::time::Instant;
use std::{env, fs};

use serde_json::json;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{ConnectOptions as _, Connection as _, Executor, PgConnection};
use tempfile::TempDir;
use tierline::testing::{Say, Script};
use tokio::process::Command;

use crate::Result;

const ROUNDS: usize = 5;
const TURNS: usize = 3000;
const COMMITS: usize = 1000;

/// Both are counts for one second.
struct Round {
    turns: f64,
    commits: f64,
}

pub(crate) async fn report() -> Result<()> {
    println!("| store | turns a second | single commits a second | turns for each commit |");
    println!("|---|--:|--:|--:|");
    print_medians("SQLite", on_sqlite).await?;
    if let Ok(server) = env::var("TIERLINE_TEST_POSTGRES") {
        print_medians("Postgres", async || on_postgres(&server).await).await?;
    }
    Ok(())
}

async fn print_medians(store: &str, play: impl AsyncFn() -> Result<Round>) -> Result<()> {
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        rounds.push(play().await?);
    }
    let median = |figure: fn(&Round) -> f64| {
        let mut figures = Vec::from_iter(rounds.iter().map(figure));
        figures.sort_by(f64::total_cmp);
        figures[ROUNDS / 2]
    };
    let (turns, commits) = (median(|it| it.turns), median(|it| it.commits));
    let ratio = turns / commits;
    println!("| {store} | {turns:.0} | {commits:.0} | {ratio:.2} |");
    Ok(())
}

async fn on_sqlite() -> Result<Round> {
    let folder = new_folder()?;
    let options = SqliteConnectOptions::new()
        .filename(folder.path().join("commits.db"))
        .create_if_missing(true)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full);
    Ok(Round {
        commits: commits_a_second(&mut options.connect().await?).await?,
        turns: turns_a_second(folder.path(), "record.db").await?,
    })
}

async fn on_postgres(server: &str) -> Result<Round> {
    let separator = if server.contains('?') { '&' } else { '?' };
    let url = format!("{server}{separator}options[search_path]=tierline_bench");
    let mut connection = PgConnection::connect(&url).await?;
    connection.execute("CREATE SCHEMA tierline_bench").await?;
    let commits = commits_a_second(&mut connection).await;
    let turns = turns_a_second(new_folder()?.path(), &url).await;
    connection
        .execute("DROP SCHEMA tierline_bench CASCADE")
        .await?;
    Ok(Round {
        turns: turns?,
        commits: commits?,
    })
}

/// The system's folder for temporary files may be in memory, where a sync costs nothing.
fn new_folder() -> Result<TempDir> {
    Ok(TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))?)
}

async fn commits_a_second<C>(connection: &mut C) -> Result<f64>
where
    for<'c> &'c mut C: Executor<'c>,
{
    connection
        .execute("CREATE TABLE commits (text TEXT)")
        .await?;
    let insert = format!(
        "BEGIN; INSERT INTO commits VALUES ('{}'); COMMIT;",
        "x".repeat(500)
    );
    // One request, so that the database sets the pace, and not the trips to it.
    let all = sqlx::raw_sql(sqlx::AssertSqlSafe(insert.repeat(COMMITS)));
    let started = Instant::now();
    connection.execute(all).await?;
    Ok(COMMITS as f64 / started.elapsed().as_secs_f64())
}

async fn turns_a_second(folder: &Path, store: &str) -> Result<f64> {
    let model = Script::from_fn(|_| Say::text("It shipped on Monday."));
    let server = model.serve().await?;
    let file = format!(
        "[[tier]]\nid = 'stub'\nprovider = 'openai-chat'\nmodel = 'claude-haiku-4-5'\n\
         base_url = '{}'\nstream = false\n",
        server.url()
    );
    fs::write(folder.join("tierline.toml"), file)?;
    let job = |id| json!({"id": id, "prompt": format!("Where is order {id}?")}).to_string();
    let jobs = folder.join("jobs.jsonl");
    fs::write(&jobs, Vec::from_iter((0..TURNS).map(job)).join("\n"))?;

    let started = Instant::now();
    let batch = Command::new(env!("CARGO_BIN_EXE_tierline"))
        .args(["batch", "--concurrency", "64"])
        .current_dir(folder)
        .env("TIERLINE_STORE", store)
        .stdin(Stdio::from(fs::File::open(jobs)?))
        .output()
        .await?;
    let seconds = started.elapsed().as_secs_f64();
    let results = String::from_utf8(batch.stdout)?;
    let completed = results.matches(r#""status":"completed""#).count();
    assert_eq!(completed, TURNS, "{}", String::from_utf8(batch.stderr)?);
    Ok(TURNS as f64 / seconds)
}
