//! What a hook is shown at each point, and how it amends that.

use std::{mem, slice};

use serde_json::Value;
use tierline_providers::internal;

use crate::facts;
use crate::providers::{Content, Input, Message, Reply};
use crate::record::{Action, CallOutcome, Change};
use crate::tool::{Output, Settlement};

/// What the hook that is running has done. An amendment that cannot be made counts as a refusal.
#[derive(Debug, Default)]
pub(super) struct Amendments {
    pub(super) changes: Vec<Change>,
    pub(super) fault: Option<String>,
}

/// The conversation that is about to be sent.
#[derive(Debug)]
pub struct BeforeRequest {
    messages: Vec<Message>,
    input_at: usize,
    pub(super) amendments: Amendments,
}

impl BeforeRequest {
    pub(crate) fn new(messages: Vec<Message>, input_at: usize) -> Self {
        Self {
            messages,
            input_at,
            amendments: Amendments::default(),
        }
    }

    /// The whole conversation, oldest message first.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// What the user said in this turn, as it stands after any amendment.
    pub fn input(&self) -> &[Content] {
        match self.messages.get(self.input_at) {
            Some(Message::User(content)) => content,
            _ => &[],
        }
    }

    /// Whether the turn has had no reply yet, so that the input is all that is new.
    pub fn is_first(&self) -> bool {
        let mut of_this_turn = self.messages.iter().skip(self.input_at);
        of_this_turn.all(|message| matches!(message, Message::User(_)))
    }

    /// Replaces the turn's input, for this request and all later ones. The record keeps both.
    pub fn set_input(&mut self, input: impl Into<Input>) {
        let input = Message::user(input);
        if let Some(present) = self.messages.get_mut(self.input_at)
            && *present != input
        {
            present.clone_from(&input);
            self.amend(&input.clone(), Change::Input { input });
        }
    }

    /// Adds a message for the model, such as what a search has found. It stays in the conversation.
    /// A note that is there already since the last reply is not added again.
    pub fn add_note(&mut self, note: impl AsRef<str>) {
        let note = note.as_ref();
        let message = Message::user(note);
        let newest_first = self.messages.iter().rev();
        let mut unanswered = newest_first.take_while(|message| matches!(message, Message::User(_)));
        if unanswered.all(|earlier| *earlier != message) {
            self.amend(&message, Change::Note { note: note.into() });
            self.messages.push(message);
        }
    }

    fn amend(&mut self, message: &Message, change: Change) {
        if internal::check_history(slice::from_ref(message)).is_err() {
            self.amendments.fault = Some("it gave an empty message".to_owned());
        }
        self.amendments.changes.push(change);
    }
}

/// A complete reply that has not entered the conversation.
#[derive(Debug)]
pub struct AfterReply {
    pub(crate) reply: Reply,
    tier: String,
    pub(super) amendments: Amendments,
}

impl AfterReply {
    pub(crate) fn new(reply: Reply, tier: &str) -> Self {
        Self {
            reply,
            tier: tier.to_owned(),
            amendments: Amendments::default(),
        }
    }

    /// The reply, as it stands after any amendment.
    pub fn reply(&self) -> &Reply {
        &self.reply
    }

    /// The id of the tier that gave the reply.
    pub fn tier(&self) -> &str {
        &self.tier
    }

    /// Replaces the reply's text. Its calls stay.
    pub fn set_text(&mut self, text: impl Into<String>) {
        let text = text.into();
        let was = self.reply.text();
        if text != was {
            internal::set_text(&mut self.reply, text);
            self.amendments.changes.push(Change::Reply { was });
        }
    }
}

/// A call that has not run.
#[derive(Debug)]
pub struct BeforeCall {
    action: Action,
    arguments: Value,
    can_be_amended: bool,
    pub(super) amendments: Amendments,
}

impl BeforeCall {
    pub(crate) fn new(action: Action, arguments: Value, can_be_amended: bool) -> Self {
        Self {
            action,
            arguments,
            can_be_amended,
            amendments: Amendments::default(),
        }
    }

    /// The call, with its tool, its effect and any decision on it.
    pub fn action(&self) -> &Action {
        &self.action
    }

    /// The arguments, as they stand after any amendment.
    pub fn arguments(&self) -> &Value {
        &self.arguments
    }

    /// Replaces the arguments. They pass the gates again, and the model is told of them.
    ///
    /// Only what a person approved may run, so to change an approved call is to refuse it.
    pub fn set_arguments(&mut self, arguments: Value) {
        if arguments == self.arguments {
            return;
        }
        if !self.can_be_amended {
            let fault = "it would have changed arguments that were already approved or in use";
            self.amendments.fault = Some(fault.to_owned());
        }
        self.amendments.changes.push(Change::Arguments {
            arguments: arguments.to_string(),
        });
        self.arguments = arguments;
    }
}

/// A call that has its result, of which the model has not been told.
#[derive(Debug)]
pub struct AfterCall {
    action: Action,
    pub(crate) settlement: Settlement,
    pub(super) amendments: Amendments,
}

impl AfterCall {
    pub(crate) fn new(action: Action, settlement: Settlement) -> Self {
        Self {
            action,
            settlement,
            amendments: Amendments::default(),
        }
    }

    /// The call as it was before it ran, with its tool and its arguments.
    pub fn action(&self) -> &Action {
        &self.action
    }

    /// `Ran`, `Failed` or `Unknown`. No hook can change that.
    pub fn outcome(&self) -> CallOutcome {
        self.settlement.outcome
    }

    /// What the model will be told.
    pub fn text(&self) -> &str {
        &self.settlement.told.text
    }

    /// The images and PDFs in the result.
    pub fn files(&self) -> &[Content] {
        &self.settlement.told.files
    }

    /// Replaces the text and the files. The record keeps both results.
    pub fn set_result(&mut self, result: impl Into<Input>) {
        let mut told = Output::from(Vec::from(result.into()));
        // The model must still be able to tell what became of the call.
        told.text = match self.outcome() {
            CallOutcome::Failed if !told.text.starts_with("Failed:") => facts::failed(&told.text),
            CallOutcome::Unknown if !told.text.starts_with("Unknown:") => {
                facts::in_doubt(&told.text)
            }
            CallOutcome::Ran if told.text.trim().is_empty() => facts::EMPTY_RESULT.to_owned(),
            _ => told.text,
        };
        if told == self.settlement.told {
            return;
        }
        if let Some(fault) = told.fault() {
            self.amendments.fault = Some(fault);
        }
        let Output { text, mut files } = mem::replace(&mut self.settlement.told, told);
        files.insert(0, Content::text(text));
        self.amendments.changes.push(Change::Result { was: files });
    }
}
