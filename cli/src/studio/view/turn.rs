//! A turn as a row of the list, as a part of its conversation, and as a page.

use serde_json::{Value, json};
use tierline::providers::{Reason, Reply};
use tierline::record::CallOutcome;
use tierline::{Event, Record};

use super::calls::{Calls, State};
use super::fields::fields;
use super::files::said;
use super::relayed::{Relayed, last_message};
use super::tiers::Spending;
use super::waterfall::Waterfall;
use super::{Activity, Commands, Standing, began, label, model, shown};
use crate::describe;

/// A long turn says something before each of many calls. The earlier texts are in its attempts.
const LATEST_TEXTS: usize = 10;
const CALLS_IN_A_CONVERSATION: usize = 20;

/// A record with what is folded from it.
struct Folded<'a> {
    record: &'a Record,
    standing: Standing,
    calls: Calls<'a>,
    waterfall: Waterfall,
}

pub(crate) fn summary(record: &Record, standing: Standing) -> Value {
    Folded::new(record, standing).summary()
}

/// What was asked, said and done.
pub(crate) fn exchange(record: &Record, standing: Standing) -> Value {
    Folded::new(record, standing).exchange(CALLS_IN_A_CONVERSATION)
}

pub(crate) fn turn(record: &Record, standing: Standing, commands: &Commands) -> Value {
    let folded = Folded::new(record, standing);
    let start = record.start();
    let is_child = start.is_some_and(|start| start.caller.is_some());
    let can_be_resumed = standing.activity == Activity::Ownerless && !is_child;
    let mut view = folded.exchange(usize::MAX);
    view["budgets"] = json!(start.map_or(&[][..], |start| &start.budgets));
    view["resume"] = json!(can_be_resumed.then(|| commands.resume(record.turn())));
    view["events"] = json!(record.entries().len());
    view["reply"] = json!(record.reply().map(|reply| shown(&reply.text())));
    view["deliverable"] = json!(record.deliverable().map(|it| shown(&format!("{it:#}"))));
    view["steps"] = json!(folded.waterfall.steps);
    view["first_choice"] = json!(folded.waterfall.first_choice);
    view
}

pub(super) fn title(record: &Record) -> Option<String> {
    let said = describe::said(&record.start()?.input);
    Some(label(&match Relayed::of(record) {
        Some(request) if said.is_empty() => format!("A request to the route {}", request.route),
        _ => said,
    }))
}

impl<'a> Folded<'a> {
    fn new(record: &'a Record, standing: Standing) -> Self {
        let calls = Calls::of(record, standing);
        Self {
            waterfall: Waterfall::of(record, &calls, standing),
            record,
            standing,
            calls,
        }
    }

    fn summary(&self) -> Value {
        let Self { record, calls, .. } = self;
        let start = record.start();
        let error = record
            .failure()
            .map(|(kind, message)| json!({"kind": kind, "message": shown(message)}));
        let pending: Vec<State> = calls.pending().map(|held| calls.state(held)).collect();
        let expired = pending.iter().filter(|it| **it == State::Expired).count();
        let states = calls.actions.iter().map(|action| calls.state(action));
        let unknown = states.filter(|state| *state == State::Recorded(CallOutcome::Unknown));
        json!({
            "turn": record.turn(),
            "status": record.status(),
            "activity": self.standing.activity,
            "title": title(record),
            "agent": start.map(|start| &start.agent),
            "relayed": Relayed::of(record),
            "client": start.and_then(|start| start.client.as_deref()).map(label),
            "chain": start.map(|start| &start.chain),
            "actor": start.and_then(|start| start.actor.as_deref()).map(label),
            "parent": start.map(|start| &start.parent),
            "caller": start.map(|start| &start.caller),
            "began": began(record),
            "changed": record.entries().last().map(|last| last.at),
            "length_ms": self.waterfall.length_ms,
            "tier": record.tier(),
            "fallbacks": record.fallbacks_taken().count(),
            "compactions": record.compactions().count(),
            "pending": pending.len(),
            "expired": expired,
            "unknown": unknown.count(),
            "usage": record.usage(),
            "cost": record.cost(),
            "spending": Spending::of_turn(record),
            "error": error,
        })
    }

    fn exchange(&self, most_calls: usize) -> Value {
        let Self { record, calls, .. } = self;
        let listed = calls.actions.iter().take(most_calls);
        json!({
            "summary": self.summary(),
            "input": record.start().map(|start| said(&last_message(&start.input))),
            "texts": texts(record),
            "finish": record.reply().map(Reply::finish),
            "no_reply": why_no_last_reply(record),
            "delivered": record.deliverable().map(|value| fields(&value, shown)),
            "actions": listed.map(|action| calls.brief(action)).collect::<Value>(),
            "calls": calls.actions.len(),
        })
    }
}

/// What the model said in words, in order. A client is sent only the reply that passed the gate.
fn texts(record: &Record) -> Vec<String> {
    if Relayed::of(record).is_some() {
        let sent = record.reply().filter(|_| record.failure().is_none());
        let text = sent.map(Reply::text).filter(|text| !text.trim().is_empty());
        return Vec::from_iter(text.map(|text| shown(&text)));
    }
    let latest_first = record.entries().iter().rev();
    let said = latest_first.filter_map(|entry| match &entry.event {
        Event::Replied { reply, .. } => Some(reply.text()).filter(|text| !text.trim().is_empty()),
        _ => None,
    });
    let mut texts: Vec<String> = said.take(LATEST_TEXTS).map(|text| shown(&text)).collect();
    texts.reverse();
    texts
}

/// Why a failed turn's last request left no reply, if it did not.
fn why_no_last_reply(record: &Record) -> Option<String> {
    record.failure()?;
    for entry in record.entries().iter().rev() {
        match &entry.event {
            Event::Replied { .. } => return None,
            Event::Hooked(intervention) if intervention.call.is_none() => {
                return Some(shown(&format!("The hook {intervention}")));
            }
            Event::Attempted(attempt) if attempt.reason != Some(Reason::Cancelled) => {
                return model::why_no_reply(attempt);
            }
            _ => {}
        }
    }
    None
}
