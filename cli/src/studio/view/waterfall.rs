//! A turn's events as steps on a time line.
//!
//! The line leaves out the time that a turn was at rest, or an hour's wait for a person would
//! flatten the rest.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Serialize;
use tierline::providers::Reason;
use tierline::record::{Attempt, CallOutcome, Entry, Fallback};
use tierline::{Event, Record};

use crate::terminal::excerpt;

const NAME_CHARS: usize = 64;

#[derive(Default)]
pub(super) struct Waterfall {
    pub(super) steps: Vec<Step>,
    pub(super) length_ms: f64,
}

#[derive(Serialize)]
pub(super) struct Step {
    /// The place in the record of the event that began it.
    seq: u64,
    kind: Kind,
    name: String,
    status: String,
    tone: Tone,
    start_ms: f64,
    /// Zero for a moment, and `None` for a step that has not ended.
    length_ms: Option<f64>,
    first_output_ms: Option<f64>,
    call: Option<Arc<str>>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    Attempt,
    Skip,
    Fallback,
    Tool,
    Submit,
    Gate,
    Room,
    Hook,
    Approval,
    Failure,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Tone {
    Good,
    Warn,
    Bad,
    Plain,
}

#[derive(Default)]
struct Fold<'a> {
    waterfall: Waterfall,
    tools: HashMap<&'a str, &'a str>,
    submission: Option<&'a str>,
    /// The steps that have not ended, by attempt and by call.
    requests: HashMap<u32, usize>,
    writes: HashMap<&'a str, usize>,
}

impl Waterfall {
    pub(super) fn of(record: &Record) -> Self {
        let actions = record.actions();
        let mut fold = Fold {
            tools: actions
                .iter()
                .map(|action| (action.call(), action.tool()))
                .collect(),
            submission: record
                .start()
                .and_then(|start| start.deliverable.as_deref()),
            ..Fold::default()
        };
        for (before, entry) in record.entries().iter().zip(record.entries().iter().skip(1)) {
            if !was_at_rest(&before.event, &entry.event) {
                fold.waterfall.length_ms += entry
                    .at
                    .unix_millis()
                    .saturating_sub(before.at.unix_millis())
                    as f64;
            }
            fold.apply(entry);
        }
        fold.waterfall
    }
}

fn was_at_rest(before: &Event, after: &Event) -> bool {
    matches!(
        before,
        Event::Paused | Event::Completed { .. } | Event::Failed { .. }
    ) || matches!(after, Event::Resumed | Event::Decided { .. })
}

impl<'a> Fold<'a> {
    fn apply(&mut self, Entry { seq, event, .. }: &'a Entry) {
        match event {
            Event::Requested {
                attempt,
                tier,
                forced,
                for_summary,
                ..
            } => {
                self.requests.insert(*attempt, self.waterfall.steps.len());
                let name = if forced.is_some() {
                    format!("{tier} (forced)")
                } else if *for_summary {
                    format!("{tier} (summary)")
                } else {
                    tier.to_string()
                };
                self.push(*seq, Kind::Attempt, &name, Tone::Plain, "no answer yet")
                    .length_ms = None;
            }
            Event::Attempted(attempt) => self.end_request(attempt),
            Event::Fallback(Fallback {
                tier,
                reason,
                skipped,
                ..
            }) => {
                let kind = if *skipped { Kind::Skip } else { Kind::Fallback };
                self.push(
                    *seq,
                    kind,
                    &format!("past {tier}"),
                    Tone::Warn,
                    &reason.to_string(),
                );
            }
            Event::Recovery { round, .. } => {
                self.push(
                    *seq,
                    Kind::Gate,
                    &format!("recovery round {round}"),
                    Tone::Warn,
                    "not delivered",
                );
            }
            Event::Compacted(compaction) => {
                let method = compaction.method.to_string();
                self.push(*seq, Kind::Room, "made room", Tone::Warn, &method);
            }
            Event::Hooked(intervention) => {
                let point = intervention.point.to_string();
                self.push(*seq, Kind::Hook, &intervention.hook, Tone::Warn, &point);
            }
            Event::Held { call, draft, .. } => {
                let status = if draft.is_some() {
                    "held as a draft"
                } else {
                    "held"
                };
                self.push_call(*seq, Kind::Approval, call, Tone::Warn, status);
            }
            Event::Decided { call, decision, .. } => {
                let (tone, verdict) = if decision.approved {
                    (Tone::Good, "approved")
                } else {
                    (Tone::Bad, "denied")
                };
                self.push_call(*seq, Kind::Approval, call, tone, verdict);
            }
            Event::Delegated { call, .. } if self.writes.contains_key(&**call) => {}
            Event::Running { call, .. } | Event::Delegated { call, .. } => {
                self.writes.insert(call, self.waterfall.steps.len());
                self.push_call(*seq, Kind::Tool, call, Tone::Plain, "no result yet")
                    .length_ms = None;
            }
            Event::Settled {
                call,
                outcome,
                cause,
                elapsed_ms,
                ..
            } => {
                let now = self.waterfall.length_ms;
                let step = self.step_to_settle(*seq, call);
                step.status = cause.map_or_else(|| outcome.to_string(), |cause| cause.to_string());
                step.tone = if *outcome == CallOutcome::Ran {
                    Tone::Good
                } else {
                    Tone::Bad
                };
                step.length_ms = Some(elapsed_ms.unwrap_or_default());
                step.start_ms = (now - elapsed_ms.unwrap_or_default()).max(0.0);
            }
            Event::Failed { kind, .. } => {
                self.push(
                    *seq,
                    Kind::Failure,
                    "the turn failed",
                    Tone::Bad,
                    &kind.to_string(),
                );
            }
            _ => {}
        }
    }

    fn end_request(&mut self, attempt: &Attempt) {
        let Some(at) = self.requests.remove(&attempt.attempt) else {
            return;
        };
        let step = &mut self.waterfall.steps[at];
        step.length_ms = Some(attempt.total_ms);
        step.first_output_ms = attempt.first_output_ms;
        step.status = attempt
            .reason
            .map_or("answered".to_owned(), |reason| reason.to_string());
        step.tone = match attempt.reason {
            None => Tone::Good,
            Some(Reason::Cancelled) => Tone::Plain,
            Some(_) => Tone::Bad,
        };
    }

    /// A write has had a step since it began. Any other call is first heard of when it is settled.
    fn step_to_settle(&mut self, seq: u64, call: &Arc<str>) -> &mut Step {
        let is_submission = self
            .tools
            .get(&**call)
            .is_some_and(|tool| self.submission == Some(tool));
        match self.writes.remove(&**call) {
            Some(at) => &mut self.waterfall.steps[at],
            None => self.push_call(
                seq,
                if is_submission {
                    Kind::Submit
                } else {
                    Kind::Tool
                },
                call,
                Tone::Plain,
                "",
            ),
        }
    }

    fn push_call(
        &mut self,
        seq: u64,
        kind: Kind,
        call: &Arc<str>,
        tone: Tone,
        status: &str,
    ) -> &mut Step {
        let tool = self.tools.get(&**call).copied().unwrap_or(call);
        let step = self.push(seq, kind, tool, tone, status);
        step.call = Some(call.clone());
        step
    }

    fn push(&mut self, seq: u64, kind: Kind, name: &str, tone: Tone, status: &str) -> &mut Step {
        self.waterfall.steps.push_mut(Step {
            seq,
            kind,
            name: excerpt(name, NAME_CHARS).to_string(),
            status: status.to_owned(),
            tone,
            start_ms: self.waterfall.length_ms,
            length_ms: Some(0.0),
            first_output_ms: None,
            call: None,
        })
    }
}
