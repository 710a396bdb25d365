//! One module for each group of commands.

mod batch;
mod bench;
mod budgets;
mod call;
mod check;
mod demo;
mod init;
mod records;
mod serve;
mod turn;
mod turns;
mod upkeep;
mod worker;

use clap::CommandFactory as _;
use tierline::{Decision, Error};

use crate::args::{Cli, Command};
use crate::studio;
use crate::terminal::{self, Exit, Format};

pub(crate) async fn dispatch(Cli { places, command }: Cli, format: Format) -> Result<Exit, Error> {
    match command {
        Command::Run(run) => turn::run(&places, run, format).await,
        Command::Call { prompt, .. } => call::call(&places, prompt, format).await,
        Command::Batch(batch) => batch::batch(&places, batch).await,
        Command::Approve {
            decide: held,
            arguments,
        } => {
            let decision = match arguments {
                Some(arguments) => Decision::approve_with(&held.actor, arguments),
                None => Decision::approve(&held.actor),
            };
            turn::decide(&places, &held, decision, format).await
        }
        Command::Supply(supply) => turn::supply(&places, supply, format).await,
        Command::Deny {
            decide: held,
            reason,
        } => turn::decide(&places, &held, Decision::deny(&held.actor, reason), format).await,
        Command::Resume { turn, force, .. } => turn::resume(&places, turn, force, format).await,
        Command::Worker {
            once, concurrency, ..
        } => worker::worker(&places, once, concurrency, format).await,
        Command::Cancel { turn, .. } => turn::cancel(&places, &turn, format).await,
        Command::Show { turn, redact, .. } => records::show(&places, &turn, redact, format).await,
        Command::Turns(turns) => turns::turns(&places, turns, format).await,
        Command::Budgets { .. } => budgets::budgets(&places, format).await,
        Command::Prune { older_than, .. } => upkeep::prune(&places, older_than, format).await,
        Command::Forget { whose, .. } => upkeep::forget(&places, whose, format).await,
        Command::Migrate { .. } => upkeep::migrate(&places, format).await,
        Command::Check(check) => check::check(&places, &check, format).await,
        Command::Bench(bench) => bench::bench(&places, bench, format).await,
        Command::Studio(args) => studio::serve(places, args).await,
        Command::Serve(args) => serve::serve(&places, args).await,
        Command::Demo(demo) if demo.serve => demo::serve(&places, demo.port).await,
        Command::Demo(_) => demo::demo(&places).await,
        Command::Init { .. } => init::init(&places, format),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "tierline", &mut script);
            terminal::write(String::from_utf8_lossy(&script));
            Ok(Exit::Completed)
        }
    }
}
