//! Which of a turn's calls are twins: calls to one tool with arguments of the same value.
//!
//! Each call is read once and looked up by its value, so no call is compared with every other.

use std::collections::HashMap;

use serde_json::Value;

use crate::facts;
use crate::record::{Action, Event, Transcript};

/// From this many twins in a row with one result, the model is told.
const TOLD_FROM: u32 = 3;

/// A number here is an action's place in the turn.
#[derive(Default)]
pub(super) struct Repeats {
    /// One for each action.
    calls: Vec<Call>,
    /// The sets of twins, each in order.
    families: Vec<Vec<usize>>,
    /// The family of each tool and its arguments.
    by_value: HashMap<(String, Arguments), usize>,
    /// The family that each call whose arguments were replaced now has.
    amended: HashMap<usize, usize>,
    /// How many calls have had their answers compared with the one before.
    compared: usize,
    /// How many twins in a row have had the last of those answers.
    same_answers: u32,
    /// The last reply's latest call that the model must be told about, and its `same_answers`.
    untold: Option<(usize, u32)>,
}

struct Call {
    family: usize,
    earlier_twins: usize,
    in_a_row: u32,
}

impl Repeats {
    /// Takes an event that `transcript` has already taken.
    pub(super) fn apply(&mut self, event: &Event, transcript: &Transcript) {
        if matches!(event, Event::Replied { .. } | Event::Repeated { .. }) {
            self.untold = None;
        }
        let actions = transcript.actions();
        for action in &actions[self.calls.len()..] {
            self.add(action);
        }
        if let Event::Decided { .. } | Event::Hooked(_) = event
            && let Some(at) = actions
                .iter()
                .rposition(|action| Some(action.call()) == event.call())
            && actions[at].is_amended()
        {
            self.amend(at, &actions[at]);
        }
        // Reads end in any order, so answers are compared once the reply has them all.
        if transcript.unanswered().is_empty() {
            for at in self.compared..actions.len() {
                if !transcript.is_submission(at) {
                    self.compare_answer(actions, at);
                }
            }
            self.compared = actions.len();
        }
    }

    pub(super) fn earlier_twins(&self, at: usize) -> &[usize] {
        let call = &self.calls[at];
        &self.families[call.family][..call.earlier_twins]
    }

    /// The other calls that now have this one's arguments, if those of either were replaced.
    pub(super) fn twins_by_amendment(&self, at: usize) -> impl Iterator<Item = usize> {
        let present_family = |at: usize| {
            self.amended
                .get(&at)
                .copied()
                .unwrap_or(self.calls[at].family)
        };
        let family = present_family(at);
        let members: &[usize] = if self.amended.is_empty() {
            &[]
        } else {
            &self.families[family]
        };
        members.iter().copied().filter(move |&other| {
            let involves_amendment =
                self.amended.contains_key(&at) || self.amended.contains_key(&other);
            other != at && involves_amendment && present_family(other) == family
        })
    }

    /// How many twins stand in a row, up to and including this one.
    pub(super) fn in_a_row(&self, at: usize) -> u32 {
        self.calls[at].in_a_row
    }

    /// What tells the model that it is going round in circles, if it is and has not been told.
    pub(super) fn news(&self, actions: &[Action]) -> Option<Event> {
        let (at, times) = self.untold?;
        let notice = facts::same_call_and_result(actions[at].tool(), times).into();
        Some(Event::Repeated { times, notice })
    }

    fn family_of(&mut self, action: &Action) -> usize {
        let value = (action.tool().to_owned(), Arguments::of(action));
        *self.by_value.entry(value).or_insert_with(|| {
            self.families.push(Vec::new());
            self.families.len() - 1
        })
    }

    /// The call stays in its first family too, so the model cannot get its own arguments by asking
    /// again.
    fn amend(&mut self, at: usize, action: &Action) {
        let family = self.family_of(action);
        if self.amended.insert(at, family) != Some(family) {
            self.families[family].push(at);
        }
    }

    fn add(&mut self, action: &Action) {
        let family = self.family_of(action);
        let in_a_row = match self.calls.last() {
            Some(before) if before.family == family => before.in_a_row.saturating_add(1),
            _ => 1,
        };
        let earlier_twins = self.families[family].len();
        self.families[family].push(self.calls.len());
        self.calls.push(Call {
            family,
            earlier_twins,
            in_a_row,
        });
    }

    fn compare_answer(&mut self, actions: &[Action], at: usize) {
        if self.in_a_row(at) > 1 && actions[at].answer() == actions[at - 1].answer() {
            self.same_answers = self.same_answers.saturating_add(1);
        } else {
            self.same_answers = 1;
        }
        if self.same_answers >= TOLD_FROM {
            self.untold = Some((at, self.same_answers));
        }
    }
}

/// Equal for arguments of the same value, however they were spaced, ordered or escaped.
#[derive(PartialEq, Eq, Hash)]
enum Arguments {
    Json(Value),
    Malformed(String),
}

impl Arguments {
    fn of(action: &Action) -> Self {
        let Some(mut value) = action.arguments() else {
            return Self::Malformed(action.call.arguments().to_owned());
        };
        write_whole_numbers_as_integers(&mut value);
        Self::Json(value)
    }
}

/// `5` and `5.0` are one number to a schema, and to most tools.
fn write_whole_numbers_as_integers(value: &mut Value) {
    match value {
        Value::Number(number) if number.is_f64() => {
            if let Some(float) = number.as_f64()
                && float.fract() == 0.0
                && let Some(whole) = serde_json::Number::from_i128(float as i128)
            {
                *number = whole;
            }
        }
        Value::Array(items) => {
            for item in items {
                write_whole_numbers_as_integers(item);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                write_whole_numbers_as_integers(field);
            }
        }
        _ => {}
    }
}
