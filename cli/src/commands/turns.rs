//! `turns`: finding turns, and their decision log.

use serde_json::{Value, json};
use tierline::Error;
use tierline::record::{Action, Outline};
use tierline::store::Page;

use super::records::{began_at, print_pending};
use crate::args::{Places, Turns};
use crate::describe;
use crate::terminal::{self, DIM, Exit, Format, Plain, excerpt, quoted};

pub(super) async fn turns(places: &Places, turns: Turns, format: Format) -> Result<Exit, Error> {
    let search = turns.filters.to_search(turns.actor.as_deref());
    let page = match places.existing_store().await? {
        Some(store) => store.search(&search).await?,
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

fn print_row(outline: &Outline) {
    let record = outline.abridged();
    let title = match record.start() {
        Some(start) if start.api.is_some() => {
            let client = start.client.as_deref().map(|id| format!(" for {id}"));
            format!(
                "{}{}  {}",
                start.agent,
                client.unwrap_or_default(),
                outline.title()
            )
        }
        _ => outline.title(),
    };
    terminal::line(format_args!(
        "{}  {DIM}{}{DIM:#}  {}  {}",
        Plain(outline.turn()),
        began_at(record),
        describe::status(record),
        excerpt(&title, 50)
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
