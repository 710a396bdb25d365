//! The `tierline` command: a thin layer over the library's public API.

mod args;
mod commands;
mod describe;
mod interrupt;
mod setup;
mod studio;
mod terminal;

use std::env;
use std::process::ExitCode;

use clap::Parser as _;
use tierline::Error;

use crate::args::Cli;
use crate::terminal::{Exit, Format};

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(usage) if usage.use_stderr() && env::args_os().any(|word| word == "--json") => {
            return Format::Json
                .failure(&Error::bad_input(usage.to_string().trim_end()))
                .into();
        }
        Err(usage) => usage.exit(),
    };
    terminal::show_warnings();
    let format = cli.command.format();
    let runtime = match tokio::runtime::Runtime::new() {
        Ok(runtime) => runtime,
        Err(error) => {
            terminal::error(format_args!("cannot start: {error}"));
            return Exit::Failed.into();
        }
    };
    let exit = runtime
        .block_on(commands::dispatch(cli, format))
        .unwrap_or_else(|error| format.failure(&error));
    // A read of standard input cannot be cancelled, and must not keep the process alive.
    runtime.shutdown_background();
    exit.into()
}
