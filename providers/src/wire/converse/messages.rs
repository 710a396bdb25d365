//! The conversation, as turns that alternate and begin with the user's.
//!
//! Neighbours of one role share a turn. So each message leaves its turn open, and the next one
//! either adds to it or starts another.

use serde_json::{Value, json};

use super::{Habits, files};
use crate::reply::Echo;
use crate::wire::replay::{Call, PastReply, Piece, filled, sent};
use crate::wire::{Json, Replay};
use crate::{Content, Exchange, Message, ToolResult, words};

const USER_TURN: &str = r#"]},{"role":"user","content":["#;
const ASSISTANT_TURN: &str = r#"]},{"role":"assistant","content":["#;

pub(super) fn open(out: &mut Json) {
    out.next(r#""messages":[{"role":"user","content":["#);
}

pub(super) fn close(out: &mut Json) {
    out.raw("]}]");
}

pub(super) fn ends_in_a_turn_with_results(messages: &[Message]) -> bool {
    sent(messages)
        .rev()
        .take_while(|message| !matches!(message, Message::Assistant(_)))
        .any(|message| matches!(message, Message::Tool(_)))
}

/// Writes one message.
pub(super) struct Writer<'a> {
    out: &'a mut Json,
    habits: &'a Habits,
    /// The messages before this one.
    earlier: &'a [Message],
    /// Converse takes calls and results only beside tools. Without those they are told in words.
    has_tools: bool,
    documents: usize,
}

impl<'a> Writer<'a> {
    pub(super) fn new(
        out: &'a mut Json,
        habits: &'a Habits,
        exchange: &Exchange<'a>,
        index: usize,
        has_tools: bool,
    ) -> Self {
        Self {
            out,
            habits,
            earlier: &exchange.messages()[..index],
            has_tools,
            documents: 0,
        }
    }

    pub(super) fn write(mut self, message: Replay<'_>) {
        let is_assistants = matches!(message, Replay::Assistant(_));
        match (sent(self.earlier).next_back(), is_assistants) {
            (None, true) => {
                self.text("[Notice] The conversation begins with the next message.");
                self.out.raw(ASSISTANT_TURN);
            }
            (Some(Message::User(_) | Message::Tool(_)), true) => {
                self.out.raw(ASSISTANT_TURN);
            }
            (Some(Message::Assistant(_)), false) => {
                self.out.raw(USER_TURN);
            }
            _ => {}
        }
        match message {
            Replay::User { content, .. } => {
                if self.has_tools && ends_in_a_turn_with_results(self.earlier) {
                    self.part_from_results(content);
                }
                self.user(content);
            }
            Replay::Assistant(past) => self.assistant(past),
            Replay::Results(past, results) if self.has_tools => self.results(past, results),
            Replay::Results(past, results) => self.results_in_words(past, results),
        }
    }

    /// Starts a new turn for `content`, if it may not share one with results. A second message of
    /// the user's would be merged with the first, so the assistant says a word between them.
    fn part_from_results(&mut self, content: &[Content]) {
        if !self.habits.text_beside_results || content.iter().any(is_pdf) {
            self.out.raw(ASSISTANT_TURN);
            self.text("OK");
            self.out.raw(USER_TURN);
        }
    }

    fn user(&mut self, content: &[Content]) {
        let has_text = filled(content).any(|piece| piece.as_text().is_some());
        if !has_text && content.iter().any(is_pdf) {
            // A document is refused without any.
            self.text("[Notice] The user sent this without a message.");
        }
        self.blocks(content);
    }

    fn assistant(&mut self, past: PastReply<'_>) {
        // Text may not follow a call, so any that did goes before the first.
        let mut from_first_call = Vec::new();
        for piece in past.pieces() {
            match piece {
                Piece::Text(text, _) => self.text(text),
                Piece::Reasoning(echo) if from_first_call.is_empty() => self.reasoning(echo),
                later => from_first_call.push(later),
            }
        }
        for piece in from_first_call {
            match piece {
                Piece::Call(call) => self.call(&call),
                Piece::Reasoning(echo) => self.reasoning(echo),
                Piece::Text(..) => {}
            }
        }
    }

    /// Only what is signed or redacted goes back. Most families refuse any other.
    fn reasoning(&mut self, echo: &Echo) {
        let content = if let Some(redacted) = echo.get("redacted") {
            json!({"redactedContent": redacted})
        } else if let Some(signature) = echo.get("signature") {
            let text = echo.get("text").and_then(Value::as_str).unwrap_or_default();
            json!({"reasoningText": {"text": text, "signature": signature}})
        } else {
            return;
        };
        self.out
            .next("{")
            .field("reasoningContent", &content)
            .raw("}");
    }

    fn call(&mut self, call: &Call<'_>) {
        if !self.has_tools {
            return self.text(&words::call_in_words(&call.name(), call.arguments()));
        }
        self.out
            .next(r#"{"toolUse":{"#)
            .field("toolUseId", &call.id())
            .field("name", &call.name());
        self.out.next(r#""input":"#).raw(call.arguments()).raw("}}");
    }

    /// The files that this family does not take inside a result follow the last of them.
    fn results(&mut self, past: PastReply<'_>, results: &[ToolResult]) {
        let mut afterwards = Vec::new();
        for (call, result) in past.answered(results) {
            let files = result.files.iter().cloned();
            let (inside, outside): (Vec<_>, Vec<_>) =
                files.partition(|file| self.fits_in_a_result(file));
            self.result(&call, result, &inside);
            if !outside.is_empty() {
                afterwards.push(call.notice_of_files(&call.id()));
                afterwards.extend(outside);
            }
        }
        if !afterwards.is_empty() {
            self.part_from_results(&afterwards);
            self.blocks(&afterwards);
        }
    }

    fn fits_in_a_result(&self, file: &Content) -> bool {
        match file {
            Content::Text(_) => true,
            Content::Image(_) => self.habits.images_in_results,
            Content::Pdf(_) => self.habits.pdfs_in_results,
        }
    }

    fn result(&mut self, call: &Call<'_>, result: &ToolResult, files: &[Content]) {
        self.out
            .next(r#"{"toolResult":{"#)
            .field("toolUseId", &call.id())
            .next(r#""content":["#);
        // Neither blank text nor a result without content is taken.
        if result.text.trim().is_empty() {
            self.text("[Notice] This result has no text.");
        } else {
            self.text(&result.text);
        }
        self.blocks(files);
        self.out.raw("]");
        if result.is_error && self.habits.result_status {
            self.out.field("status", "error");
        }
        self.out.raw("}}");
    }

    fn results_in_words(&mut self, past: PastReply<'_>, results: &[ToolResult]) {
        for (call, result) in past.answered(results) {
            self.text(&words::result_in_words(&call.name(), &result.text));
            self.blocks(&result.files);
        }
    }

    fn blocks(&mut self, content: &[Content]) {
        for piece in filled(content) {
            match piece {
                Content::Text(text) => self.text(text),
                Content::Image(image) => files::image(self.out, image),
                Content::Pdf(pdf) => {
                    // A name must be unique in the request, and the same in the next one.
                    self.documents += 1;
                    let name = format!("Document {}-{}", self.earlier.len() + 1, self.documents);
                    files::document(self.out, &name, pdf);
                }
            }
        }
    }

    fn text(&mut self, text: &str) {
        self.out.next("{").field("text", text).raw("}");
    }
}

fn is_pdf(piece: &Content) -> bool {
    matches!(piece, Content::Pdf(_))
}
