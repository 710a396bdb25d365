//! The peak memory of `tierline studio` on each of its pages, with 500 turns of a megabyte each.
//! It reads the peak from `/proc`, so it needs Linux.

use std::error::Error;
use std::fs;
use std::future::ready;
use std::io::{BufRead as _, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tierline::providers::{Capability, Content, ModelSpec, ToolSpec};
use tierline::testing::{Say, Script};
use tierline::{Agent, Chain, Effect, Tool, store};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const TURNS: usize = 500;
const MEGABYTE: usize = 1_000_000;
/// A page asks again and again, and an allocator may keep what it was given back.
const LOADS: usize = 3;

/// Each page with the request that it begins with. Every turn follows the turn `first`.
const PAGES: [(&str, &str); 7] = [
    ("Turns", "turns"),
    ("a search", "turns?search=ann"),
    ("a turn", "turn?turn=t0"),
    ("Conversation", "conversation?turn=t0"),
    ("Tiers", "tiers?period=day"),
    ("Decisions", "decisions"),
    ("Approvals", "approvals"),
];

/// Where a turn has its megabyte.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Bulk {
    Input,
    Result,
    Image,
    Reply,
    Arguments,
}

#[tokio::main]
async fn main() -> Result<()> {
    let names = PAGES.map(|(name, _)| name).join(" | ");
    println!("| the megabyte is in | {names} |");
    println!("|---|{}", "--:|".repeat(PAGES.len()));
    for bulk in [
        Bulk::Reply,
        Bulk::Arguments,
        Bulk::Input,
        Bulk::Result,
        Bulk::Image,
    ] {
        let folder = tempfile::tempdir()?;
        let file = folder.path().join("record.db");
        fill(&file, bulk).await?;
        let mut peaks = Vec::new();
        for (_, request) in PAGES {
            peaks.push(format!("{:.0} MB", peak_megabytes(&file, request).await?));
        }
        println!("| {bulk:?} | {} |", peaks.join(" | "));
    }
    Ok(())
}

/// Each turn looks something up, and then pauses on a refund.
async fn fill(file: &Path, bulk: Bulk) -> Result<()> {
    let text = move |place| "words ".repeat(if bulk == place { MEGABYTE / 6 } else { 1 });
    let script = Script::from_fn(move |seen| match (seen.user.len(), seen.results.len()) {
        (1, _) => Say::text("Hello."),
        (_, 0) => Say::call("look", "{}"),
        _ => Say::text(text(Bulk::Reply)).and_call("refund", json!({"why": text(Bulk::Arguments)})),
    });
    let tool = |name, effect| {
        let spec = ToolSpec::new(name, "A tool.", json!({"type": "object"}));
        Tool::from_spec(spec, effect, move |_, _| ready(Ok(text(Bulk::Result))))
    };
    let model = ModelSpec::new("model", 10_000_000, 1000)
        .with_capability(Capability::ForcedTools)
        .with_images(true);
    let store = store::sqlite(file).await?;
    let agent = Agent::builder("agent", Chain::new("chain", script.dynamic(model)))
        .dynamic_tools([
            tool("look", Effect::Read),
            tool("refund", Effect::Consequential),
        ])
        .store(store.clone())
        .build()?;

    agent.turn((), "Hello.").id("first").await?;
    for number in 0..TURNS {
        let mut input = vec![Content::text(format!(
            "Refund order {number}. {}",
            text(Bulk::Input)
        ))];
        if bulk == Bulk::Image {
            // A store keeps equal files once.
            let mut bytes = number.to_le_bytes().to_vec();
            bytes.resize(MEGABYTE, 0);
            input.push(Content::image("image/png", bytes));
        }
        let turn = agent.turn((), input).id(format!("t{number}"));
        turn.actor("ann").after("first").await?;
    }
    // Studio reads more turns at once after small ones, so this is its worst case.
    for _ in 0..2 {
        agent.turn((), "Hello.").actor("ann").await?;
    }
    store.close().await?;
    if fs::metadata(file)?.len() < (TURNS * MEGABYTE) as u64 {
        return Err("the turns are smaller than they should be".into());
    }
    Ok(())
}

/// Starts a Studio for this page alone.
async fn peak_megabytes(file: &Path, request: &str) -> Result<f64> {
    let mut studio = Command::new(env!("CARGO_BIN_EXE_tierline"))
        .args(["studio", "--port", "0", "--store"])
        .arg(file)
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let mut address = String::new();
    BufReader::new(studio.stdout.take().ok_or("no output")?).read_line(&mut address)?;
    let loaded = load(address.trim(), request).await;
    let status = fs::read_to_string(format!("/proc/{}/status", studio.id()));
    studio.kill()?;
    studio.wait()?;
    loaded?;

    let status = status?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let kibibytes = peak.ok_or("no peak")?.trim().trim_end_matches(" kB");
    Ok(kibibytes.parse::<f64>()? * 1024.0 / MEGABYTE as f64)
}

async fn load(address: &str, request: &str) -> Result<()> {
    let client = reqwest::Client::builder().no_proxy().build()?;
    let get = async |request: &str| {
        let response = client
            .get(format!("{address}/api/{request}"))
            .send()
            .await?;
        response.error_for_status()?.bytes().await
    };
    for _ in 0..LOADS {
        let answer: Value = serde_json::from_slice(&get(request).await?)?;
        if answer["rows"] == json!([]) || answer["turns"] == 0 {
            return Err(format!("`{request}` found nothing").into());
        }
        for request in further_requests(&answer) {
            get(&request).await?;
        }
    }
    Ok(())
}

/// A turn's page goes on to fetch its image, and each step that is chosen.
fn further_requests(turn: &Value) -> Vec<String> {
    let mut requests = Vec::new();
    if let Some(image) = turn["input"]["files"][0]["id"].as_str() {
        requests.push(format!("file?turn=t0&file={image}"));
    }
    for step in turn["steps"].as_array().into_iter().flatten() {
        requests.push(format!("step?turn=t0&step={}", step["seq"]));
    }
    requests
}
