//! The command line: runs the comparison, or the stub that the comparison talks to.

use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::Result;
use clap::{Parser, Subcommand, ValueEnum};
use tierline_peers::clients::Contender;
use tierline_peers::measure::{self, Schedule};
use tierline_peers::report::Report;
use tierline_peers::scaling;
use tierline_peers::stub::{self, Stub};
use tierline_peers::workload::Workload;

/// Compares the client CPU time that Rust LLM libraries spend on each model call.
#[derive(Parser)]
struct Args {
    /// The clients to measure
    #[arg(long, value_enum, value_delimiter = ',', default_values_t = Contender::value_variants().to_vec())]
    clients: Vec<Contender>,

    /// The workloads to play
    #[arg(long, value_enum, value_delimiter = ',', default_values_t = Workload::STANDARD)]
    workloads: Vec<Workload>,

    /// How many samples each median is taken from
    #[arg(long, default_value = "9")]
    rounds: NonZeroUsize,

    /// How long each client keeps starting turns in each round
    #[arg(long, default_value_t = 250)]
    round_millis: u64,

    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Print a loopback address and serve the stub there until standard input closes
    Stub,
    /// Measure tierline on long turns, many streams and a fallback
    Scaling,
}

fn main() -> Result<()> {
    let args = Args::parse();
    // Thousands of held streams need more sockets than the usual soft limit, at both ends.
    rlimit::increase_nofile_limit(u64::MAX)?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    match args.command {
        Some(Command::Stub) => runtime.block_on(stub::serve()),
        Some(Command::Scaling) => {
            runtime.block_on(scaling::report(&spawn_stub()?, args.schedule()))
        }
        None => runtime.block_on(compare(args)),
    }
}

impl Args {
    fn schedule(&self) -> Schedule {
        Schedule {
            rounds: self.rounds,
            round_length: Duration::from_millis(self.round_millis),
        }
    }
}

fn spawn_stub() -> Result<Stub> {
    Stub::spawn(&std::env::current_exe()?)
}

async fn compare(args: Args) -> Result<()> {
    let (stub, schedule) = (spawn_stub()?, args.schedule());
    let mut report = Report::new(&args.clients);
    for workload in args.workloads {
        eprintln!("measuring {}", workload.name);
        let medians = measure::cpu_per_call(&stub, &args.clients, workload, schedule).await?;
        report.add_column(workload.name, medians);
    }
    print!("{report}");
    Ok(())
}
