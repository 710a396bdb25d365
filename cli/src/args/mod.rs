//! The command line.

mod bench;
mod serve;
mod studio;
mod turns;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, value_parser};
use clap_complete::Shell;

pub(crate) use self::bench::Bench;
pub(crate) use self::serve::{Demo, Serve};
pub(crate) use self::studio::Studio;
pub(crate) use self::turns::Turns;
use crate::terminal::Format;

/// Run LLM agents on fallback chains that cannot quietly lose their tools.
#[derive(Parser)]
#[command(
    name = "tierline",
    version,
    after_help = "\
Examples:
  tierline demo                        see what it does, with no key and no network
  tierline init                        write a tierline.toml to start from
  tierline run \"Where is order A-1?\"   run one turn
  tierline serve                       answer SDKs in any language, over HTTP
  tierline studio                      see what happened, in a browser

Exit status: 0 completed, 1 failed, 2 bad usage or configuration, 3 paused, 130 interrupted."
)]
pub(crate) struct Cli {
    #[command(flatten)]
    pub(crate) places: Places,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Args)]
#[command(next_help_heading = "Files")]
pub(crate) struct Places {
    /// The configuration file [default: tierline.toml]
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    /// A SQLite path or a postgres:// URL [default: .tierline/record.db]
    #[arg(long, global = true, env = "TIERLINE_STORE", hide_env_values = true)]
    pub(crate) store: Option<String>,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run one turn
    #[command(after_help = "\
Examples:
  tierline run \"Where is order A-1?\"
  tierline run \"Refund it.\" --continue TURN --grant refunds --actor desk-7 --json")]
    Run(Run),
    /// Make one chain call that offers the file's tools and runs none
    #[command(after_help = "Example:\n  tierline call \"Where is order A-1?\" --json")]
    Call {
        /// What the user says
        prompt: String,
        #[command(flatten)]
        json: Json,
    },
    /// Run a turn for each {"id", "prompt"} line of standard input, and print each result as it
    /// finishes
    #[command(
        after_help = "Example:\n  tierline batch --concurrency 32 --name invoices --max-cost 5 < jobs.jsonl > results.jsonl"
    )]
    Batch(Batch),
    /// Approve a held call, run it, and go on with its turn
    #[command(
        after_help = "Example:\n  tierline turns --pending\n  tierline approve TURN CALL --actor supervisor"
    )]
    Approve {
        #[command(flatten)]
        decide: Decide,
        /// Run the call with these arguments in the place of all the model's
        #[arg(long, value_name = "JSON")]
        arguments: Option<String>,
    },
    /// Deny a held call, and go on with its turn
    #[command(
        after_help = "Example:\n  tierline deny TURN CALL --reason \"outside the refund window\""
    )]
    Deny {
        #[command(flatten)]
        decide: Decide,
        /// What the model is told
        #[arg(long)]
        reason: String,
    },
    /// Give a supplied tool's call its result, and go on with its turn
    #[command(after_help = "Example:\n  tierline supply TURN CALL --result \"the blue one\"")]
    Supply(Supply),
    /// Go on with a turn that crashed or failed
    #[command(after_help = "Example:\n  tierline resume TURN --force")]
    Resume {
        /// The turn's id
        turn: String,
        /// Take over at once from an owner that is known to be dead
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        live: Live,
    },
    /// Finish the turns that crashed, were stopped by a shutdown, or hold an expired approval
    #[command(after_help = "Examples:\n  tierline worker\n  tierline worker --once --json")]
    Worker {
        /// Exit when no such turn is left
        #[arg(long)]
        once: bool,
        /// How many turns run at once
        #[arg(long, value_name = "N", default_value = "8")]
        concurrency: NonZeroUsize,
        #[command(flatten)]
        json: Json,
    },
    /// End a running, crashed or paused turn for good. A write that has started finishes first
    #[command(after_help = "Example:\n  tierline cancel TURN")]
    Cancel {
        /// The turn's id
        turn: String,
        #[command(flatten)]
        json: Json,
    },
    /// Print a turn's record
    #[command(after_help = "Example:\n  tierline show TURN --json --redact > report.json")]
    Show {
        /// The turn's id
        turn: String,
        /// Leave out prompts, replies, arguments, results and names
        #[arg(long)]
        redact: bool,
        #[command(flatten)]
        json: Json,
    },
    /// List turns, newest first
    #[command(after_help = "\
Examples:
  tierline turns --pending
  tierline turns --actor ann --since 7d --search \"refund kettle\"
  tierline turns --decisions --limit 1000 --json")]
    Turns(Turns),
    /// Print each of the file's budgets, with its limits and what it has spent
    #[command(after_help = "Example:\n  tierline budgets --json")]
    Budgets {
        #[command(flatten)]
        json: Json,
    },
    /// Delete old turns, except those with a live owner or with a call that is held or approved
    ///
    /// It keeps a turn that has a live owner, a call that waits for a person, or an approved call
    /// with no result. Any other turn that crashed or was interrupted is deleted.
    #[command(after_help = "Example:\n  tierline prune --older-than 90d")]
    Prune {
        /// How long a turn must have been unchanged, as in 12h, 90d or 6months. `m` is minutes
        #[arg(long, value_name = "AGE", value_parser = humantime::parse_duration)]
        older_than: Duration,
        #[command(flatten)]
        json: Json,
    },
    /// Erase the turns of one actor, or of one conversation, and cancel any that have not ended
    #[command(
        after_help = "Examples:\n  tierline forget --actor ann\n  tierline forget --conversation TURN"
    )]
    Forget {
        #[command(flatten)]
        whose: Whose,
        #[command(flatten)]
        json: Json,
    },
    /// Create or upgrade the store's tables, and index the turns of earlier releases
    #[command(after_help = "Example:\n  tierline migrate --store postgres://owner@db/agents")]
    Migrate {
        #[command(flatten)]
        json: Json,
    },
    /// Validate the file, and print the effective chain and the tool inventory
    #[command(after_help = "Example:\n  tierline check --probe")]
    Check(Check),
    Bench(Bench),
    Studio(Studio),
    Serve(Serve),
    /// Show the three guarantees and an outage, on simulated providers, with no key and no network
    Demo(Demo),
    /// Write a configuration file to start from
    Init {
        #[command(flatten)]
        json: Json,
    },
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(tierline completions bash)")]
    Completions {
        /// The shell
        shell: Shell,
    },
}

#[derive(Args)]
pub(crate) struct Run {
    /// What the user says, or - to read it from standard input
    pub(crate) prompt: String,
    /// The turn's id. Running the same id and input again gives the stored result
    #[arg(long)]
    pub(crate) id: Option<String>,
    /// Carry on the conversation of this turn
    #[arg(long = "continue", value_name = "TURN")]
    pub(crate) after: Option<String>,
    /// With --continue, refuse the turn of another actor or agent
    #[arg(long)]
    pub(crate) own: bool,
    /// Add this to the system prompt, for this turn alone
    #[arg(long, value_name = "TEXT")]
    pub(crate) instructions: Option<String>,
    /// Add an image (PNG, JPEG, GIF or WebP) or a PDF; may be repeated
    #[arg(long, value_name = "FILE")]
    pub(crate) attach: Vec<PathBuf>,
    #[command(flatten)]
    pub(crate) budgets: Budgets,
    #[command(flatten)]
    pub(crate) caller: Caller,
    #[command(flatten)]
    pub(crate) live: Live,
}

#[derive(Args)]
pub(crate) struct Batch {
    /// How many turns run at once
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = value_parser!(u32).range(1..))]
    pub(crate) concurrency: u32,
    /// Make the batch one that can be run again: finished lines then give their stored result
    #[arg(long, value_parser = batch_name)]
    pub(crate) name: Option<String>,
    /// Stop sending requests when this run has cost this many US dollars
    #[arg(long, value_name = "USD")]
    pub(crate) max_cost: Option<f64>,
    /// Stop sending requests when this run has used this many tokens
    #[arg(long, value_name = "N")]
    pub(crate) max_tokens: Option<u64>,
    #[command(flatten)]
    pub(crate) budgets: Budgets,
    #[command(flatten)]
    pub(crate) caller: Caller,
}

#[derive(Args)]
pub(crate) struct Check {
    /// Test each tier's declared capabilities with real requests
    #[arg(long)]
    pub(crate) probe: bool,
    /// Also send each tier a prompt that nearly fills its window. The cost is stated first
    #[arg(long, requires = "probe")]
    pub(crate) window: bool,
    /// Send nothing if those prompts would cost more than this many US dollars
    #[arg(long, value_name = "USD", default_value_t = 1.0, requires = "window")]
    pub(crate) max_cost: f64,
    #[command(flatten)]
    json: Json,
}

#[derive(Args, Clone)]
pub(crate) struct Caller {
    /// A grant that the caller holds; may be repeated
    #[arg(long = "grant", value_name = "NAME")]
    pub(crate) grants: Vec<String>,
    /// On whose instruction this runs
    #[arg(long, value_name = "NAME")]
    pub(crate) actor: Option<String>,
}

#[derive(Args)]
pub(crate) struct Budgets {
    /// Draw on this budget of the file; may be repeated
    #[arg(long = "budget", value_name = "ID")]
    pub(crate) ids: Vec<String>,
}

#[derive(Args)]
pub(crate) struct Supply {
    /// The turn's id
    pub(crate) turn: String,
    /// The held call's id
    pub(crate) call: String,
    /// The call's result, taken as it is: `-` does not read standard input
    #[arg(
        long,
        value_name = "TEXT",
        allow_hyphen_values = true,
        required_unless_present = "error"
    )]
    pub(crate) result: Option<String>,
    /// Why the call failed
    #[arg(
        long,
        value_name = "TEXT",
        allow_hyphen_values = true,
        conflicts_with = "result"
    )]
    pub(crate) error: Option<String>,
    #[command(flatten)]
    pub(crate) live: Live,
}

#[derive(Args)]
pub(crate) struct Decide {
    /// The turn's id
    pub(crate) turn: String,
    /// The held call's id
    pub(crate) call: String,
    /// Who decides
    #[arg(long, value_name = "NAME", env = "USER", default_value = "unnamed")]
    pub(crate) actor: String,
    #[command(flatten)]
    pub(crate) live: Live,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub(crate) struct Whose {
    /// Erase the turns that ran on this actor's instruction
    #[arg(long, value_name = "NAME")]
    pub(crate) actor: Option<String>,
    /// Erase all turns of the conversation that this turn is in
    #[arg(long, value_name = "TURN")]
    pub(crate) conversation: Option<String>,
}

#[derive(Args)]
pub(crate) struct Json {
    /// Print one JSON value, on failure too
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub(crate) struct Live {
    #[command(flatten)]
    json: Json,
    /// Print events as JSON lines as they happen, and the result last
    #[arg(long)]
    events: bool,
}

/// A turn's id is the name, a slash and the line's id, so a slash in the name could collide with
/// another batch.
fn batch_name(name: &str) -> Result<String, &'static str> {
    if name.is_empty() || name.contains('/') {
        Err("a name must not be empty or hold a `/`")
    } else {
        Ok(name.to_owned())
    }
}

impl Command {
    pub(crate) fn format(&self) -> Format {
        let json = match self {
            Self::Run(Run { live, .. })
            | Self::Supply(Supply { live, .. })
            | Self::Approve {
                decide: Decide { live, .. },
                ..
            }
            | Self::Deny {
                decide: Decide { live, .. },
                ..
            }
            | Self::Resume { live, .. } => match live {
                Live { events: true, .. } => return Format::Events,
                Live { json, .. } => json,
            },
            Self::Call { json, .. }
            | Self::Worker { json, .. }
            | Self::Cancel { json, .. }
            | Self::Show { json, .. }
            | Self::Turns(Turns { json, .. })
            | Self::Prune { json, .. }
            | Self::Forget { json, .. }
            | Self::Budgets { json }
            | Self::Migrate { json }
            | Self::Check(Check { json, .. })
            | Self::Bench(Bench { json, .. })
            | Self::Init { json } => json,
            Self::Batch(_)
            | Self::Studio(_)
            | Self::Serve(_)
            | Self::Demo(_)
            | Self::Completions { .. } => {
                return Format::Human;
            }
        };
        if json.json {
            Format::Json
        } else {
            Format::Human
        }
    }
}
