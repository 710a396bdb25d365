//! `bench`: each tier's latency by itself, and its conduct on a file of prompts.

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
use tierline::measure::{self, Report};
use tracing::instrument::WithSubscriber as _;
use tracing::subscriber::NoSubscriber;

use crate::args::{Bench, Places};
use crate::terminal::{self, Exit, Format, excerpt};

pub(super) async fn bench(places: &Places, args: Bench, format: Format) -> Result<Exit, Error> {
    let config = places.load_config_apart().await?;
    let replay = match &args.prompts {
        Some(path) => Some((prompts::read(path).await?, config.agent().await?.build()?)),
        None => None,
    };
    // Requests cost money, so a report that could not be written is found out first.
    if let Some(path) = &args.html {
        File::options()
            .create(true)
            .append(true)
            .open(path)
            .map_err(|error| unwritable(path, &error))?;
    }

    let bar = progress_bar();
    let bench = configure(&args, bar.clone());
    let measure = async {
        match replay {
            Some((prompts, agent)) => bench.replay(&agent, || (), prompts).await,
            None => bench.run(config.chain()).await,
        }
    };
    // The report counts the failures, so a warning for each would only bury it.
    let measured = measure.with_subscriber(NoSubscriber::new()).await;
    bar.finish_and_clear();
    let report = measured?;

    format.result(|| json!(report), || table::print(&report, &method(&args)));
    if let Some(path) = &args.html
        && let Err(error) = write_page(path, config.chain().id(), &args, &report)
    {
        terminal::error(unwritable(path, &error));
        return Ok(Exit::Failed);
    }
    let any_answered = report.tiers.iter().any(|tier| tier.total.samples() > 0);
    Ok(if any_answered {
        Exit::Completed
    } else {
        Exit::Failed
    })
}

fn configure(args: &Bench, bar: ProgressBar) -> measure::Bench {
    let mut bench = measure::Bench::new()
        .concurrency(args.concurrency.get())
        .grants(&args.caller.grants);
    if let Some(requests) = args.requests {
        bench = bench.requests(requests.get());
    }
    if let Some(actor) = &args.caller.actor {
        bench = bench.actor(&**actor);
    }
    bench.on_progress(move |progress| {
        bar.set_message(excerpt(progress.tier, 40).to_string());
        bar.set_length(progress.total as u64);
        bar.set_position(progress.done as u64);
    })
}

/// How the figures were taken, since they hold only for requests like these.
fn method(args: &Bench) -> String {
    let load = format!(
        "Each tier alone, {} at a time, with no retries",
        args.concurrency
    );
    match &args.prompts {
        Some(path) => format!(
            "{load}, on the prompts of {} with writes stubbed.",
            path.display()
        ),
        None => format!(
            "{load}, on one short question. Real turns take longer: --prompts measures yours."
        ),
    }
}

fn write_page(path: &Path, chain: &str, args: &Bench, report: &Report) -> io::Result<()> {
    let title = format!(
        "Bench of {chain}, {}",
        humantime::format_rfc3339_seconds(SystemTime::now())
    );
    fs::write(path, page::report_page(&title, &method(args), report))?;
    terminal::note(format_args!("wrote {}", path.display()));
    Ok(())
}

fn unwritable(path: &Path, error: &io::Error) -> Error {
    Error::bad_input(format!("{} cannot be written: {error}", path.display()))
}

fn progress_bar() -> ProgressBar {
    let bar = terminal::progress("{spinner} {bar:24} {pos}/{len} · {msg} · {elapsed}");
    bar.enable_steady_tick(Duration::from_millis(120));
    bar
}
