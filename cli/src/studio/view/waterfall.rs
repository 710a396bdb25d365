//! A turn's events as steps on a time line.
//!
//! The line leaves out the time that a turn was at rest, or an hour's wait for a person would
//! flatten the rest.

use std::collections::HashMap;

use serde::Serialize;
use tierline::providers::Reason;
use tierline::record::{Action, Attempt, CallOutcome, Decision, Entry, Fallback};
use tierline::{ErrorKind, Event, Record};

use super::calls::{Calls, State};
use super::{Activity, Standing, label};

#[derive(Default)]
pub(super) struct Waterfall {
    pub(super) steps: Vec<Step>,
    pub(super) length_ms: f64,
    /// The step to show first: the attempt that ended last, other than one that was cancelled.
    pub(super) first_choice: Option<usize>,
}

#[derive(Serialize)]
pub(super) struct Step {
    /// The place in the record of the event that began it. A read has none until it ends.
    seq: Option<u64>,
    kind: Kind,
    name: String,
    status: String,
    tone: Tone,
    start_ms: f64,
    /// Zero for a moment, and `None` for a step whose end is not known.
    length_ms: Option<f64>,
    /// Whether it is still growing.
    is_running: bool,
    first_output_ms: Option<f64>,
    call: Option<String>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    Attempt,
    Skip,
    Fallback,
    Tool,
    Agent,
    Submit,
    Gate,
    Room,
    Notice,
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
    Accent,
}

struct Fold<'a> {
    waterfall: Waterfall,
    calls: &'a Calls<'a>,
    actions: HashMap<&'a str, &'a Action>,
    submission: Option<&'a str>,
    /// The steps that have not ended, by attempt and by call.
    requests: HashMap<u32, usize>,
    runs: HashMap<&'a str, usize>,
}

impl Waterfall {
    pub(super) fn of(record: &Record, calls: &Calls<'_>, standing: Standing) -> Self {
        let start = record.start();
        let mut fold = Fold {
            waterfall: Self::default(),
            calls,
            actions: calls.actions.iter().map(|it| (it.call(), it)).collect(),
            submission: start.and_then(|start| start.deliverable.as_deref()),
            requests: HashMap::new(),
            runs: HashMap::new(),
        };
        let entries = record.entries();
        for (before, entry) in entries.iter().zip(entries.iter().skip(1)) {
            let goes_on = matches!(entry.event, Event::Resumed | Event::Decided { .. });
            if !goes_on {
                fold.pass_time(before, entry.at.unix_millis());
            }
            fold.apply(entry);
        }
        fold.begin_reads();
        if standing.activity == Activity::Live
            && let Some(last) = entries.last()
        {
            fold.pass_time(last, standing.now_ms);
        }
        fold.describe_unfinished(standing.activity);
        fold.waterfall
    }
}

impl<'a> Fold<'a> {
    fn pass_time(&mut self, since: &Entry, until_ms: u64) {
        let rests = matches!(
            since.event,
            Event::Paused | Event::Completed { .. } | Event::Failed { .. }
        );
        if !rests {
            self.waterfall.length_ms += until_ms.saturating_sub(since.at.unix_millis()) as f64;
        }
    }

    fn apply(&mut self, entry: &'a Entry) {
        let seq = Some(entry.seq);
        match &entry.event {
            Event::Requested {
                attempt,
                tier,
                forced,
                by_schema,
                for_summary,
                ..
            } => {
                let name = match (forced, by_schema, for_summary) {
                    (Some(_), _, _) => format!("{tier} (forced)"),
                    (_, true, _) => format!("{tier} (schema)"),
                    (_, _, true) => format!("{tier} (summary)"),
                    _ => tier.to_string(),
                };
                let at = self.push(seq, Kind::Attempt, &name);
                self.requests.insert(*attempt, at);
            }
            Event::Attempted(attempt) => self.end_request(attempt),
            Event::Held { call, draft, .. } => self.hold(seq, call, draft.is_some()),
            Event::Decided { call, decision, .. } => self.decide(seq, call, decision),
            Event::Running { call, .. } | Event::Delegated { call, .. } => {
                self.run(seq, call);
            }
            Event::Settled {
                call, elapsed_ms, ..
            } => self.settle(seq, call, *elapsed_ms),
            other => {
                if let Some((kind, name, status)) = moment(other) {
                    let tone = match kind {
                        Kind::Failure => Tone::Bad,
                        _ => Tone::Warn,
                    };
                    let at = self.push(seq, kind, &name);
                    self.mark(at, tone, status);
                }
            }
        }
    }

    fn end_request(&mut self, attempt: &Attempt) {
        let Some(at) = self.requests.remove(&attempt.attempt) else {
            return;
        };
        let step = match attempt.reason {
            None => self.mark(at, Tone::Good, "answered"),
            Some(Reason::Cancelled) => self.mark(at, Tone::Plain, "cancelled"),
            Some(reason) => self.mark(at, Tone::Bad, reason.to_string()),
        };
        step.length_ms = Some(attempt.total_ms);
        step.first_output_ms = attempt.first_output_ms;
        if attempt.reason != Some(Reason::Cancelled) {
            self.waterfall.first_choice = Some(at);
        }
    }

    fn hold(&mut self, seq: Option<u64>, call: &str, is_draft: bool) {
        let at = self.push_call(seq, Kind::Approval, call);
        match self.actions.get(call).copied() {
            Some(held) if self.calls.state(held) == State::Expired => {
                self.mark(at, Tone::Bad, "expired")
            }
            Some(held) if held.is_supplied() => self.mark(at, Tone::Warn, "held for a result"),
            _ if is_draft => self.mark(at, Tone::Warn, "held as a draft"),
            _ => self.mark(at, Tone::Warn, "held"),
        };
    }

    fn decide(&mut self, seq: Option<u64>, call: &str, decision: &Decision) {
        let at = self.push_call(seq, Kind::Approval, call);
        match (decision.approved, &decision.arguments) {
            (true, Some(_)) => self.mark(at, Tone::Good, "approved, edited"),
            (true, None) => self.mark(at, Tone::Good, "approved"),
            (false, _) => self.mark(at, Tone::Bad, "denied"),
        };
    }

    /// The one step in which a call runs, however often it is taken up again.
    fn run(&mut self, seq: Option<u64>, call: &'a str) -> usize {
        if let Some(at) = self.runs.get(call) {
            return *at;
        }
        let kind = match self.actions.get(call) {
            Some(action) if action.child().is_some() => Kind::Agent,
            Some(action) if self.submission == Some(action.tool()) => Kind::Submit,
            _ => Kind::Tool,
        };
        let at = self.push_call(seq, kind, call);
        self.runs.insert(call, at);
        at
    }

    fn settle(&mut self, seq: Option<u64>, call: &'a str, elapsed_ms: Option<f64>) {
        let at = self.run(seq, call);
        self.runs.remove(call);
        let now = self.waterfall.length_ms;
        let step = &mut self.waterfall.steps[at];
        let length_ms = elapsed_ms.unwrap_or(now - step.start_ms);
        step.start_ms = (now - length_ms).max(0.0);
        step.length_ms = Some(length_ms);

        let Some(action) = self.actions.get(call).copied() else {
            return;
        };
        match (action.outcome(), action.cause()) {
            (CallOutcome::Ran, _) if action.is_supplied() => self.mark(at, Tone::Good, "supplied"),
            (CallOutcome::Ran, _) => self.mark(at, Tone::Good, "ran"),
            (_, Some(cause)) => self.mark(at, Tone::Bad, cause.to_string()),
            (outcome, None) => self.mark(at, Tone::Bad, outcome.to_string()),
        };
    }

    /// A read has no event until it ends, and begins just after the turn's last.
    fn begin_reads(&mut self) {
        for action in &self.calls.actions {
            if matches!(
                self.calls.state(action),
                State::Running | State::Interrupted
            ) {
                self.run(None, action.call());
            }
        }
    }

    fn describe_unfinished(&mut self, activity: Activity) {
        let mut unfinished = Vec::new();
        for at in self.requests.values() {
            let state = match activity {
                Activity::Live => State::Running,
                Activity::AtRest | Activity::Ownerless => State::Interrupted,
            };
            unfinished.push((*at, state));
        }
        for (call, at) in &self.runs {
            let action = self.actions.get(call);
            unfinished.extend(action.map(|action| (*at, self.calls.state(action))));
        }
        let now = self.waterfall.length_ms;
        for (at, state) in unfinished {
            let tone = match state {
                State::Running => Tone::Accent,
                State::Recorded(CallOutcome::Held | CallOutcome::Queued) => Tone::Warn,
                _ => Tone::Bad,
            };
            let step = self.mark(at, tone, state.to_string());
            step.is_running = state == State::Running;
            step.length_ms = step.is_running.then_some(now - step.start_ms);
        }
    }

    fn push_call(&mut self, seq: Option<u64>, kind: Kind, call: &str) -> usize {
        let tool = self.actions.get(call).copied().map_or(call, Action::tool);
        let at = self.push(seq, kind, tool);
        self.waterfall.steps[at].call = Some(call.to_owned());
        at
    }

    /// Adds a step of no length at the present time, and gives its place.
    fn push(&mut self, seq: Option<u64>, kind: Kind, name: &str) -> usize {
        self.waterfall.steps.push(Step {
            seq,
            kind,
            name: label(name),
            status: String::new(),
            tone: Tone::Plain,
            start_ms: self.waterfall.length_ms,
            length_ms: Some(0.0),
            is_running: false,
            first_output_ms: None,
            call: None,
        });
        self.waterfall.steps.len() - 1
    }

    fn mark(&mut self, at: usize, tone: Tone, status: impl Into<String>) -> &mut Step {
        let step = &mut self.waterfall.steps[at];
        step.tone = tone;
        step.status = status.into();
        step
    }
}

/// The kind, name and status of an event that is a whole step by itself.
fn moment(event: &Event) -> Option<(Kind, String, String)> {
    Some(match event {
        Event::Fallback(Fallback {
            tier,
            reason,
            skipped,
            ..
        }) => {
            let kind = if *skipped { Kind::Skip } else { Kind::Fallback };
            (kind, format!("past {tier}"), reason.to_string())
        }
        Event::Recovery { round, .. } => {
            let name = format!("recovery round {round}");
            (Kind::Gate, name, "not delivered".to_owned())
        }
        Event::Compacted(compaction) => {
            let method = compaction.method.to_string();
            (Kind::Room, "made room".to_owned(), method)
        }
        Event::Repeated { times, .. } => {
            let status = format!("{times} in a row");
            (Kind::Notice, "the same call".to_owned(), status)
        }
        Event::Hooked(hooked) => (
            Kind::Hook,
            hooked.hook.to_string(),
            hooked.point.to_string(),
        ),
        Event::Failed { kind, .. } => {
            let name = match kind {
                ErrorKind::Cancelled => "the turn ended",
                _ => "the turn failed",
            };
            (Kind::Failure, name.to_owned(), kind.to_string())
        }
        _ => return None,
    })
}
