//! The chain's side of this crate's types. `tierline` uses it and does not re-export it.

#[cfg(feature = "http")]
mod codec;

use std::mem;
use std::sync::{Arc, Mutex, MutexGuard};

#[cfg(feature = "http")]
pub use self::codec::Codec;
pub use crate::adapter::{Channel, Delta, Progress};
#[cfg(feature = "inbound")]
pub use crate::http::TRACE;
#[cfg(feature = "http")]
pub use crate::http::{Access, credential_variables, with_causes};
pub use crate::original::Original;
use crate::reply::{Body, Echo, Part};
pub use crate::reply::{Count, MAX_CALLS, Written};
pub use crate::request::{Load, is_legal_name};
#[cfg(feature = "inbound")]
pub use crate::wire::inbound::{Complaint, Received, ToolDemand, Writer, receive};
#[cfg(feature = "bedrock")]
pub use crate::wire::write_frame;
pub use crate::words::{call_in_words, result_in_words};
use crate::{
    Content, Exchange, Failure, Message, ModelSpec, Reply, Request, Setting, ToolCall, ToolResult,
    ToolSpec, catalog, offers, repair,
};

/// A request's fields.
#[derive(Clone, Copy, Debug)]
pub struct View<'a> {
    /// The system prompt.
    pub system: &'a Arc<str>,
    /// The tools on offer.
    pub tools: &'a Arc<[ToolSpec]>,
    /// The tool that the caller demands.
    pub forced: Option<&'a str>,
    /// What the caller set.
    pub settings: &'a [Setting],
    /// The conversation.
    pub messages: &'a [Message],
    /// What the conversation asks of a tier.
    pub load: Load,
    /// What a client sent, if this is its translation.
    pub original: Option<&'a Original>,
}

impl View<'_> {
    /// The size of the system prompt, the tools and all text in the conversation.
    #[inline]
    pub fn prompt_bytes(&self) -> usize {
        let tools: usize = self.tools.iter().map(ToolSpec::bytes).sum();
        self.system.len() + tools + self.load.text_bytes
    }
}

/// Looks inside a request.
#[inline]
pub fn view(request: &Request) -> View<'_> {
    let Request {
        system,
        tools,
        forced,
        settings,
        messages,
        load,
        original,
        ..
    } = request;
    View {
        system,
        tools,
        forced: forced.as_deref(),
        settings,
        messages,
        load: *load,
        original: original.as_deref(),
    }
}

/// Opens an attempt at the endpoint named `issuer`. Deltas are kept for the chain only if it
/// `is_live`.
#[inline]
pub fn exchange<'a>(
    request: &'a Request,
    forced: Option<&'a str>,
    issuer: &'a Arc<str>,
    is_live: bool,
) -> Exchange<'a> {
    Exchange {
        request,
        forced,
        settings: request.settings.clone(),
        issuer,
        is_live,
        progress: Mutex::default(),
    }
}

/// Gives an attempt these settings in place of its request's.
#[inline]
pub fn with_settings(exchange: Exchange<'_>, settings: Vec<Setting>) -> Exchange<'_> {
    Exchange {
        settings,
        ..exchange
    }
}

/// The output limit of an adapter's requests, when they set none.
#[inline]
pub fn output_limit(spec: &ModelSpec) -> u32 {
    spec.output_limit.unwrap_or(spec.max_output_tokens)
}

/// What an adapter at the level `L` can do, if that is declared.
pub fn capability<L: crate::Level>(spec: &ModelSpec) -> Option<crate::Capability> {
    let by_type = L::CAPABILITY.filter(|_| !spec.has_unconfirmed_forcing);
    by_type.or(spec.capability)
}

/// A model, less what the catalog does not say of it on the host of this name.
pub fn on_host(spec: ModelSpec, host: &str) -> ModelSpec {
    spec.on_host(host)
}

/// The catalog's model that the host of this name calls `id`, under that id.
pub fn find_on_host(id: &str, host: &str) -> Option<ModelSpec> {
    let mut spec = catalog::find(offers::find(host, id)?.model)?;
    spec.name = id.to_owned().into();
    Some(spec)
}

/// What the adapter has reported.
#[inline]
pub fn progress<'a>(exchange: &'a Exchange<'_>) -> MutexGuard<'a, Progress> {
    exchange.progress()
}

/// Whether a failure is no evidence about the endpoint, as when this machine is out of descriptors.
pub fn is_blameless(failure: &Failure) -> bool {
    failure.blameless
}

/// Whether a failure came from a connection that may have died while it was idle.
pub fn was_on_an_old_connection(failure: &Failure) -> bool {
    failure.old_connection
}

/// Marks a failure as no evidence about the endpoint.
pub fn blameless(failure: Failure) -> Failure {
    failure.blameless()
}

/// Makes a reply fit for history: its calls get fresh ids, and what must go back is marked with its
/// issuer.
pub fn adopt(reply: &mut Reply, exchange: &Exchange<'_>) {
    for part in &mut reply.parts {
        // An adapter may hand out clones of one reply, as a cache would.
        if let Body::Call(call) = &mut part.body {
            call.id = ToolCall::mint_id();
        }
    }
    let has_echoes = reply.parts.iter().any(|part| !part.echo.is_empty());
    reply.origin = has_echoes.then(|| exchange.request.origin_of(reply, exchange.issuer));
}

/// The tool that a call to `name` means. Some models put `functions.` before it.
pub fn tool_meant<'a>(name: &str, tools: &'a [ToolSpec]) -> Option<&'a ToolSpec> {
    let name = name.strip_prefix("functions.").unwrap_or(name);
    tools.iter().find(|tool| tool.name() == name)
}

/// Makes the two repairs that lose nothing: of a tool's name, and of an array or an object that was
/// sent as a string.
pub fn repair_calls(reply: &mut Reply, tools: &[ToolSpec]) {
    for part in &mut reply.parts {
        if let Body::Call(call) = &mut part.body
            && let Some(tool) = tool_meant(&call.name, tools)
        {
            if *call.name != *tool.name() {
                call.name = tool.name().into();
            }
            if let Some(arguments) = repair::unquote(&call.arguments, tool.schema()) {
                call.arguments = arguments;
            }
        }
    }
}

/// Changes a request's earlier messages.
pub fn rewrite(request: &mut Request, change: impl FnOnce(&mut Vec<Message>)) {
    request.rewrite(change);
}

/// For a reply whose reasoning has no fingerprint of the messages before it, as in format 1: a copy
/// with one that matches nothing. It must take the reply's place when those messages change.
pub fn unbound_if_unchecked(message: &Message) -> Option<Message> {
    let Message::Assistant(reply) = message else {
        return None;
    };
    if !reply.has_reasoning() || reply.origin.as_ref()?.history.is_some() {
        return None;
    }
    let mut reply = Reply::clone(reply);
    reply.origin.as_mut()?.history = Some(String::new());
    Some(reply.into())
}

/// A reply that is only these calls, under the ids that they have.
pub fn reply_of_calls(calls: impl IntoIterator<Item = ToolCall>) -> Reply {
    let part = |call| Part {
        body: Body::Call(call),
        echo: Echo::new(),
    };
    Reply {
        parts: calls.into_iter().map(part).collect(),
        ..Reply::default()
    }
}

/// A call that has its id already.
pub fn call_with_id(id: Arc<str>, name: Arc<str>, arguments: String) -> ToolCall {
    ToolCall {
        id,
        name,
        arguments,
    }
}

/// Replaces all of a reply's text. It takes the place of the first piece, since reasoning may have
/// to be followed by that.
pub fn set_text(reply: &mut Reply, text: String) {
    let is_text = |part: &Part| matches!(part.body, Body::Text { .. });
    let first_text = reply.parts.iter().position(is_text);
    let echo = first_text.map(|at| mem::take(&mut reply.parts[at].echo));
    reply.parts.retain(|part| !is_text(part));
    let first_call = reply.parts.iter().position(|part| part.as_call().is_some());
    let part = Part {
        body: Body::Text { text },
        echo: echo.unwrap_or_default(),
    };
    let at = first_text.or(first_call).unwrap_or(reply.parts.len());
    reply.parts.insert(at, part);
}

/// What is noted of the size of a reply's request.
pub fn count(reply: &Reply) -> Option<Count> {
    reply.count
}

/// The same, to be changed.
pub fn count_mut(reply: &mut Reply) -> &mut Option<Count> {
    &mut reply.count
}

/// The reply as its provider wrote it, if its request was passed through.
#[inline]
pub fn written(reply: &Reply) -> Option<&Written> {
    reply.written.as_deref()
}

/// The same, taken out of the reply.
pub fn take_written(reply: &mut Reply) -> Option<Written> {
    reply.written.take().map(|written| *written)
}

/// A reply's text and calls, without anything that only its issuer would see again.
pub fn without_reasoning(reply: &Reply) -> Reply {
    let mut bare = reply.clone();
    bare.origin = None;
    bare.parts.retain(|part| part.body != Body::Reasoning);
    for part in &mut bare.parts {
        part.echo.clear();
    }
    bare
}

/// A call's id, without a copy.
pub fn call_id(call: &ToolCall) -> &Arc<str> {
    &call.id
}

/// The size of a reply's text and arguments.
#[inline]
pub fn text_bytes(reply: &Reply) -> usize {
    reply.text_bytes()
}

/// Checks that every provider would accept the shape of a conversation, or says what is wrong with
/// it.
pub fn check_history(messages: &[Message]) -> Result<(), String> {
    let mut open: Vec<&ToolCall> = Vec::new();
    for (index, message) in messages.iter().enumerate() {
        let fault = |what: &str| Err(format!("message {} of the conversation {what}", index + 1));
        match message {
            Message::Tool(results) if answers(results, &open) => open.clear(),
            Message::Tool(_) => {
                return fault("does not hold exactly one result for each call before it");
            }
            Message::User(_) | Message::Assistant(_) if !open.is_empty() => {
                return fault("follows tool calls that have no results");
            }
            Message::User(content) if content.iter().all(Content::is_blank) => {
                return fault("is empty");
            }
            Message::User(_) => {}
            Message::Assistant(reply) => {
                open.extend(reply.calls());
                let prompted = matches!(
                    messages[..index].last(),
                    Some(Message::User(_) | Message::Tool(_))
                );
                if !open.is_empty() && !prompted {
                    return fault("calls tools without following a user message or tool results");
                }
                if open.len() > MAX_CALLS {
                    return fault(&format!("has more than {MAX_CALLS} calls"));
                }
            }
        }
    }
    match messages.last() {
        Some(Message::User(_) | Message::Tool(_)) => Ok(()),
        _ => Err(
            "the conversation must end with a user message that is not empty, or with tool results"
                .to_owned(),
        ),
    }
}

fn answers(results: &[ToolResult], calls: &[&ToolCall]) -> bool {
    let mut asked: Vec<&str> = calls.iter().map(|call| call.id()).collect();
    let mut answered: Vec<&str> = results.iter().map(|result| &*result.call).collect();
    asked.sort_unstable();
    asked.dedup();
    answered.sort_unstable();
    !asked.is_empty() && asked.len() == calls.len() && asked == answered
}
