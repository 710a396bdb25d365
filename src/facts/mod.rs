//! Every sentence that tierline writes into a conversation.
//!
//! History is read again on every later turn, so an order in it would never expire. Each text here
//! says what was true at one moment, and orders nothing. What is true *now* belongs in the system
//! prompt.

#[cfg(feature = "relay")]
mod demand;
mod room;

use std::collections::BTreeSet;
use std::time::Duration;

use serde::de::IgnoredAny;
use serde_json::{Deserializer, json};
pub(crate) use tierline_providers::internal::{call_in_words, result_in_words};

#[cfg(feature = "relay")]
pub(crate) use self::demand::*;
pub(crate) use self::room::*;
use crate::providers::ToolSpec;

pub(crate) const EMPTY_RESULT: &str = "The call ran, and its result was empty.";
pub(crate) const ACCEPTED: &str = "The submission was accepted.";
pub(crate) const SUPERSEDED: &str =
    "Refused (superseded): an earlier submission in this reply had been accepted.";
pub(crate) const CUT_OFF: &str =
    "Refused (truncated): the output limit cut this reply off, so none of its calls ran.";
#[cfg(feature = "measure")]
pub(crate) const STUBBED: &str = "The call succeeded.";
#[cfg(feature = "measure")]
pub(crate) const NOT_ON_RECORD: &str = "Failed: no result was available for this call.";
pub(crate) const DRAFTED: &str = "Held (approval): this call was saved as a draft for a person to \
    decide on. At that time it had not run.";
pub(crate) const EXPIRED: &str =
    "Denied (approval): nobody approved this call in time, so it did not run.";
pub(crate) const CANCELLED_WHILE_HELD: &str =
    "Denied (cancelled): the turn was cancelled while this call was held, so it did not run.";
pub(crate) const INTERRUPTED: &str = "Unknown: this call started and was interrupted before it \
    had a result. It may or may not have taken effect.";
pub(crate) const NEVER_REACHED: &str = "Refused (turn ended): the turn ended before this call ran.";
pub(crate) const FILTERED_TURN: &str = "[Notice] At this point a filter stopped a turn, \
    so what was said in it is left out. Any writes that it had made follow.";
pub(crate) const UNREVIEWED_TURN: &str = "[Notice] At this point a turn ended before its message \
    was sent, so that message is left out.";
pub(crate) const CANCELLED_WHILE_ASKED: &str =
    "Denied (cancelled): the turn was cancelled before a result was supplied for this call.";
pub(crate) const ONLY_FILES: &str = "The call ran, and its result was only files.";
pub(crate) const LEFT_OUT: &str = "its result is left out here";
pub(crate) const PANICKED: &str = "it crashed";

pub(crate) fn unknown_tool<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let known = if let known @ [_, ..] = &*known.collect::<Vec<_>>() {
        known.join(", ")
    } else {
        "none".to_owned()
    };
    format!(
        "Refused (unknown tool): there was no tool named {}, so nothing ran. The tools at that \
        time: {known}.",
        json!(name)
    )
}

pub(crate) fn not_granted(grant: &str) -> String {
    format!(
        "Refused (grant): at the time of this call, the grant `{grant}` was not held, so nothing \
        ran. That can change."
    )
}

pub(crate) fn invalid(why: &str) -> String {
    format!("Refused (invalid arguments): nothing ran, because {why}.")
}

pub(crate) fn out_of_scope(why: &str) -> String {
    format!(
        "Refused (scope): at the time of this call it was outside the caller's scope, so nothing \
        ran. The reason: {why}"
    )
}

pub(crate) fn repeated(tool: &str) -> String {
    format!(
        "Refused (repeated): this turn had already made the same call to `{tool}`, and this copy \
        of it did not run."
    )
}

pub(crate) fn over_repeat_limit(tool: &str, limit: u32) -> String {
    format!(
        "Refused (repeated): the same call to {} had already been made {limit} times in a row, \
         and this copy of it did not run.",
        json!(tool)
    )
}

pub(crate) fn same_call_and_result(tool: &str, times: u32) -> String {
    format!(
        "[Notice] At this point the same call to {} had been made {times} times in a row, with \
         the same result each time.",
        json!(tool)
    )
}

pub(crate) fn over_call_limit(limit: usize) -> String {
    format!("Refused (limit): this turn had used its {limit} tool calls, so this one did not run.")
}

pub(crate) fn only_submission_was_open(submission: &str) -> String {
    format!(
        "Refused (close gate): in this round only `{submission}` was open, so this call did not \
        run."
    )
}

pub(crate) fn beside_unfinished_call(tool: &str) -> String {
    format!(
        "Refused (close gate): this submission was written before it was known that the call to \
        {} in the same reply did not succeed.",
        json!(tool)
    )
}

pub(crate) fn beside_amended_call(tool: &str) -> String {
    format!(
        "Refused (close gate): this submission was written before it was known that the call to {} \
         in the same reply ran with other arguments.",
        json!(tool)
    )
}

pub(crate) fn refused_by_hook(why: &str) -> String {
    format!(
        "Refused (hook): at the time of this call it was not allowed, so nothing ran. The reason: \
        {why}"
    )
}

pub(crate) fn withheld(why: &str) -> String {
    format!(
        "its result was withheld. The reason: {}",
        why.trim_end_matches('.')
    )
}

pub(crate) fn too_deep(limit: u32) -> String {
    format!(
        "Refused (limit): agents had already called agents {limit} deep, so this one did not run."
    )
}

pub(crate) fn child_failed(why: &str) -> String {
    format!("the agent did not finish ({why})")
}

const CHILD_WRITES: &str = "\nThe agent's calls that change things, from the record: ";

/// `writes` is JSON, on one line.
pub(crate) fn with_child_writes(answer: &str, writes: &str) -> String {
    format!("{answer}{CHILD_WRITES}{writes}")
}

/// The text that begins with the JSON of [`with_child_writes`].
pub(crate) fn read_child_writes(answer: &str) -> Option<&str> {
    Some(answer.rsplit_once(CHILD_WRITES)?.1)
}

const REPLACED_START: &str = "[Notice] The arguments of this call were replaced by ";
const REPLACED_END: &str = ", and what follows is about those.\n";

pub(crate) fn arguments_replaced(arguments: &str, answer: &str) -> String {
    format!("{REPLACED_START}{arguments}{REPLACED_END}{answer}")
}

/// The arguments and the answer that [`arguments_replaced`] was given.
pub(crate) fn read_arguments_replaced(text: &str) -> Option<(&str, &str)> {
    let (arguments, rest) = split_json(text.strip_prefix(REPLACED_START)?)?;
    Some((arguments, rest.strip_prefix(REPLACED_END)?))
}

/// The JSON value with which `text` begins, and the rest.
fn split_json(text: &str) -> Option<(&str, &str)> {
    let mut values = Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    text.split_at_checked(values.byte_offset())
}

pub(crate) fn rejected(why: &str) -> String {
    format!("Refused (close gate): the submission did not pass its check. The reason: {why}")
}

pub(crate) fn nothing_submitted(submission: &str) -> String {
    format!(
        "[Notice] At this point nothing had been submitted, so the turn was still open. It needed \
        a valid call to the tool `{submission}`, and text did not count as one."
    )
}

/// What the system prompt says of a request that is held to the deliverable's schema.
pub(crate) fn reply_is_the_call(submission: &ToolSpec) -> String {
    format!(
        "The next reply is JSON only, and counts as the call to `{}`. {}\nIts schema: {}",
        submission.name(),
        submission.description(),
        submission.schema()
    )
}

pub(crate) fn denied(reason: Option<&str>) -> String {
    let reason = reason
        .map(|reason| format!(" The reason: {reason}"))
        .unwrap_or_default();
    format!("Denied (approval): a person declined this call, so it did not run.{reason}")
}

pub(crate) fn failed(why: &str) -> String {
    format!("Failed: {why}")
}

pub(crate) fn in_doubt(why: &str) -> String {
    format!("Unknown: this call may or may not have taken effect. The reason: {why}")
}

pub(crate) fn timed_out(limit: Duration) -> String {
    format!("there was no result within {limit:?}")
}

pub(crate) fn oversized_result(limit: usize) -> String {
    format!(
        "the result was larger than {} MiB and was dropped",
        limit >> 20
    )
}

pub(crate) fn ran_without_result(why: &str) -> String {
    format!("The call ran, but {why}.")
}

#[cfg(feature = "mcp")]
pub(crate) fn mcp_did_not_act(server: &str, why: &str) -> String {
    format!("the MCP server `{server}` did not act on the call ({why})")
}

#[cfg(feature = "mcp")]
pub(crate) fn mcp_gave_no_result(server: &str, why: &str) -> String {
    format!("the MCP server `{server}` gave no result ({why})")
}

#[cfg(feature = "mcp")]
pub(crate) fn left_out(what: &str) -> String {
    format!("[Content that was not text was left out here: {what}]")
}

const DRAFT_CALL: &str = "[Notice] The draft call to `";
const DRAFT_RAN: &str = " was approved and ran. Its result: ";
const DRAFT_DID_NOT_RUN: &str = " was settled without success. Its result: ";

/// The result is quoted, so that a tool's output cannot pass for the user's words.
pub(crate) fn draft_settled(tool: &str, arguments: &str, ran: bool, result: &str) -> String {
    let fate = if ran { DRAFT_RAN } else { DRAFT_DID_NOT_RUN };
    format!(
        "{DRAFT_CALL}{tool}` with {arguments}{fate}{}",
        json!(result)
    )
}

/// What [`draft_settled`] was given.
pub(crate) struct DraftNews<'a> {
    pub(crate) tool: &'a str,
    pub(crate) arguments: &'a str,
    pub(crate) ran: bool,
    pub(crate) result: String,
}

pub(crate) fn read_draft_settled(notice: &str) -> Option<DraftNews<'_>> {
    let (tool, rest) = notice.strip_prefix(DRAFT_CALL)?.split_once("` with ")?;
    let (arguments, rest) = split_json(rest)?;
    let ran = rest.starts_with(DRAFT_RAN);
    let result = rest.strip_prefix(if ran { DRAFT_RAN } else { DRAFT_DID_NOT_RUN })?;
    Some(DraftNews {
        tool,
        arguments,
        ran,
        result: serde_json::from_str(result).ok()?,
    })
}

/// What the system prompt says of the turn's grants.
///
/// It says nothing of a deliverable: told that one is owed, small models submit a guess before they
/// look anything up.
pub(crate) fn grants_held(grants: &BTreeSet<String>) -> String {
    if grants.is_empty() {
        return "No grants are held now.".to_owned();
    }
    let held = Vec::from_iter(grants.iter().map(String::as_str)).join(", ");
    format!("Grants held now: {held}. An earlier refusal for lack of one of these is out of date.")
}

/// Those of `parts` that are not empty, with a blank line between them.
pub(crate) fn paragraphs(parts: &[&str]) -> String {
    let filled: Vec<&str> = parts
        .iter()
        .copied()
        .filter(|part| !part.is_empty())
        .collect();
    filled.join("\n\n")
}
