//! `bench`: each tier's latency by itself, its conduct on a file of prompts, and its agreement with
//! stored turns.

mod agreement;
mod divergence;
mod page;
mod prompts;
mod table;

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use indicatif::ProgressBar;
use serde_json::json;
use tierline::Error;
use tierline::config::Config;
use tierline::measure::{self, Progress, Replay, Report, Traffic};
use tierline::providers::Content;
use tracing::instrument::WithSubscriber as _;
use tracing::subscriber::NoSubscriber;

use self::divergence::Divergences;
use self::page::Page;
use crate::args::{Bench, Places};
use crate::setup::FileAgent;
use crate::terminal::{self, Exit, Format, excerpt, quoted};

/// What the tiers are sent.
enum Load {
    Question,
    Prompts(FileAgent, Vec<Vec<Content>>),
    StoredTurns(Box<Replay>),
}

pub(super) async fn bench(places: &Places, args: Bench, format: Format) -> Result<Exit, Error> {
    let config = places.load_config_apart().await?;
    let load = Load::prepare(places, &config, &args).await?;
    // Requests cost money, so a report that could not be written is found out first.
    if let Some(path) = &args.html {
        check_writable(path).map_err(|error| unwritable(path, &error))?;
    }

    let bar = progress_bar();
    let mut divergences = Divergences::default();
    let measure = load.measure(&config, &args, &bar, &mut divergences);
    // The report counts the failures, so a warning for each would only bury it.
    let measured = measure.with_subscriber(NoSubscriber::new()).await;
    bar.finish_and_clear();
    let report = measured?;

    let method = method(&args, &report);
    format.result(|| json!(report), || table::print(&report, &method));
    if let Some(traffic) = &report.replay {
        tell_of_other_turns(traffic);
    }
    if let Some(path) = &args.html {
        let now = humantime::format_rfc3339_seconds(SystemTime::now());
        let page = Page {
            title: title(&config, &report),
            method: &format!("{method} Measured at {now}."),
            report: &report,
            divergences: divergences.newest_first(),
        };
        if let Err(error) = fs::write(path, page.to_html()) {
            terminal::error(unwritable(path, &error));
            return Ok(Exit::Failed);
        }
        terminal::note(format_args!("wrote {}", path.display()));
    }
    let any_answered = report.tiers.iter().any(|tier| tier.total.samples() > 0);
    Ok(if any_answered {
        Exit::Completed
    } else {
        Exit::Failed
    })
}

impl Load {
    async fn prepare(places: &Places, config: &Config, args: &Bench) -> Result<Self, Error> {
        if let Some(path) = &args.prompts {
            let prompts = prompts::read(path).await?;
            return Ok(Self::Prompts(config.agent().await?.build()?, prompts));
        }
        if !args.replay {
            return Ok(Self::Question);
        }
        let store = places.existing_store().await?;
        let store = store.ok_or_else(|| Error::bad_input(places.absence()))?;
        let agent = config.agent().await?.build()?;
        let search = args.filters.to_search(args.caller.actor.as_deref());
        Ok(Self::StoredTurns(Box::new(Replay::new(
            &agent, store, search,
        ))))
    }

    async fn measure(
        self,
        config: &Config,
        args: &Bench,
        bar: &ProgressBar,
        divergences: &mut Divergences,
    ) -> Result<Report, Error> {
        match self {
            Self::Question => configure(args, bar).run(config.chain()).await,
            Self::Prompts(agent, prompts) => {
                configure(args, bar).replay(&agent, || (), prompts).await
            }
            Self::StoredTurns(replay) => {
                let replay = replay
                    .concurrency(args.concurrency.get())
                    .on_progress(shown_on(bar.clone()));
                match args.html {
                    Some(_) => replay.run_with(|each| divergences.consider(each)).await,
                    None => replay.run().await,
                }
            }
        }
    }
}

fn configure(args: &Bench, bar: &ProgressBar) -> measure::Bench {
    let mut bench = measure::Bench::new()
        .concurrency(args.concurrency.get())
        .grants(&args.caller.grants);
    if let Some(requests) = args.requests {
        bench = bench.requests(requests.get());
    }
    if let Some(actor) = &args.caller.actor {
        bench = bench.actor(&**actor);
    }
    bench.on_progress(shown_on(bar.clone()))
}

/// How the figures were taken, since they hold only for requests like these.
fn method(args: &Bench, report: &Report) -> String {
    let load = format!(
        "Each tier alone, {} at a time, with no retries",
        args.concurrency
    );
    match (&report.replay, &args.prompts) {
        (Some(Traffic { turns, agent, .. }), _) => format!(
            "{load}, on {} of the agent {agent}. Recorded results answered the calls.",
            agreement::counted(*turns, "stored turn")
        ),
        (None, Some(path)) => format!(
            "{load}, on the prompts of {} with writes stubbed.",
            path.display()
        ),
        (None, None) => format!(
            "{load}, on one short question. Real turns take longer: --prompts or --replay \
            measures yours."
        ),
    }
}

/// Names the turns that were found and not replayed, and says if the limit hid any.
fn tell_of_other_turns(traffic: &Traffic) {
    for left_out in &traffic.left_out {
        terminal::warning(format_args!("left out: {}", left_out.message));
    }
    if let Some(last) = &traffic.next {
        terminal::note(format_args!(
            "there may be more turns: add `--before {}`, or raise --limit",
            quoted(last)
        ));
    }
}

fn title(config: &Config, report: &Report) -> String {
    match &report.replay {
        Some(traffic) => format!("Replay of {}", traffic.agent),
        None => format!("Bench of {}", config.chain().id()),
    }
}

/// Leaves the file as it was, or absent, in case the bench then fails.
fn check_writable(path: &Path) -> io::Result<()> {
    match File::create_new(path) {
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            let existing = File::options().create(true).append(true).open(path);
            existing.map(drop)
        }
        Err(error) => Err(error),
    }
}

fn unwritable(path: &Path, error: &io::Error) -> Error {
    Error::bad_input(format!("{} cannot be written: {error}", path.display()))
}

fn progress_bar() -> ProgressBar {
    let bar = terminal::progress("{spinner} {bar:24} {pos}/{len} · {msg} · {elapsed}");
    bar.enable_steady_tick(Duration::from_millis(120));
    bar
}

fn shown_on(bar: ProgressBar) -> impl Fn(Progress<'_>) + Send + Sync {
    move |progress| {
        bar.set_message(excerpt(progress.tier, 40).to_string());
        bar.set_length(progress.total as u64);
        bar.set_position(progress.done as u64);
    }
}
