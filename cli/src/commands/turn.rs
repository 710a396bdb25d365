//! `run`, `approve`, `deny`, `supply`, `resume` and `cancel`: the commands that drive one turn.

use std::io::{self, IsTerminal as _};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tierline::agent::Turn;
use tierline::config::Config;
use tierline::providers::{Finish, Reply};
use tierline::record::{Action, CallOutcome, Record};
use tierline::store::Store;
use tierline::{Decision, Error, Event, Events, Outcome};
use tokio::io::{AsyncReadExt as _, stdin};
use tokio::time::timeout;

use crate::args::{Caller, Decide, Places, Run, Supply};
use crate::setup::FileAgent;
use crate::terminal::{self, DIM, Exit, Format, Plain, excerpt, quoted};
use crate::{describe, input, interrupt, output};

/// How far a turn may run ahead of the reader of its events.
const MAX_BACKLOG_BYTES: usize = 1 << 20;

impl Caller {
    pub(super) fn sign(&self, turn: Turn<(), Value>) -> Turn<(), Value> {
        let turn = turn.grants(&self.grants);
        match &self.actor {
            Some(actor) => turn.actor(&**actor),
            None => turn,
        }
    }
}

pub(super) async fn run(places: &Places, run: Run, format: Format) -> Result<Exit, Error> {
    let prompt = match &*run.prompt {
        "-" => piped_prompt().await?,
        _ => run.prompt,
    };
    let input = input::compose(prompt, run.attach).await?;
    let mut session = Session::open(places, format, run.id.clone()).await?;
    let mut turn = run.caller.sign(session.agent.turn((), input));
    for id in &run.budgets.ids {
        turn = turn.budget(session.config.budget(id)?);
    }
    if let Some(parent) = run.after {
        turn = if run.own {
            turn.after_own(parent)
        } else {
            turn.after(parent)
        };
    }
    if let Some(instructions) = run.instructions {
        turn = turn.instructions(instructions);
    }
    if let Some(id) = run.id {
        turn = turn.id(id);
    }
    let ended = session.follow(turn.stream()).await;
    session.report(ended).await
}

pub(super) async fn decide(
    places: &Places,
    held: &Decide,
    decision: Decision,
    format: Format,
) -> Result<Exit, Error> {
    let mut session = Session::open(places, format, Some(held.turn.clone())).await?;
    let turn = session.agent.decide((), &held.turn, &*held.call, decision);
    let ended = session.follow(turn.stream()).await;
    if let Some(ended) = &ended
        && let Some(record) = with_decided_draft(ended, &held.call)
    {
        session.print(record);
        return Ok(Exit::Completed);
    }
    session.report(ended).await
}

/// The record, if `call` is a draft and deciding it went well. How its turn stands is then no news.
fn with_decided_draft<'a>(ended: &'a Ended, call: &str) -> Option<&'a Record> {
    let record = match ended {
        Ok(outcome) => outcome.record(),
        Err(error) => error.record().filter(|_| error.is_earlier_failure())?,
    };
    let actions = record.actions();
    let decided = actions.iter().find(|action| action.call() == call)?;
    decided.is_draft().then_some(record)
}

pub(super) async fn supply(places: &Places, supply: Supply, format: Format) -> Result<Exit, Error> {
    let mut session = Session::open(places, format, Some(supply.turn.clone())).await?;
    let result = match supply.error {
        Some(why) => Err(why.into()),
        None => Ok(supply.result.unwrap_or_default().into()),
    };
    let turn = session.agent.supply((), supply.turn, supply.call, result);
    let ended = session.follow(turn.stream()).await;
    session.report(ended).await
}

pub(super) async fn resume(
    places: &Places,
    turn: String,
    force: bool,
    format: Format,
) -> Result<Exit, Error> {
    let mut session = Session::open(places, format, Some(turn.clone())).await?;
    let mut turn = session.agent.resume((), turn);
    if force {
        turn = turn.force();
    }
    let ended = session.follow(turn.stream()).await;
    session.report(ended).await
}

pub(super) async fn cancel(places: &Places, turn: &str, format: Format) -> Result<Exit, Error> {
    let Some(store) = places.existing_store().await? else {
        let store = places.store_name();
        return Err(Error::bad_input(format!("{store} has no turn `{turn}`")));
    };
    let record = patiently(tierline::cancel(&store, turn)).await?;
    format.result(|| record.summary(), || print_actions(places, &record));
    Ok(Exit::Completed)
}

/// Awaits something that cancels turns, and says why if that takes a while.
pub(super) async fn patiently<T>(cancelling: impl Future<Output = T>) -> T {
    let mut cancelling = pin!(cancelling);
    if let Ok(done) = timeout(Duration::from_secs(2), &mut cancelling).await {
        return done;
    }
    terminal::note("a running turn ends once its owner has stopped, or its lease has run out");
    cancelling.await
}

async fn piped_prompt() -> Result<String, Error> {
    let mut prompt = String::new();
    match stdin().read_to_string(&mut prompt).await {
        Ok(_) => Ok(prompt),
        Err(error) => Err(Error::bad_input(format!("standard input: {error}"))),
    }
}

type Ended = Result<Outcome<Value>, Error>;

/// One turn, as the user sees it.
struct Session<'a> {
    places: &'a Places,
    config: Config,
    agent: FileAgent,
    store: Arc<dyn Store>,
    format: Format,
    /// The turn's id, once that is known.
    turn: Option<String>,
    screen: Screen,
}

impl<'a> Session<'a> {
    async fn open(places: &'a Places, format: Format, turn: Option<String>) -> Result<Self, Error> {
        let (config, store) = places.open().await?;
        Ok(Self {
            places,
            agent: config.agent().await?.build()?,
            config,
            store,
            format,
            turn,
            screen: Screen::default(),
        })
    }

    /// Shows the events until the turn ends. `None` if there is an interrupt first.
    async fn follow(&mut self, events: Events<Outcome<Value>>) -> Option<Ended> {
        let ended = tokio::select! {
            biased;
            () = interrupt::take_on(&self.agent) => None,
            ended = self.watch(events) => Some(ended),
        };
        self.screen.end_line();
        ended
    }

    async fn watch(&mut self, mut events: Events<Outcome<Value>>) -> Ended {
        // A pipe cannot take text back, so it gets only the final reply.
        let is_live = self.format == Format::Human && io::stdout().is_terminal();
        while let Some(event) = events.next().await {
            if let Event::Started(start) = &event {
                self.turn = Some(start.turn.to_string());
            }
            if self.format == Format::Events {
                terminal::json_line(&json!(event));
            } else if is_live {
                self.screen.show(&event);
            }
            output::STDOUT.backlog_at_most(MAX_BACKLOG_BYTES).await;
        }
        events.finish().await
    }

    async fn report(&self, ended: Option<Ended>) -> Result<Exit, Error> {
        match ended {
            Some(Ok(outcome)) => {
                self.print(outcome.record());
                Ok(match outcome {
                    Outcome::Completed(_) => Exit::Completed,
                    Outcome::Paused(_) => Exit::Paused,
                })
            }
            Some(Err(error)) => {
                if let (Format::Human, Some(record)) = (self.format, error.record()) {
                    print_actions(self.places, record);
                }
                Err(error)
            }
            None => self.report_interrupt().await,
        }
    }

    async fn report_interrupt(&self) -> Result<Exit, Error> {
        let exit = interrupt::wind_down(&self.agent).await;
        let stored = match &self.turn {
            Some(turn) => self.store.load(turn).await?,
            None => None,
        };
        if let Some(record) = stored {
            self.format
                .result(|| record.summary(), || print_actions(self.places, &record));
        } else {
            let nothing = Error::bad_input("interrupted before the turn began");
            self.format.failure(&nothing);
        }
        Ok(exit)
    }

    fn print(&self, record: &Record) {
        self.format.result(
            || record.summary(),
            || print_result(self.places, record, self.screen.has_shown_text),
        );
    }
}

/// The text of replies on a terminal, as it arrives.
#[derive(Default)]
struct Screen {
    has_shown_text: bool,
    attempt_has_text: bool,
    is_mid_line: bool,
}

impl Screen {
    fn show(&mut self, event: &Event) {
        match event {
            Event::Text { text, .. } => {
                terminal::write(Plain(text));
                self.has_shown_text = true;
                self.attempt_has_text = true;
                self.is_mid_line = !text.ends_with('\n');
            }
            Event::Discard if std::mem::take(&mut self.attempt_has_text) => {
                self.end_line();
                terminal::note("that attempt failed: disregard its text");
            }
            Event::Reasoning { .. } | Event::Arguments { .. } => {}
            Event::Replied { .. } => {
                self.attempt_has_text = false;
                self.end_line();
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
        let remarks = match action.outcome() {
            CallOutcome::Held => {
                let pending = action.pending().iter();
                Vec::from_iter(pending.map(|held| answering_command(places, record, held)))
            }
            CallOutcome::Failed | CallOutcome::Unknown => {
                vec![excerpt(action.result().unwrap_or_default(), 200).0]
            }
            _ => continue,
        };
        for remark in remarks {
            terminal::aside(format_args!("{DIM}         {}{DIM:#}", Plain(remark)));
        }
    }
    terminal::aside(describe::footer(record));
}

fn answering_command(places: &Places, record: &Record, held: &Action) -> String {
    let ids = format!(
        "{} {}{}",
        quoted(record.turn()),
        held.call(),
        places.flags()
    );
    if held.is_supplied() {
        format!("tierline supply {ids} --result TEXT")
    } else {
        format!("tierline approve {ids}")
    }
}
