//! `turns`: finding turns, and their decision log.

use std::time::SystemTime;

use serde_json::{Value, json};
use tierline::Error;
use tierline::record::{Action, Outline};
use tierline::store::{Condition, Filter, Page, Search};

use super::records::{began_at, print_pending};
use crate::args::{Places, Turns};
use crate::describe;
use crate::terminal::{self, DIM, Exit, Format, Plain, excerpt, quoted};

pub(super) async fn turns(places: &Places, turns: Turns, format: Format) -> Result<Exit, Error> {
    let page = match places.existing_store().await? {
        Some(store) => store.search(&turns.to_search()).await?,
        None => Page::default(),
    };
    if turns.decisions {
        let log = decision_log(&page.turns);
        format.result(
            || log.iter().map(Logged::to_json).collect(),
            || {
                for logged in &log {
                    logged.print();
                }
            },
        );
    } else {
        format.result(
            || page.turns.iter().map(Outline::summary).collect(),
            || {
                for outline in &page.turns {
                    print_row(outline);
                }
            },
        );
    }
    for unreadable in &page.unreadable {
        tracing::warn!("left out: {}", unreadable.message);
    }
    if let Some(last) = &page.next {
        terminal::note(format_args!(
            "there may be more: add `--before {}`, or raise --limit",
            quoted(last)
        ));
    } else if page.turns.is_empty() && page.unreadable.is_empty() && format == Format::Human {
        terminal::note(format_args!("{} has no such turns", places.store_name()));
    }
    Ok(Exit::Completed)
}

impl Turns {
    fn to_search(&self) -> Search {
        let ago = |age| {
            SystemTime::now()
                .checked_sub(age)
                .unwrap_or(SystemTime::UNIX_EPOCH)
        };
        let conditions = [
            self.pending.then_some(Filter::Waiting.into()),
            self.failed.then_some(Filter::Failed.into()),
            self.fell_back.then_some(Filter::FellBack.into()),
            self.undelivered.then_some(Filter::Undelivered.into()),
            self.running.then_some(Filter::Running.into()),
            self.unknown.then_some(Condition::UnknownWrite),
            self.orphaned.then_some(Condition::Orphaned),
            self.actor.clone().map(Condition::Actor),
            self.agent.clone().map(Condition::Agent),
            self.since.map(ago).map(Condition::Since),
            self.search.clone().map(Condition::Words),
            self.conversation.clone().map(Condition::Conversation),
        ];
        let mut search = Search::newest(self.limit);
        search.conditions.extend(conditions.into_iter().flatten());
        search.before.clone_from(&self.before);
        search
    }
}

fn print_row(outline: &Outline) {
    let record = outline.abridged();
    terminal::line(format_args!(
        "{}  {DIM}{}{DIM:#}  {}  {}",
        Plain(outline.turn()),
        began_at(record),
        describe::status(record),
        excerpt(&outline.title(), 50)
    ));
    print_pending(record);
}

/// An entry of the decision log.
struct Logged<'a> {
    turn: &'a str,
    action: Action,
}

/// Latest first.
fn decision_log(outlines: &[Outline]) -> Vec<Logged<'_>> {
    let mut log = Vec::new();
    for outline in outlines {
        for action in outline.abridged().decision_log().into_iter().rev() {
            let turn = outline.turn();
            log.push(Logged { turn, action });
        }
    }
    log
}

impl Logged<'_> {
    fn to_json(&self) -> Value {
        let mut entry = json!(self.action);
        entry["turn"] = json!(self.turn);
        entry
    }

    fn print(&self) {
        let Self { turn, action } = self;
        let decided = action
            .decision()
            .map(|decision| format!(", decided by {}", decision.by))
            .unwrap_or_default();
        let who = format!(
            "for {}, proposed by {}{decided}",
            action.actor().unwrap_or("nobody named"),
            action.tier()
        );
        terminal::line(format_args!(
            "{}\n{DIM}         {} in turn {}{DIM:#}",
            describe::action(action),
            Plain(who),
            Plain(turn)
        ));
    }
}
