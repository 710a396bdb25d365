//! A large batch with its SQLite store, against providers that fail one request in twenty. It reads
//! the peak memory from `/proc`, so it needs Linux.

use std::collections::HashSet;
use std::fs;
use std::io::{BufRead as _, BufReader, BufWriter, Write as _};
use std::process::{Command, Stdio};
use std::thread;
use std::time::Instant;

use serde_json::{Value, json};
use tierline::providers::Reason;
use tierline::testing::{Say, Script};

use crate::Result;

const SETTINGS: &str = "
[chain]
backoff = '10ms'

[deliverable]
id = 'submit'
input = { type = 'object', required = ['job'], properties = { job = { type = 'integer' } } }
";

pub(crate) async fn report() -> Result<()> {
    println!("| turns | completed | failed | time | peak memory |\n|--:|--:|--:|--:|--:|");
    for turns in [10_000, 100_000] {
        let primary = erratic(1).serve().await?;
        let backup = erratic(2).serve().await?;
        let tier = |id: &str, provider: &str, url: String| {
            format!(
                "[[tier]]\nid = '{id}'\nprovider = '{provider}'\nmodel = 'claude-haiku-4-5'\n\
                 base_url = '{url}'\n"
            )
        };
        let config = [
            SETTINGS.to_owned(),
            tier("primary", "openai-chat", primary.url()),
            tier("backup", "anthropic", backup.url()),
        ];
        tokio::task::spawn_blocking(move || run(turns, &config.concat())).await??;
    }
    println!();
    Ok(())
}

/// Submits the number in the prompt, except that one request in twenty meets one of five faults.
fn erratic(seed: u64) -> Script {
    let mut dice = fastrand::Rng::with_seed(seed);
    Script::from_fn(move |seen| match dice.u8(..100) {
        0 => Say::fail(Reason::Unavailable),
        1 => Say::fail(Reason::RateLimited),
        2 => Say::text("Sub").then_cut(),
        3 => Say::text("I have submitted it."),
        4 => Say::call("submit", json!({"job": "unclear"})),
        _ => Say::call("submit", format!(r#"{{"job": {}}}"#, seen.user[0])),
    })
}

fn run(turns: u64, config: &str) -> Result<()> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("tierline.toml"), config)?;
    let started = Instant::now();
    let mut batch = Command::new(env!("CARGO_BIN_EXE_tierline"));
    batch
        .args(["batch", "--concurrency", "256"])
        .current_dir(&folder)
        .env_remove("TIERLINE_STORE");
    let mut batch = batch
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;

    // The input stays open until the memory has been read, which keeps the process alive.
    let mut input = BufWriter::new(batch.stdin.take().ok_or("no input")?);
    let feeder = thread::spawn(move || {
        for job in 0..turns {
            writeln!(input, "{}", json!({"id": job, "prompt": job.to_string()}))?;
        }
        input.flush().map(|()| input)
    });
    let mut lines = BufReader::new(batch.stdout.take().ok_or("no output")?).lines();
    let mut answered = HashSet::new();
    let mut completed = 0;
    for line in lines.by_ref().take(turns as usize) {
        let result: Value = line?.parse()?;
        assert!(
            answered.insert(result["id"].as_u64()),
            "two outcomes for one job: {result}"
        );
        if result["status"] == "completed" {
            assert_eq!(result["deliverable"]["job"], result["id"]);
            completed += 1;
        } else {
            eprintln!("{result}");
        }
    }
    let seconds = started.elapsed().as_secs_f64();
    let status = fs::read_to_string(format!("/proc/{}/status", batch.id()))?;
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .ok_or("no VmHWM")?;
    let megabytes = peak.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0 / 1e6;
    drop(feeder.join().map_err(|_| "the feeder panicked")??);
    assert_eq!(
        (answered.len() as u64, lines.count()),
        (turns, 0),
        "not exactly one outcome for each job"
    );
    batch.wait()?;
    println!(
        "| {turns} | {completed} | {} | {seconds:.1} s | {megabytes:.1} MB |",
        turns - completed
    );
    Ok(())
}
