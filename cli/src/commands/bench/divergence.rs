//! The diverged turns that the HTML report shows side by side. Their number and their size are
//! bounded, so the report stays small however many turns are replayed.

use std::cmp::Reverse;

use serde::Serialize;
use tierline::Event;
use tierline::measure::Comparison;
use tierline::providers::Reply;
use tierline::record::{Action, CallOutcome, Record, Status, Timestamp};

use crate::describe;

const TURNS_PER_TIER: usize = 50;
const CALLS_PER_TURN: usize = 30;
const TEXT_BYTES: usize = 4000;
const ARGUMENT_BYTES: usize = 1000;
const RESULT_BYTES: usize = 400;
/// How much of what two long texts share is shown before their first difference.
const LEAD_BYTES: usize = 200;

#[derive(Default)]
pub(super) struct Divergences(Vec<Divergence>);

#[derive(Serialize)]
pub(super) struct Divergence {
    tier: String,
    turn: String,
    began: Option<Timestamp>,
    actor: Option<String>,
    input: String,
    /// How many messages of the conversation came before the input.
    earlier_messages: usize,
    same_calls: bool,
    same_deliverable: bool,
    recorded: Side,
    replayed: Side,
}

#[derive(Serialize)]
struct Side {
    /// The tier that gave the last reply.
    tier: Option<String>,
    status: Status,
    failure: Option<String>,
    calls: Vec<Call>,
    calls_left_out: usize,
    deliverable: Option<String>,
    text: String,
    request_ms: f64,
}

#[derive(Serialize)]
struct Call {
    tool: String,
    arguments: String,
    /// What ran in their place, if a person or a hook replaced them.
    ran_with: Option<String>,
    outcome: CallOutcome,
    result: Option<String>,
    /// Whether the other side lacks it.
    differs: bool,
}

impl Divergences {
    /// Keeps the comparison if it diverged, and if its tier has room for another.
    pub(super) fn consider(&mut self, comparison: &Comparison) {
        let kept = self.0.iter().filter(|kept| kept.tier == comparison.tier());
        if comparison.has_diverged() && kept.count() < TURNS_PER_TIER {
            self.0.push(Divergence::of(comparison));
        }
    }

    pub(super) fn newest_first(mut self) -> Vec<Divergence> {
        self.0.sort_by_key(|divergence| Reverse(divergence.began));
        self.0
    }
}

impl Divergence {
    fn of(comparison: &Comparison) -> Self {
        let (recorded, replayed) = (comparison.recorded(), comparison.replayed());
        // The replay's input is the one that was sent, after any hook had masked it.
        let start = replayed.start();
        let [then, now] = deliverables([recorded, replayed]);
        Self {
            tier: comparison.tier().to_owned(),
            turn: recorded.turn().to_owned(),
            began: recorded.entries().first().map(|entry| entry.at),
            actor: start.and_then(|start| Some(cut(start.actor.as_deref()?, RESULT_BYTES))),
            input: start.map_or_else(String::new, |start| {
                cut(&describe::said(&start.input), TEXT_BYTES)
            }),
            earlier_messages: start.map_or(0, |start| start.history.len()),
            same_calls: comparison.same_calls(),
            same_deliverable: comparison.same_deliverable(),
            recorded: Side::of(recorded, comparison.missing_calls(), then),
            replayed: Side::of(replayed, comparison.extra_calls(), now),
        }
    }
}

impl Side {
    fn of(record: &Record, differing: &[Action], deliverable: Option<String>) -> Self {
        let submission = record
            .start()
            .and_then(|start| start.deliverable.as_deref());
        let mut actions = record.actions();
        actions.retain(|action| Some(action.tool()) != submission);
        let calls = shown_calls(record, &actions, differing);
        let failure = record.failure();
        Self {
            tier: record.tier().map(str::to_owned),
            status: record.status(),
            failure: failure.map(|(_, message)| cut(message, ARGUMENT_BYTES)),
            calls_left_out: actions.len() - calls.len(),
            calls,
            deliverable,
            text: cut(
                &record.reply().map(Reply::text).unwrap_or_default(),
                TEXT_BYTES,
            ),
            request_ms: record.attempts().map(|attempt| attempt.total_ms).sum(),
        }
    }
}

/// The calls in their order. If there are too many, those that differ get the room first.
fn shown_calls(record: &Record, actions: &[Action], differing: &[Action]) -> Vec<Call> {
    let mut room_for_others = CALLS_PER_TURN.saturating_sub(differing.len());
    let mut shown = Vec::new();
    for action in actions {
        let differs = differing.iter().any(|other| other.call() == action.call());
        if shown.len() == CALLS_PER_TURN || (!differs && room_for_others == 0) {
            continue;
        }
        room_for_others -= usize::from(!differs);
        let ran_with = action.proposed_arguments().and(action.arguments());
        shown.push(Call {
            tool: cut(action.tool(), RESULT_BYTES),
            arguments: cut(&written_arguments(record, action), ARGUMENT_BYTES),
            ran_with: ran_with.map(|value| cut(&value.to_string(), ARGUMENT_BYTES)),
            outcome: action.outcome(),
            result: action.result().map(|result| cut(result, RESULT_BYTES)),
            differs,
        });
    }
    shown
}

/// The model's own arguments, in one spelling for all tiers. Those that are not JSON stay as written.
fn written_arguments(record: &Record, action: &Action) -> String {
    if let Some(value) = action.proposed_arguments().or_else(|| action.arguments()) {
        return value.to_string();
    }
    let replies = record
        .entries()
        .iter()
        .filter_map(|entry| match &entry.event {
            Event::Replied { reply, .. } => Some(reply),
            _ => None,
        });
    let mut calls = replies.flat_map(|reply| reply.calls());
    let call = calls.find(|call| call.id() == action.call());
    call.map(|call| call.arguments().to_owned())
        .unwrap_or_default()
}

/// Both deliverables as indented JSON. Long ones begin shortly before their first difference.
fn deliverables(records: [&Record; 2]) -> [Option<String>; 2] {
    let texts = records.map(|record| record.deliverable().map(|value| format!("{value:#}")));
    let from = match &texts {
        [Some(left), Some(right)] if left != right && left.len().max(right.len()) > TEXT_BYTES => {
            let pairs = left.bytes().zip(right.bytes());
            let shared = pairs.take_while(|(left, right)| left == right).count();
            left.floor_char_boundary(shared.saturating_sub(LEAD_BYTES))
        }
        _ => 0,
    };
    let lead = if from > 0 { "…" } else { "" };
    texts.map(|text| Some(format!("{lead}{}", cut(text?.get(from..)?, TEXT_BYTES))))
}

fn cut(text: &str, most_bytes: usize) -> String {
    if text.len() <= most_bytes {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(most_bytes)])
}
