//! A reply while it is being read.

use std::sync::Arc;

use serde_json::Value;

#[cfg(feature = "openai-chat")]
use super::chat::{Envelope, Opening};
use super::live::Live;
use super::template::Template;
use crate::reply::{Body, Echo, MAX_CALLS, Part};
use crate::secrets::Secrets;
use crate::{Exchange, Failure, Finish, Reason, Reply, ToolCall, Usage, repair};

/// The cap on a plain body, on one event, and on all that a stream's events add up to.
pub(super) const MAX_REPLY_BYTES: usize = 32 << 20;
const MAX_PARTS: usize = 4 * MAX_CALLS - 1;

pub(crate) fn oversized() -> Failure {
    Failure::new(
        Reason::BadResponse,
        format!("the reply is larger than {} MiB", MAX_REPLY_BYTES >> 20),
    )
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    Open,
    /// The reply is whole, though usage or an error may follow.
    Finished,
    /// The stream's terminator has arrived.
    Closed,
}

pub(crate) struct PartialReply<'a> {
    pub(super) exchange: &'a Exchange<'a>,
    secrets: &'a Secrets,
    pub(super) output_limit: u32,
    /// Whether text and arguments are passed on as they come.
    is_streamed: bool,
    pub(super) live: Live<'a>,
    /// Whether the stream shows its calls, or its reasoning, before it gives them whole.
    previews_calls: bool,
    previews_reasoning: bool,
    pub(super) parts: Vec<Part>,
    /// How the stream refers to the parts that it is still writing.
    pub(super) slots: Vec<Slot>,
    #[cfg(feature = "openai-chat")]
    pub(super) envelope: Envelope,
    pub(super) template: Template,
    #[cfg(feature = "openai-chat")]
    pub(super) opening: Opening,
    refusal: String,
    /// A failure that waits for the end of the stream, so that the usage after it is still counted.
    verdict: Option<Failure>,
    /// `None` until the provider says how the reply ended.
    finish: Option<Finish>,
    stage: Stage,
    bytes: usize,
    /// Output that has been counted, and that the provider is about to send a second time.
    repeated_bytes: usize,
}

pub(super) struct Slot {
    index: Option<u64>,
    pub(super) id: String,
    pub(super) part: usize,
}

impl<'a> PartialReply<'a> {
    pub(super) fn new(
        exchange: &'a Exchange<'a>,
        secrets: &'a Secrets,
        output_limit: u32,
        is_streamed: bool,
    ) -> Self {
        Self {
            exchange,
            secrets,
            output_limit,
            is_streamed,
            live: Live::new(exchange, secrets),
            previews_calls: false,
            previews_reasoning: false,
            parts: Vec::new(),
            slots: Vec::new(),
            #[cfg(feature = "openai-chat")]
            envelope: Envelope::default(),
            template: Template::default(),
            #[cfg(feature = "openai-chat")]
            opening: Opening::default(),
            refusal: String::new(),
            verdict: None,
            finish: None,
            stage: Stage::Open,
            bytes: 0,
            repeated_bytes: 0,
        }
    }

    /// Adds to the text that is being written, or starts some.
    pub(super) fn text(&mut self, delta: &str) {
        if delta.is_empty() {
            return;
        }
        match self.parts.last_mut() {
            Some(Part {
                body: Body::Text { text },
                echo,
            }) if echo.is_empty() => text.push_str(delta),
            _ => self.push(
                Body::Text {
                    text: delta.to_owned(),
                },
                Echo::new(),
            ),
        }
        self.grow(delta.len());
        if self.is_streamed {
            self.live.text(delta);
        } else {
            self.count(delta.len());
        }
    }

    pub(super) fn call(&mut self, name: &str, arguments: &str, echo: Echo) {
        self.overhead(name.len());
        self.output(arguments.len());
        if self.is_streamed && !self.previews_calls {
            let key = Some(self.parts.len() as u64);
            self.live.open_call(key);
            self.live.arguments(key, name, arguments);
        }
        // The chain mints the id once the reply is complete.
        let call = ToolCall {
            id: Arc::default(),
            name: name.into(),
            arguments: arguments.to_owned(),
        };
        self.push(Body::Call(call), echo);
    }

    pub(super) fn more_arguments(&mut self, part: usize, delta: &str) {
        self.output(delta.len());
        if let Some(Part {
            body: Body::Call(call),
            ..
        }) = self.parts.get_mut(part)
        {
            call.arguments.push_str(delta);
            self.live.arguments(Some(part as u64), &call.name, delta);
        }
    }

    pub(super) fn reasoning(&mut self, echo: Echo) {
        self.push(Body::Reasoning, echo);
    }

    /// Adds to a string in a part's echo.
    pub(super) fn more_echo(&mut self, part: usize, field: &str, delta: &str) {
        if field == "signature" {
            self.overhead(delta.len());
        } else {
            self.output(delta.len());
        }
        let Some(Part { echo, .. }) = self.parts.get_mut(part) else {
            return;
        };
        match echo.get_mut(field) {
            Some(Value::String(text)) => text.push_str(delta),
            _ => {
                echo.insert(field.to_owned(), delta.into());
            }
        }
    }

    fn push(&mut self, body: Body, echo: Echo) {
        self.bytes += echo.values().map(size).sum::<usize>();
        self.parts.push(Part { body, echo });
    }

    /// Lets the stream refer to the newest part by `index` or `id`.
    pub(super) fn open_slot(&mut self, index: Option<u64>, id: &str) {
        self.bytes += id.len();
        self.slots.push(Slot {
            index,
            id: id.to_owned(),
            part: self.parts.len().saturating_sub(1),
        });
    }

    /// The newest part with this index, or the newest of all if the stream gives none.
    pub(super) fn slot(&self, index: Option<u64>) -> Option<usize> {
        self.slots
            .iter()
            .rfind(|slot| index.is_none() || slot.index == index)
            .map(|slot| slot.part)
    }

    /// Counts output that is kept but not shown, towards progress and towards the size limit.
    pub(super) fn output(&mut self, bytes: usize) {
        if bytes > 0 {
            self.grow(bytes);
            self.count(bytes);
        }
    }

    /// Like `output`, for what is no text, reasoning or arguments, such as a signature.
    pub(super) fn overhead(&mut self, bytes: usize) {
        if bytes > 0 {
            self.grow(bytes);
            self.count(0);
        }
    }

    /// Reports progress, with those of `bytes` that are no repeat.
    pub(super) fn count(&mut self, bytes: usize) {
        let repeated = bytes.min(self.repeated_bytes);
        self.repeated_bytes -= repeated;
        self.exchange.advance(bytes - repeated);
    }

    /// Undoes `output`, for what was held back and is about to be added.
    pub(super) fn uncount(&mut self, bytes: usize) {
        self.bytes = self.bytes.saturating_sub(bytes);
        let mut progress = self.exchange.progress();
        progress.output_bytes = progress.output_bytes.saturating_sub(bytes);
    }

    /// Keeps the next `bytes` of output from being counted twice.
    pub(super) fn expect_repeat(&mut self, bytes: usize) {
        self.repeated_bytes = bytes;
    }

    /// Starts to show a call that is kept only when it comes again whole.
    pub(super) fn preview_call(&mut self, index: Option<u64>, name: &str) {
        self.previews_calls = true;
        self.overhead(name.len());
        self.live.open_call(index);
        self.live.arguments(index, name, "");
    }

    pub(super) fn preview_arguments(&mut self, index: Option<u64>, delta: &str) {
        self.preview(delta);
        if self.previews_calls {
            self.live.arguments(index, "", delta);
        }
    }

    pub(super) fn preview_reasoning(&mut self, delta: &str) {
        self.previews_reasoning = true;
        self.preview(delta);
        self.live.reasoning(delta);
    }

    /// Shows reasoning from the final copy of a reply, unless the stream has shown it.
    pub(super) fn whole_reasoning(&mut self, text: &str) {
        if !self.previews_reasoning {
            self.live.reasoning(text);
        }
    }

    /// Counts a piece of something that is kept only when it comes again whole.
    fn preview(&mut self, delta: &str) {
        if !delta.is_empty() {
            self.exchange.advance(delta.len());
            self.repeated_bytes += delta.len();
        }
    }

    /// Output after a finish reason shows that the reply was not finished.
    fn grow(&mut self, bytes: usize) {
        self.bytes += bytes;
        if self.stage == Stage::Finished {
            self.stage = Stage::Open;
        }
    }

    /// Counts output that is not kept, towards progress alone.
    pub(super) fn alive(&mut self, delta: &str) {
        if !delta.is_empty() {
            self.count(delta.len());
        }
    }

    pub(super) fn refusal(&mut self, delta: &str) {
        self.output(delta.len());
        self.refusal.push_str(delta);
    }

    pub(super) fn usage(&mut self, usage: Usage) {
        self.exchange.report_usage(usage);
    }

    pub(super) fn reported_usage(&self) -> Usage {
        self.exchange.progress().usage
    }

    /// Starts again from a final copy of the reply, which is not shown a second time.
    pub(super) fn restart(&mut self) {
        self.parts.clear();
        self.refusal.clear();
        self.bytes = 0;
        self.is_streamed = false;
        self.repeated_bytes = self.exchange.progress().output_bytes;
    }

    /// Ends the reply. Once it is known to be cut, a later chunk cannot make it whole.
    pub(super) fn end(&mut self, finish: Finish) {
        if self.finish != Some(Finish::Length) {
            self.finish = Some(finish);
        }
        self.stage = self.stage.max(Stage::Finished);
    }

    /// Ends the reply as one that must not be used.
    pub(super) fn reject(&mut self, reason: Reason, message: String) {
        self.verdict.get_or_insert(Failure::new(reason, message));
        self.end(Finish::Stop);
    }

    pub(super) fn close(&mut self) {
        self.stage = Stage::Closed;
    }

    pub(super) fn stage(&self) -> Stage {
        self.stage
    }

    pub(super) fn is_cut(&self) -> bool {
        self.finish == Some(Finish::Length)
    }

    pub(super) fn size(&self) -> usize {
        self.bytes
    }

    pub(super) fn check_size(&self) -> Result<(), Failure> {
        if self
            .parts
            .len()
            .max(self.slots.len())
            .max(self.live.calls())
            > MAX_PARTS
        {
            return Err(Failure::new(
                Reason::BadResponse,
                format!("the reply has more than {MAX_PARTS} parts"),
            ));
        }
        if self.bytes > MAX_REPLY_BYTES {
            Err(oversized())
        } else {
            Ok(())
        }
    }

    /// A provider's id for a call is worth keeping only if its reasoning is tied to that id.
    fn keep_signed_ids(&mut self) {
        for Slot { id, part, .. } in &self.slots {
            let refers = |other: &Part| {
                other.body == Body::Reasoning && other.echo.get("id").is_some_and(|to| to == id)
            };
            if !id.is_empty() && self.parts.iter().any(refers) {
                self.parts[*part].echo.extend(echo([("id", id)]));
            }
        }
    }

    /// Takes out of the text the nulls that stand for fields which `schema` lets be left out.
    pub(super) fn drop_nulls(&mut self, schema: &Value) {
        for part in &mut self.parts {
            if let Body::Text { text } = &mut part.body
                && let Some(without) = repair::drop_nulls(text, schema)
            {
                *text = without;
            }
        }
    }

    pub(super) fn into_reply(mut self) -> Result<Reply, Failure> {
        self.check_size()?;
        self.keep_signed_ids();
        if !self.refusal.is_empty() {
            return Err(Failure::new(Reason::ContentFilter, self.refusal));
        }
        if let Some(failure) = self.verdict {
            return Err(failure);
        }
        self.live.finish();
        if self.secrets.could_be_in_a_reply() {
            for part in &mut self.parts {
                mask(part, self.secrets);
            }
        }
        let reply = Reply {
            parts: self.parts,
            finish: self.finish.unwrap_or_default(),
            ..Reply::default()
        };
        // A model may choose to say nothing, but then its provider says that it stopped.
        if self.finish.is_none() && reply.is_empty() {
            return Err(Failure::new(Reason::BadResponse, "the reply is empty"));
        }
        Ok(reply)
    }
}

fn size(value: &Value) -> usize {
    value
        .as_str()
        .map_or_else(|| value.to_string().len(), str::len)
}

fn mask(part: &mut Part, secrets: &Secrets) {
    match &mut part.body {
        Body::Text { text } => secrets.mask(text),
        Body::Call(call) => {
            if secrets.are_in(&call.name) {
                let mut name = call.name.to_string();
                secrets.mask(&mut name);
                call.name = name.into();
            }
            secrets.mask(&mut call.arguments);
        }
        Body::Reasoning => {}
    }
    for value in part.echo.values_mut() {
        mask_value(value, secrets);
    }
}

fn mask_value(value: &mut Value, secrets: &Secrets) {
    match value {
        Value::String(text) => secrets.mask(text),
        Value::Array(items) => {
            for item in items {
                mask_value(item, secrets);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                mask_value(field, secrets);
            }
        }
        _ => {}
    }
}

/// An echo of those `fields` that are not empty.
pub(super) fn echo<const N: usize>(fields: [(&str, &str); N]) -> Echo {
    let filled = fields.into_iter().filter(|(_, value)| !value.is_empty());
    filled
        .map(|(name, value)| (name.to_owned(), value.into()))
        .collect()
}
