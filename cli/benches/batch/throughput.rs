//! Stored turns a second, against the single commits a second that the same database allows.
//! Postgres is included when `TIERLINE_TEST_POSTGRES` is set.

use std::fs;
use std::process::Stdio;
use std::time::Instant;

use serde_json::json;
use sqlx::{AssertSqlSafe, Connection as _, Executor, PgConnection};
use tempfile::TempDir;
use tierline::testing::{Say, Script};
use tokio::process::Command;

use crate::Result;
use crate::place::Place;

const ROUNDS: usize = 5;
const TURNS: usize = 3000;
const COMMITS: usize = 1000;
/// Enough for the database to set the pace, and not the trips to it. SQLite parses a much longer
/// call in quadratic time.
const COMMITS_PER_CALL: usize = 20;

/// Both are counts for one second.
struct Round {
    turns: f64,
    commits: f64,
}

pub(crate) async fn report() -> Result<()> {
    println!("| store | turns a second | single commits a second | turns for each commit |");
    println!("|---|--:|--:|--:|");
    print_medians("SQLite", Place::sqlite).await?;
    print_medians("Postgres", Place::postgres).await
}

async fn print_medians(store: &str, new_place: impl AsyncFn() -> Option<Place>) -> Result<()> {
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let (Some(for_commits), Some(for_turns)) = (new_place().await, new_place().await) else {
            return Ok(());
        };
        rounds.push(Round {
            commits: commits_a_second(&for_commits).await?,
            turns: turns_a_second(&for_turns).await?,
        });
        for_commits.remove().await;
        for_turns.remove().await;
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

async fn commits_a_second(place: &Place) -> Result<f64> {
    if let Place::Postgres(schema) = place {
        return repeat_commit(&mut PgConnection::connect(&schema.url).await?).await;
    }
    let mut connection = place.connect_to_file().await;
    let as_in_a_store = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL";
    connection.execute(as_in_a_store).await?;
    repeat_commit(&mut connection).await
}

/// Gives the commits a second.
async fn repeat_commit<C>(connection: &mut C) -> Result<f64>
where
    for<'c> &'c mut C: Executor<'c>,
{
    connection
        .execute("CREATE TABLE commits (text TEXT)")
        .await?;
    let text = "x".repeat(500);
    let call = format!("BEGIN; INSERT INTO commits VALUES ('{text}'); COMMIT;");
    let call = call.repeat(COMMITS_PER_CALL);
    let started = Instant::now();
    for _ in 0..COMMITS / COMMITS_PER_CALL {
        connection.execute(AssertSqlSafe(&*call)).await?;
    }
    Ok(COMMITS as f64 / started.elapsed().as_secs_f64())
}

async fn turns_a_second(place: &Place) -> Result<f64> {
    let folder = TempDir::new()?;
    let folder = folder.path();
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
        .env("TIERLINE_STORE", place.location())
        .stdin(Stdio::from(fs::File::open(jobs)?))
        .output()
        .await?;
    let seconds = started.elapsed().as_secs_f64();
    let results = String::from_utf8(batch.stdout)?;
    let completed = results.matches(r#""status":"completed""#).count();
    assert_eq!(completed, TURNS, "{}", String::from_utf8(batch.stderr)?);
    Ok(TURNS as f64 / seconds)
}
