//! `run`, `approve`, `deny` and `resume`: the commands that drive one turn.

use std::fs;
use std::io::{self, IsTerminal as _};
use std::path::Path;

use serde_json::{Value, json};
use tierline::agent::Turn;
use tierline::providers::{Content, Finish, Reply};
use tierline::record::{CallOutcome, Record};
use tierline::{Decision, Error, Event, Events, Outcome};

use crate::args::{Caller, Decide, Places, Run};
use crate::setup::FileAgent;
use crate::terminal::{self, DIM, Exit, Format, Plain, excerpt, quoted};
use crate::{describe, interrupt};

const MAX_ATTACHMENT_BYTES: u64 = 32 << 20;

impl Caller {
    pub(super) fn sign(&self, turn: Turn<(), Value>) -> Turn<(), Value> {
        self.actor
            .as_deref()
            .into_iter()
            .fold(turn.grants(&self.grants), Turn::actor)
    }
}

pub(super) async fn run(places: &Places, run: Run, format: Format) -> Result<Exit, Error> {
    let prompt = match &*run.prompt {
        "-" => io::read_to_string(io::stdin())
            .map_err(|error| Error::bad_input(format!("standard input: {error}")))?,
        _ => run.prompt,
    };
    let attachments = run.attach.iter().map(|path| attachment(path));
    let input = [Ok(Content::text(prompt))]
        .into_iter()
        .chain(attachments)
        .collect::<Result<Vec<_>, _>>()?;
    let agent = places.agent().await?;
    let turn = run
        .after
        .into_iter()
        .fold(run.caller.sign(agent.turn((), input)), Turn::after);
    let turn = match run.id {
        Some(id) => turn.id(id),
        None => turn,
    };
    follow(places, &agent, None, turn.stream(), format).await
}

pub(super) async fn decide(
    places: &Places,
    held: &Decide,
    decision: Decision,
    format: Format,
) -> Result<Exit, Error> {
    let agent = places.agent().await?;
    follow(
        places,
        &agent,
        Some(held.turn.clone()),
        agent.decide((), &held.turn, &*held.call, decision).stream(),
        format,
    )
    .await
}

pub(super) async fn resume(
    places: &Places,
    turn: String,
    force: bool,
    format: Format,
) -> Result<Exit, Error> {
    let agent = places.agent().await?;
    let resumed = agent.resume((), &turn);
    follow(
        places,
        &agent,
        Some(turn),
        if force { resumed.force() } else { resumed }.stream(),
        format,
    )
    .await
}

async fn follow(
    places: &Places,
    agent: &FileAgent,
    turn: Option<String>,
    events: Events<Outcome<Value>>,
    format: Format,
) -> Result<Exit, Error> {
    // A pipe cannot take text back, so it gets only the final reply.
    let mut screen = Screen {
        is_live: format == Format::Human && io::stdout().is_terminal(),
        turn,
        ..Screen::default()
    };
    let ended = tokio::select! {
        ended = watch(events, format, &mut screen) => Some(ended),
        () = interrupt::requested() => None,
    };
    screen.end_line();
    let Some(ended) = ended else {
        let exit = interrupt::wind_down(agent).await;
        let stored = places
            .open_store()
            .await?
            .load(&screen.turn.unwrap_or_default())
            .await?;
        let record = stored.ok_or_else(|| Error::bad_input("interrupted before the turn began"))?;
        format.result(|| record.summary(), || print_actions(places, &record));
        return Ok(exit);
    };
    let outcome = ended.inspect_err(|error| {
        error
            .record()
            .filter(|_| format == Format::Human)
            .into_iter()
            .for_each(|record| print_actions(places, record));
    })?;
    let record = outcome.record();
    format.result(
        || record.summary(),
        || print_result(places, record, screen.has_shown_text),
    );
    Ok(if matches!(outcome, Outcome::Paused(_)) {
        Exit::Paused
    } else {
        Exit::Completed
    })
}

async fn watch(
    mut events: Events<Outcome<Value>>,
    format: Format,
    screen: &mut Screen,
) -> Result<Outcome<Value>, Error> {
    while let Some(event) = events.next().await {
        if let Event::Started(start) = &event {
            screen.turn = Some(start.turn.to_string());
        }
        if format == Format::Events {
            terminal::json_line(&json!(event));
        } else if screen.is_live {
            screen.show(&event);
        }
    }
    events.finish().await
}

#[derive(Default)]
struct Screen {
    turn: Option<String>,
    is_live: bool,
    has_shown_text: bool,
    is_mid_line: bool,
}

impl Screen {
    fn show(&mut self, event: &Event) {
        match event {
            Event::Text { text, .. } => {
                terminal::write(Plain(text));
                (self.has_shown_text, self.is_mid_line) = (true, !text.ends_with('\n'));
            }
            Event::Discard => {
                self.end_line();
                terminal::note("that attempt failed: disregard its text");
            }
            _ => self.end_line(),
        }
    }

    fn end_line(&mut self) {
        if std::mem::take(&mut self.is_mid_line) {
            terminal::line("");
        }
    }
}

fn print_result(places: &Places, record: &Record, text_is_shown: bool) {
    match (record.deliverable(), record.reply().map(Reply::text)) {
        (Some(deliverable), _) => terminal::line(Plain(format_args!("{deliverable:#}"))),
        (None, Some(text)) if !text_is_shown && !text.is_empty() => terminal::line(Plain(text)),
        _ => {}
    }
    if record
        .reply()
        .is_some_and(|reply| reply.finish() == Finish::Length)
    {
        terminal::note("the output limit cut this reply off");
    }
    print_actions(places, record);
}

fn print_actions(places: &Places, record: &Record) {
    for action in record.actions() {
        terminal::aside(describe::action(&action));
        let remark = match action.outcome() {
            CallOutcome::Held => {
                format!(
                    "tierline approve {} {}{}",
                    quoted(record.turn()),
                    action.call(),
                    places.flags()
                )
            }
            CallOutcome::Failed | CallOutcome::Unknown => {
                excerpt(action.result().unwrap_or_default(), 200).0
            }
            _ => continue,
        };
        terminal::aside(format_args!("{DIM}         {}{DIM:#}", Plain(remark)));
    }
    terminal::aside(describe::footer(record));
}

fn attachment(path: &Path) -> Result<Content, Error> {
    let unusable = |cause: String| Error::bad_input(format!("{}: {cause}", path.display()));
    if fs::metadata(path).is_ok_and(|file| file.len() > MAX_ATTACHMENT_BYTES) {
        return Err(unusable(format!(
            "the file is larger than {} MiB",
            MAX_ATTACHMENT_BYTES >> 20
        )));
    }
    let read = || fs::read(path).map_err(|error| unusable(error.to_string()));
    match &*path
        .extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase()
    {
        "pdf" => Ok(Content::pdf(read()?)),
        "jpg" | "jpeg" => Ok(Content::image("image/jpeg", read()?)),
        kind @ ("png" | "gif" | "webp") => Ok(Content::image(&format!("image/{kind}"), read()?)),
        _ => Err(unusable(
            "expected a .png, .jpg, .gif, .webp or .pdf file".to_owned(),
        )),
    }
}
