//! The bytes that a conversation takes in each store, and the CPU of its latest turns.

use std::fs;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};
use tierline::providers::{
    Adapter, Exchange, Failure, Message, ModelSpec, Reply, ToolSpec, UnforcedTools, Usage,
};
use tierline::{Agent, Chain, Effect, Record, Tool, ToolError};

use crate::place::Place;
use crate::places;

/// The CPU of a turn is the median of this many before a length is reached.
const LATEST_TURNS: usize = 9;

/// The bytes of text in each turn.
#[derive(Clone, Copy)]
struct Workload {
    name: &'static str,
    input: usize,
    /// Zero if no tool is called.
    result: usize,
    reply: usize,
    window_tokens: u32,
}

const WORKLOADS: [Workload; 4] = [
    Workload {
        name: "short chat",
        input: 100,
        result: 0,
        reply: 300,
        window_tokens: u32::MAX,
    },
    Workload {
        name: "long inputs",
        input: 4000,
        result: 0,
        reply: 300,
        window_tokens: u32::MAX,
    },
    Workload {
        name: "20 KB results",
        input: 100,
        result: 20_000,
        reply: 300,
        window_tokens: u32::MAX,
    },
    Workload {
        name: "the same, making room",
        input: 100,
        result: 20_000,
        reply: 300,
        window_tokens: 200_000,
    },
];

pub(crate) async fn report(lengths: [usize; 2]) {
    println!(
        "| conversation | store | turns | bound a turn | rows a turn | pages a turn | messages | request | CPU of a turn |"
    );
    println!("|---|---|--:|--:|--:|--:|--:|--:|--:|");
    for workload in WORKLOADS {
        for (name, place) in places().await {
            converse(workload, name, &place, lengths).await;
            place.remove().await;
        }
    }
    println!();
}

async fn converse(workload: Workload, store: &str, place: &Place, lengths: [usize; 2]) {
    let agent = agent(workload, place).await;
    // A store's first turns also pay for the first pages of each table and index.
    for _ in 0..lengths[0] {
        agent.turn((), prose(workload.input)).await.unwrap();
    }
    let at_first = Size::of(place).await;
    let mut last: Option<Record> = None;
    let mut cpu = Vec::new();
    for turns in 1..=lengths[1] {
        let mut turn = agent.turn((), prose(workload.input)).actor("ann");
        if let Some(last) = &last {
            turn = turn.after(last.turn());
        }
        let before = cpu_nanoseconds();
        let done = turn.await.unwrap().completed().unwrap();
        cpu.push(cpu_nanoseconds().saturating_sub(before));

        if lengths.contains(&turns) {
            let bound = 3 * (workload.input + workload.result + workload.reply) + 2048;
            let each = |now: i64, then: i64| (now - then) as f64 / turns as f64 / 1e3;
            let size = match Size::of(place).await.zip(at_first) {
                Some((now, then)) => format!(
                    "{:.1} KB | {:.1} KB",
                    each(now.rows, then.rows),
                    each(now.pages, then.pages),
                ),
                None => " | ".to_owned(),
            };
            let history = done.record.history();
            let latest = &mut cpu[turns - LATEST_TURNS..];
            println!(
                "| {} | {store} | {turns} | {:.1} KB | {size} | {} | {:.0} KB | {:.2} ms |",
                workload.name,
                bound as f64 / 1e3,
                history.len(),
                json!(history).to_string().len() as f64 / 1e3,
                *latest.select_nth_unstable(LATEST_TURNS / 2).1 as f64 / 1e6,
            );
        }
        last = Some(done.record);
    }
}

/// An agent with a 1 KB prompt and eight tools.
async fn agent(workload: Workload, place: &Place) -> Agent {
    let tools = (0..8).map(|number| {
        let spec = ToolSpec::new(
            format!("read_{number}"),
            prose(300),
            json!({"type": "object"}),
        );
        Tool::from_spec(spec, Effect::Read, move |_, _: Value| async move {
            Ok::<_, ToolError>(prose(workload.result))
        })
    });
    Agent::builder("support", Chain::new("chain", workload))
        .prompt(prose(1000))
        .dynamic_tools(tools)
        .store(place.open().await.unwrap())
        .build()
        .unwrap()
}

/// A model that costs nothing, whatever it is sent.
impl Adapter for Workload {
    type Level = UnforcedTools<Self>;

    fn spec(&self) -> ModelSpec {
        ModelSpec::new("model", self.window_tokens, 1000)
    }

    async fn send(&self, exchange: &Exchange<'_>) -> Result<Reply, Failure> {
        exchange.report_usage(Usage::new(1000, 100));
        let is_after_input = matches!(exchange.messages().last(), Some(Message::User(_)));
        Ok(
            if is_after_input && self.result > 0 && !exchange.tools().is_empty() {
                Reply::new().with_call("read_0", "{}")
            } else {
                Reply::new().with_text(prose(self.reply))
            },
        )
    }
}

/// Text that is never the same twice. Its 30,000 words are as unevenly used as a language's.
fn prose(bytes: usize) -> String {
    static SEED: AtomicU64 = AtomicU64::new(0);
    let mut random = fastrand::Rng::with_seed(SEED.fetch_add(1, Ordering::Relaxed));
    let mut text = String::new();
    while text.len() < bytes {
        let rank = 30_000_f64.powf(random.f64()) as u64;
        let mut spelling = fastrand::Rng::with_seed(rank);
        text.extend((0..2 + rank.ilog(5)).map(|_| spelling.lowercase()));
        text.push(' ');
    }
    text.truncate(bytes);
    text
}

/// A SQL store's size in bytes.
#[derive(Clone, Copy)]
struct Size {
    /// The values in its tables, with eight bytes for each number or flag.
    rows: i64,
    /// The pages in use, with their indexes and slack. Postgres is not vacuumed first.
    pages: i64,
}

impl Size {
    const ROWS: &str = "SELECT CAST(sum(bytes) AS BIGINT) FROM ( \
        SELECT octet_length(id || status || owner || agent || COALESCE(actor, '') || conversation) \
            + 120 AS bytes FROM tierline_turns \
        UNION ALL SELECT octet_length(entries) + 16 FROM tierline_events \
        UNION ALL SELECT octet_length(entries) + 16 FROM tierline_briefs \
        UNION ALL SELECT octet_length(hash || brief || body) + 8 FROM tierline_pieces \
        UNION ALL SELECT octet_length(words) + 8 FROM tierline_inputs \
        UNION ALL SELECT 16 FROM tierline_uses \
        UNION ALL SELECT 16 FROM tierline_parts) each_row";

    async fn of(place: &Place) -> Option<Self> {
        let pages = match place {
            Place::Memory(_) => return None,
            Place::Sqlite(_) => {
                "SELECT (page_count - freelist_count) * page_size \
                FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
            }
            Place::Postgres(_) => {
                "SELECT CAST(sum(pg_total_relation_size(oid)) AS BIGINT) FROM pg_class \
                WHERE relkind = 'r' AND relnamespace = to_regnamespace(current_schema())"
            }
        };
        Some(Self {
            rows: place.number(Self::ROWS).await,
            pages: place.number(pages).await,
        })
    }
}

/// Of all this process's threads, which include SQLite's and not Postgres's.
fn cpu_nanoseconds() -> u64 {
    let threads = fs::read_dir("/proc/self/task").unwrap();
    let on_cpu = threads.filter_map(|thread| {
        let counts = fs::read_to_string(thread.ok()?.path().join("schedstat")).ok()?;
        counts.split(' ').next()?.parse::<u64>().ok()
    });
    on_cpu.sum()
}
