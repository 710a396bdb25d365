//! The writes of the messages that a summary replaces. No model has a hand in this list, so no
//! summary can make a model refund twice.
//!
//! It is made from the calls and results themselves. It travels in the conversation as lines of
//! JSON, which the next summary reads back, so it works with a store and without one.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::effect_of;
use super::shorten::{SHORTEST, head_and_tail};
use crate::facts;
use crate::providers::{Content, Message, ToolCall, ToolResult};
use crate::record::{CallOutcome, Effect, Offer};

const LONGEST_ARGUMENTS: usize = 1000;

pub(super) struct Ledger<'a> {
    /// Oldest first.
    writes: Vec<Write>,
    /// How many writes have no line of their own, by tool.
    unlisted: BTreeMap<String, u64>,
    offers: &'a [Offer],
}

/// Released conversations hold these lines, so their fields must stay readable.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Line {
    Write(Write),
    Count { tool: String, more_calls: u64 },
}

#[derive(Serialize, Deserialize)]
struct Write {
    tool: String,
    arguments: Value,
    outcome: CallOutcome,
    /// The write of a child turn is told without one.
    #[serde(default)]
    result: String,
}

pub(super) fn is_ledger(text: &str) -> bool {
    text.starts_with(facts::LEDGER)
}

impl<'a> Ledger<'a> {
    /// A tool whose effect is not known is taken to write.
    pub(super) fn of(messages: &[Message], offers: &'a [Offer]) -> Self {
        let mut ledger = Self {
            writes: Vec::new(),
            unlisted: BTreeMap::new(),
            offers,
        };
        if let Some(Message::User(content)) = messages.first()
            && let [_summary, Content::Text(earlier)] = &content[..]
            && is_ledger(earlier)
        {
            ledger.read_back(earlier);
        }
        for at in 0..messages.len() {
            match &messages[..=at] {
                [.., Message::Assistant(reply), Message::Tool(results)] => {
                    for call in reply.calls() {
                        ledger.add(call, results);
                    }
                }
                [.., Message::User(content)] => ledger.settle_draft(content),
                _ => {}
            }
        }
        ledger
    }

    /// The text, or `None` if there were no writes. The lines of single writes take at most `share`
    /// bytes, and the writes that are left over are counted.
    pub(super) fn within(mut self, share: usize) -> Option<String> {
        if self.writes.is_empty() && self.unlisted.is_empty() {
            return None;
        }
        let lines: Vec<String> = self.writes.iter().map(line).collect();
        let listed = self.choose(&lines, share);
        let mut text = facts::LEDGER.to_owned();
        for ((write, line), is_listed) in self.writes.into_iter().zip(lines).zip(listed) {
            if is_listed {
                text += &line;
            } else {
                count(&mut self.unlisted, write.tool, 1);
            }
        }
        for (tool, more_calls) in self.unlisted {
            text += &line(&Line::Count { tool, more_calls });
        }
        Some(text)
    }

    /// Which of the lines to keep: the newest, in a quarter of the share, and then the gravest.
    fn choose(&self, lines: &[String], share: usize) -> Vec<bool> {
        let mut listed = vec![false; lines.len()];
        let mut used = 0;
        for at in (0..lines.len()).rev() {
            if used + lines[at].len() > share / 4 {
                break;
            }
            listed[at] = true;
            used += lines[at].len();
        }
        let mut rest: Vec<usize> = (0..lines.len()).filter(|at| !listed[*at]).collect();
        rest.sort_by_key(|at| Reverse((self.gravity(&self.writes[*at]), *at)));
        for at in rest {
            if used + lines[at].len() <= share {
                listed[at] = true;
                used += lines[at].len();
            }
        }
        listed
    }

    fn gravity(&self, write: &Write) -> Gravity {
        match (effect_of(self.offers, &write.tool), write.outcome) {
            (_, CallOutcome::Denied) => Gravity::NeverRan,
            (Some(Effect::Consequential), _) => Gravity::Consequential,
            (None, _) => Gravity::NotKnown,
            (Some(_), _) => Gravity::Write,
        }
    }

    fn read_back(&mut self, earlier: &str) {
        for line in earlier.lines() {
            match serde_json::from_str(line) {
                Ok(Line::Write(write)) => self.writes.push(write),
                Ok(Line::Count { tool, more_calls }) => count(&mut self.unlisted, tool, more_calls),
                // That is the heading.
                Err(_) => {}
            }
        }
    }

    fn add(&mut self, call: &ToolCall, results: &[ToolResult]) {
        if effect_of(self.offers, call.name()) == Some(Effect::Read) {
            return;
        }
        let Some(result) = results.iter().find(|result| *result.call == *call.id()) else {
            return;
        };
        let (arguments, answer) = facts::read_arguments_replaced(&result.text)
            .unwrap_or((call.arguments(), &result.text));
        let outcome = outcome_of(answer, result.is_error);
        if outcome != CallOutcome::Refused {
            // The notice of how a draft ended names it by the model's arguments.
            let is_draft = outcome == CallOutcome::Held;
            self.writes.push(Write {
                tool: call.name().to_owned(),
                arguments: brief(if is_draft {
                    call.arguments()
                } else {
                    arguments
                }),
                outcome,
                result: brief_result(answer, outcome),
            });
            self.writes.extend(child_writes(answer));
        }
    }

    /// A notice only ever settles a draft that is listed, since a user can type one too.
    fn settle_draft(&mut self, content: &[Content]) {
        let [Content::Text(text), ..] = content else {
            return;
        };
        let Some(news) = facts::read_draft_settled(text) else {
            return;
        };
        let arguments = brief(news.arguments);
        let is_that_draft = |write: &&mut Write| {
            write.outcome == CallOutcome::Held
                && write.tool == news.tool
                && write.arguments == arguments
        };
        if let Some(draft) = self.writes.iter_mut().find(is_that_draft) {
            let (arguments, answer) = facts::read_arguments_replaced(&news.result)
                .unwrap_or((news.arguments, &news.result));
            draft.arguments = brief(arguments);
            draft.outcome = outcome_of(answer, !news.ran);
            draft.result = brief_result(answer, draft.outcome);
        }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Gravity {
    NeverRan,
    Write,
    NotKnown,
    Consequential,
}

/// The writes that the answer to an agent's call lists in the place of that agent's output.
fn child_writes(answer: &str) -> Vec<Write> {
    let listed = facts::read_child_writes(answer).unwrap_or_default();
    let mut values = serde_json::Deserializer::from_str(listed).into_iter();
    let mut writes: Vec<Write> = values.next().and_then(Result::ok).unwrap_or_default();
    for write in &mut writes {
        write.arguments = brief(&write.arguments.to_string());
    }
    writes
}

fn count(unlisted: &mut BTreeMap<String, u64>, tool: String, more_calls: u64) {
    let count = unlisted.entry(tool).or_default();
    *count = count.saturating_add(more_calls);
}

fn line(line: &impl Serialize) -> String {
    format!("\n{}", serde_json::to_string(line).unwrap_or_default())
}

/// Each sentence that tierline writes about a call that went wrong begins with its outcome.
fn outcome_of(answer: &str, is_error: bool) -> CallOutcome {
    if !is_error {
        let is_draft = answer == facts::DRAFTED;
        return if is_draft {
            CallOutcome::Held
        } else {
            CallOutcome::Ran
        };
    }
    match answer.split_once([' ', ':']) {
        Some(("Refused", rest)) if rest.starts_with('(') => CallOutcome::Refused,
        Some(("Denied", _)) => CallOutcome::Denied,
        Some(("Unknown", _)) => CallOutcome::Unknown,
        _ => CallOutcome::Failed,
    }
}

/// A result often names what was made, such as a ticket, and that comes first.
fn brief_result(text: &str, outcome: CallOutcome) -> String {
    const LONGEST: usize = 120;
    if outcome == CallOutcome::Held {
        String::new()
    } else if text.len() > LONGEST {
        format!("{}…", &text[..text.floor_char_boundary(LONGEST)])
    } else {
        text.to_owned()
    }
}

/// The arguments without the middle of their long strings, which keeps every id and amount.
fn brief(arguments: &str) -> Value {
    let mut value = serde_json::from_str(arguments).unwrap_or_else(|_| json!(arguments));
    shorten_strings(&mut value);
    match value.to_string() {
        text if text.len() > LONGEST_ARGUMENTS => json!(head_and_tail(&text, LONGEST_ARGUMENTS)),
        // A ledger line adds a level, and must not become too deep to be read back.
        text if text.matches(['[', '{']).count() > 100 => json!(text),
        _ => value,
    }
}

fn shorten_strings(value: &mut Value) {
    match value {
        Value::String(text) => *text = head_and_tail(text, SHORTEST).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(shorten_strings),
        Value::Object(fields) => fields.values_mut().for_each(shorten_strings),
        _ => {}
    }
}
