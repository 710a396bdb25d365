//! Writing for people and for programs. Colour follows the terminal and `NO_COLOR`.

use std::borrow::Cow;
use std::fmt::{self, Display, Write as _};
use std::io::Write as _;
use std::process::ExitCode;
use std::sync::LazyLock;

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value, json};
use tierline::{Error, ErrorKind};
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt as _};
use tracing_subscriber::util::SubscriberInitExt as _;

use crate::output;

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const WARN: Style = AnsiColor::Yellow.on_default();
pub(crate) const BAD: Style = AnsiColor::Red.on_default();

static STDOUT_COLOUR: LazyLock<ColorChoice> = LazyLock::new(|| anstream::stdout().current_choice());
static STDERR_COLOUR: LazyLock<ColorChoice> = LazyLock::new(|| anstream::stderr().current_choice());

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Human,
    Json,
    Events,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Completed = 0,
    Failed = 1,
    Usage = 2,
    Paused = 3,
    Interrupted = 130,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

impl Format {
    /// Prints a command's result: `json`, or whatever `human` prints.
    pub(crate) fn result(self, json: impl FnOnce() -> Value, human: impl FnOnce()) {
        match self {
            Self::Human => human(),
            Self::Json => json_line(&json()),
            Self::Events => {
                let mut result = json();
                result["type"] = json!("result");
                json_line(&result);
            }
        }
    }

    pub(crate) fn failure(self, failure: &Error) -> Exit {
        self.result(|| failure.summary(), || error(failure));
        exit_for(failure)
    }
}

pub(crate) fn exit_for(failure: &Error) -> Exit {
    if failure.kind() == ErrorKind::Config {
        Exit::Usage
    } else {
        Exit::Failed
    }
}

/// Text from a model, a tool or a provider, with the characters that would command a terminal
/// written out.
pub(crate) struct Plain<T>(pub(crate) T);

impl<T: Display> Display for Plain<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = String::new();
        for c in self.0.to_string().replace("\r\n", "\n").chars() {
            let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if reorders || (c.is_control() && c != '\n' && c != '\t') {
                shown.extend(c.escape_default());
            } else {
                shown.push(c);
            }
        }
        f.pad(&shown)
    }
}

/// A word as a shell needs it, for commands that are printed to be pasted.
pub(crate) fn quoted(word: &str) -> Cow<'_, str> {
    shlex::try_quote(word).unwrap_or_default()
}

/// The start of `text`, as plain text on one line.
pub(crate) fn excerpt(text: &str, most_chars: usize) -> Plain<String> {
    let mut flat = text
        .split_whitespace()
        .flat_map(|word| " ".chars().chain(word.chars()))
        .skip(1);
    let mut start: String = flat.by_ref().take(most_chars).collect();
    if flat.next().is_some() {
        start.push('…');
    }
    Plain(start)
}

/// Here and below, nothing blocks or fails: output that was lost is reported as the command exits.
pub(crate) fn json_line(value: &Value) {
    output::STDOUT.send(format!("{value}\n").as_bytes());
}

pub(crate) fn write(text: impl Display) {
    output::STDOUT.send(&styled(&text.to_string(), *STDOUT_COLOUR));
}

pub(crate) fn line(text: impl Display) {
    write(format_args!("{text}\n"));
}

/// Writes a line to standard error.
pub(crate) fn aside(text: impl Display) {
    output::stderr().send(&styled(&format!("{text}\n"), *STDERR_COLOUR));
}

/// `text` with its styles, or without them if `colour` says so.
fn styled(text: &str, colour: ColorChoice) -> Vec<u8> {
    let mut stream = AutoStream::new(Vec::new(), colour);
    // Writing to memory does not fail.
    let _ = stream.write_all(text.as_bytes());
    stream.into_inner()
}

pub(crate) fn note(text: impl Display) {
    aside(format_args!("{DIM}note:{DIM:#} {}", Plain(text)));
}

pub(crate) fn warning(text: impl Display) {
    aside(format_args!("{WARN}warning:{WARN:#} {}", Plain(text)));
}

pub(crate) fn error(text: impl Display) {
    aside(format_args!("{BAD}error:{BAD:#} {}", Plain(text)));
}

/// A bar on standard error, which is shown if that is a terminal.
pub(crate) fn progress(template: &str) -> ProgressBar {
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    output::BARS.add(ProgressBar::new(0).with_style(style))
}

/// Sends the library's warnings to standard error.
pub(crate) fn show_warnings() {
    let filter = Targets::new().with_target("tierline", Level::WARN);
    let _ = tracing_subscriber::registry()
        .with(Warnings.with_filter(filter))
        .try_init();
}

struct Warnings;

impl<S: Subscriber> Layer<S> for Warnings {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut message = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            if field.name() == "message" {
                let _ = write!(message, "{value:?}");
            }
        });
        warning(excerpt(&message, 400));
    }
}
