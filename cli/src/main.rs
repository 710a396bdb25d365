//! The `tierline` command: a thin layer over the library's public API.

mod args;
mod commands;
mod describe;
mod descriptors;
mod input;
mod interrupt;
mod output;
mod setup;
mod studio;
mod terminal;

use std::env;
use std::io::{self, Write as _};
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser as _;
use tierline::{Error, mcp};
use tokio::runtime::Runtime;

use crate::args::Cli;
use crate::terminal::{Exit, Format};

/// How long the runtime's threads get to drop their tasks. Some never end: a read of standard
/// input cannot be cancelled.
const SHUTDOWN_WAIT: Duration = Duration::from_millis(250);

fn main() -> ExitCode {
    descriptors::raise_limit(descriptors::PLENTY);
    let runtime = match start() {
        Ok(runtime) => runtime,
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: cannot start: {error}");
            return Exit::Failed.into();
        }
    };
    let exit = runtime.block_on(async {
        let exit = interrupt::unless_stopped(run()).await;
        finish(exit.unwrap_or(Exit::Interrupted)).await
    });
    runtime.shutdown_timeout(SHUTDOWN_WAIT);
    mcp::wait_for_dropped_servers();
    exit.into()
}

fn start() -> io::Result<Runtime> {
    output::start()?;
    terminal::show_warnings();
    let runtime = Runtime::new()?;
    runtime.block_on(async { interrupt::listen() })?;
    Ok(runtime)
}

async fn run() -> Exit {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(usage) => return explain(&usage),
    };
    let format = cli.command.format();
    let ended = commands::dispatch(cli, format).await;
    ended.unwrap_or_else(|error| format.failure(&error))
}

/// Prints the help or the version that was asked for, or what is wrong with the arguments.
fn explain(usage: &clap::Error) -> Exit {
    if !usage.use_stderr() {
        terminal::write(usage.render().ansi());
        return Exit::Completed;
    }
    if env::args_os().any(|word| word == "--json") {
        return Format::Json.failure(&Error::bad_input(usage.to_string().trim_end()));
    }
    terminal::aside(usage.render().ansi().to_string().trim_end());
    Exit::Usage
}

/// What comes after every command, however it ended.
async fn finish(mut exit: Exit) -> Exit {
    // Every turn is safe in the store's log by now, so this is no reason to fail the command.
    match interrupt::briefly_if_requested(setup::close_store()).await {
        Some(Ok(())) => {}
        Some(Err(error)) => terminal::warning(format_args!("the store was not closed: {error}")),
        None => terminal::warning("the store was not closed: it was still busy"),
    }

    if !wait_for_reader(&output::STDOUT).await {
        terminal::error("interrupted, with output that its reader had not taken");
        exit = Exit::Interrupted;
    } else if let Some(error) = output::STDOUT.failure() {
        terminal::error(format_args!("standard output cannot be written: {error}"));
        if matches!(exit, Exit::Completed | Exit::Paused) {
            exit = Exit::Failed;
        }
    }
    wait_for_reader(output::stderr()).await;
    exit
}

/// Whether all was dealt with. After an interrupt, only a reader that keeps reading is waited for.
async fn wait_for_reader(stream: &output::Stream) -> bool {
    loop {
        let backlog = stream.backlog();
        if interrupt::briefly_if_requested(stream.caught_up())
            .await
            .is_some()
        {
            return true;
        }
        if stream.backlog() >= backlog {
            return false;
        }
    }
}
