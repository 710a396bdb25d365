//! The last step: the oldest messages give way to a summary, and to a ledger of their writes.

use std::borrow::Cow;

use serde_json::json;

use super::ledger::{Ledger, is_ledger};
use super::shorten::{SHORTEST, cap_for, head_and_tail};
use super::{Plan, size};
use crate::facts;
use crate::providers::{Content, Message, Request};
use crate::record::{Compaction, Edit, Method};

const LONGEST_SUMMARY: usize = 8000;

/// The oldest part of a conversation, which a summary is to replace.
///
/// It begins with the earlier summary, if there is one. The summary need not list the writes: a
/// ledger of those goes beside it.
#[derive(Clone, Debug)]
pub struct Excerpt {
    messages: Vec<Message>,
    max_bytes: usize,
    /// The most that [`text`](Self::text) may take.
    text_limit: usize,
}

impl Excerpt {
    /// The messages. If they reach into the present turn, its input is among them, and is kept.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// How long the summary may be. A longer one loses its middle.
    pub fn max_bytes(&self) -> usize {
        self.max_bytes
    }

    /// The messages as lines of text, with all that was said in quotes.
    pub fn text(&self) -> String {
        let lines: Vec<String> = self.messages.iter().flat_map(lines).collect();
        let lengths = lines.iter().map(|line| line.len() + 1).collect();
        let cap = cap_for(self.text_limit, lengths).saturating_sub(1);
        let lines: Vec<Cow<'_, str>> = lines.iter().map(|line| head_and_tail(line, cap)).collect();
        head_and_tail(&lines.join("\n"), self.text_limit).into_owned()
    }

    /// The request for a summary that tierline sends along the chain by default.
    pub fn request(&self) -> Request {
        let words = self.max_bytes / 8;
        Request::new(facts::ask_for_summary(&self.text(), words)).system(facts::SUMMARISER_PROMPT)
    }
}

impl Plan {
    /// How much text one request for a summary can hold, on a tier with this window.
    pub(crate) fn text_limit(&self, window: u32) -> usize {
        let asking = facts::SUMMARISER_PROMPT.len() + facts::ask_for_summary("", 0).len();
        (self.gauge.size_of(window.into()) / 4 * 3).saturating_sub(asking)
    }

    /// What to summarise next. If all that should go is more than `text_limit`, it is the first
    /// part of that, and the next excerpt begins with its summary.
    pub(crate) fn excerpt(&self, text_limit: usize) -> Option<Excerpt> {
        if self.has_enough() {
            return None;
        }
        let cuts = self.cuts();
        let keepable = self.goal().saturating_sub(self.summary_limit());
        let excess = self.cuttable().saturating_sub(keepable);
        let reaches_goal = cuts.iter().find(|cut| cut.frees >= excess);
        let wanted = reaches_goal.or(cuts.last())?;
        let longest = "x".repeat(self.summary_limit());
        if wanted.frees <= size::of(&self.replacement(wanted.at, &longest)) {
            return None;
        }

        // A summary of only the earlier summary would get no nearer to the wanted cut.
        let mut on_the_way = cuts
            .iter()
            .filter(|cut| cut.at > 1 && cut.at <= wanted.at)
            .peekable();
        let first = on_the_way.peek().copied().unwrap_or(wanted);
        let fitting = on_the_way.take_while(|cut| cut.text_bytes <= text_limit);
        Some(Excerpt {
            messages: self.history[..fitting.last().unwrap_or(first).at].to_vec(),
            max_bytes: self.summary_limit(),
            text_limit,
        })
    }

    /// Puts `summary` in the place of `excerpt`, or a notice if there is none.
    pub(crate) fn summarise(
        &mut self,
        excerpt: &Excerpt,
        summary: Option<&str>,
    ) -> Option<Compaction> {
        let cut = excerpt.messages.len();
        let summary = match summary {
            Some(summary) => json!(summary.trim()).to_string(),
            None => facts::NO_SUMMARY.to_owned(),
        };
        let replacement = self.replacement(cut, &head_and_tail(&summary, self.summary_limit()));
        let mut edits = Vec::new();
        let after_input = self.input_at + 1;
        if cut > after_input {
            edits.push(Edit {
                at: after_input,
                removed: cut - after_input,
                with: Vec::new(),
            });
        }
        edits.push(Edit {
            at: 0,
            removed: cut.min(self.input_at),
            with: vec![replacement],
        });
        self.compact(Method::Summarised, edits)
    }

    fn summary_limit(&self) -> usize {
        (self.room / 10).clamp(SHORTEST, LONGEST_SUMMARY)
    }

    /// The message that stands for those before `cut`.
    fn replacement(&self, cut: usize, summary: &str) -> Message {
        let covers_present_turn = cut > self.input_at + 1;
        let mut content = vec![Content::text(facts::summary(summary, covers_present_turn))];
        let ledger = Ledger::of(&self.history[..cut], &self.offers);
        if let Some(ledger) = ledger.within(self.room / 8) {
            content.push(Content::text(ledger));
        }
        Message::User(content)
    }

    /// The places where what is kept can begin. That is at a reply, so that no result loses its
    /// call and the roles still alternate after the summary, or else at the present input.
    fn cuts(&self) -> Vec<Cut> {
        let newest_at = self.newest_at();
        let mut cuts = Vec::new();
        let mut cut = Cut::default();
        for (at, message) in self.history.iter().enumerate().take(newest_at + 1) {
            cut.at = at;
            if at == self.input_at || matches!(message, Message::Assistant(_)) {
                cuts.push(cut);
            }
            if at != self.input_at {
                cut.frees += size::of(message);
            }
            for line in lines(message) {
                cut.text_bytes += line.len() + 1;
            }
        }
        cuts
    }
}

/// A place in the conversation, with the measure of all before it.
#[derive(Clone, Copy, Default)]
struct Cut {
    at: usize,
    frees: usize,
    text_bytes: usize,
}

/// All that was said is quoted, so that a result cannot pass for the user's words.
fn lines(message: &Message) -> Vec<String> {
    let mut lines = Vec::new();
    match message {
        Message::User(content) => {
            for piece in content {
                match piece.as_text() {
                    Some(text) if is_ledger(text) => {}
                    Some(text) => lines.push(format!("User: {}", json!(text))),
                    None => lines.push("User attached a file.".to_owned()),
                }
            }
        }
        Message::Assistant(reply) => {
            let text = reply.text();
            if !text.is_empty() {
                lines.push(format!("Assistant: {}", json!(text)));
            }
            for call in reply.calls() {
                let (tool, arguments) = (json!(call.name()), json!(call.arguments()));
                lines.push(format!("Assistant called {tool} with {arguments}"));
            }
        }
        Message::Tool(results) => {
            for result in results {
                lines.push(format!("Result: {}", json!(result.text)));
                lines.extend(
                    result
                        .files
                        .iter()
                        .map(|_| "The result had a file.".to_owned()),
                );
            }
        }
        _ => {}
    }
    lines
}
