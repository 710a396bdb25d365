//! Worker processes. Each is this program again, with its desk in a variable.

use std::env;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::process::Stdio;

use tokio::process::{Child, Command};
use tracing_subscriber::filter::LevelFilter;

use crate::{Desk, Failure};

const DESK: &str = "TIERLINE_FLEET_DESK";

/// The desk to work at, if this process was started as a worker. It then logs its warnings, and
/// exits when its parent does.
pub fn assignment() -> Result<Option<Desk>, Failure> {
    let Ok(desk) = env::var(DESK) else {
        return Ok(None);
    };
    let warnings = tracing_subscriber::fmt().with_max_level(LevelFilter::WARN);
    warnings.with_writer(io::stderr).try_init()?;
    std::thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        std::process::exit(1);
    });
    Ok(Some(serde_json::from_str(&desk)?))
}

pub(crate) struct Crew {
    desk: Desk,
    log: PathBuf,
    workers: Vec<Child>,
}

impl Crew {
    pub(crate) fn start(desk: Desk, size: usize) -> Result<Self, Failure> {
        let mut crew = Self {
            log: desk.ledger.with_file_name("workers.log"),
            desk,
            workers: Vec::new(),
        };
        for _ in 0..size {
            crew.add()?;
        }
        Ok(crew)
    }

    fn add(&mut self) -> Result<(), Failure> {
        // Otherwise each new worker would meet the same faults.
        self.desk.seed = fastrand::Rng::with_seed(self.desk.seed).u64(..);
        let worker = Command::new(env::current_exe()?)
            .env(DESK, serde_json::to_string(&self.desk)?)
            .stdin(Stdio::piped())
            .stderr(File::options().append(true).create(true).open(&self.log)?)
            .kill_on_drop(true)
            .spawn()?;
        self.workers.push(worker);
        Ok(())
    }

    /// Sends one worker SIGKILL, and starts another. It fails if any has ended by itself.
    pub(crate) async fn replace(&mut self, random: &mut fastrand::Rng) -> Result<(), Failure> {
        for worker in &mut self.workers {
            if let Some(status) = worker.try_wait()? {
                return Err(format!("a worker ended by itself, with {status}").into());
            }
        }
        let victim = random.usize(..self.workers.len());
        self.workers.remove(victim).kill().await?;
        self.add()
    }

    /// Waits until each worker has ended well.
    pub(crate) async fn finish(mut self) -> Result<(), Failure> {
        for worker in &mut self.workers {
            // Waiting would close it, which tells the worker to exit.
            let _input = worker.stdin.take();
            if !worker.wait().await?.success() {
                return Err(std::fs::read_to_string(&self.log)?.into());
            }
        }
        Ok(())
    }
}
