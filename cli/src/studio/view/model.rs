//! The Model panel: what one attempt was sent, and what came back.

use serde_json::{Value, json};
use tierline::providers::host::AnyHost;
use tierline::providers::{Reason, Reply};
use tierline::record::{Attempt, Change, Entry, HookPoint, Method, Offer, Start};
use tierline::{Event, Record};

use super::files::{content_of, said};
use super::relayed::Relayed;
use super::sent::{self, Sender};
use super::shown;

/// This server ignores a tool that is forced by name, so a forced request offers it no other.
const OFFERS_ONLY_THE_FORCED_TOOL: &str = "llama.cpp";

const FOR_SUMMARY: &str = "This request asked for a summary of the oldest messages, to make room. \
    It had a prompt of its own and no tools, and its text is not stored.";
const BY_SCHEMA: &str = "The reply was held to the deliverable's schema, which was added to the \
    system prompt. No tool could be called, and the reply's text became the submission. A tier \
    without tools was sent earlier calls and results as plain text.";

/// What became of a request.
#[derive(Default)]
struct Answer<'a> {
    attempt: Option<&'a Attempt>,
    reply: Option<&'a Reply>,
    /// The model's own text, if a hook replaced it or kept it from the conversation.
    before_hooks: Option<&'a str>,
    summary: Option<String>,
}

/// The panel for the request that is the record's entry `at`.
pub(super) fn panel(record: &Record, at: usize) -> Option<Value> {
    let (request, later) = record.entries().get(at..)?.split_first()?;
    let Event::Requested {
        attempt: number,
        tier,
        model,
        provider,
        messages,
        forced,
        by_schema,
        max_output_tokens,
        for_summary,
        ..
    } = &request.event
    else {
        return None;
    };
    let answer = Answer::to(*number, later);
    let only = forced
        .as_deref()
        .filter(|_| &**provider == OFFERS_ONLY_THE_FORCED_TOOL);
    let sender = match provider.parse::<AnyHost>() {
        Ok(_) => Sender::BuiltIn,
        Err(_) => Sender::Custom,
    };
    let relayed = Relayed::of(record);
    let has_content = relayed.is_none_or(|request| request.has_content);
    let start = record.start().filter(|_| has_content && !for_summary);
    let history = start.map(|_| sent::history(&record.history_at(request.seq), sender));
    let remark = relayed
        .map(Relayed::remark)
        .or(for_summary.then_some(FOR_SUMMARY));
    let reply = answer.reply.filter(|_| has_content);
    Some(json!({
        "tier": tier,
        "model": model,
        "provider": provider,
        "remark": remark.or(by_schema.then_some(BY_SCHEMA)),
        "system": start.map(|start| shown(&start.system)),
        "tools": start.map(|start| offers(start, only)),
        "forced": forced,
        "max_output_tokens": max_output_tokens,
        "messages": messages,
        "sent": history,
        "attempt": answer.attempt,
        "failure": answer.attempt.and_then(why_no_reply),
        "reply": reply.map(sent::reply),
        "is_stored": has_content,
        "calls": reply.map(|reply| reply.calls().count()),
        "before_hooks": answer.before_hooks.map(shown),
        "summary": answer.summary.filter(|_| *for_summary),
    }))
}

/// Why an attempt left no reply, if it failed. That is not the same as a model that said nothing.
pub(super) fn why_no_reply(attempt: &Attempt) -> Option<String> {
    let tier = &attempt.tier;
    let what = match attempt.reason? {
        Reason::ContentFilter => format!("A content filter or a refusal stopped {tier}'s reply"),
        Reason::Cancelled => format!("The request to {tier} was given up"),
        reason => format!("The request to {tier} failed as `{reason}`"),
    };
    let output = match attempt.first_output_ms {
        Some(_) => " after its output had begun. That output was taken back, and is not stored",
        None => "",
    };
    let message = attempt.message.as_deref().unwrap_or_default();
    Some(shown(format!("{what}{output}.\n{message}").trim_end()))
}

impl<'a> Answer<'a> {
    /// Finds it among the entries after the request. A hedge puts other attempts' events between.
    fn to(number: u32, later: &'a [Entry]) -> Self {
        let mut events = later.iter().map(|entry| &entry.event);
        let attempt = events.find_map(|event| match event {
            Event::Attempted(attempt) if attempt.attempt == number => Some(&**attempt),
            _ => None,
        });
        let mut answer = Self {
            attempt,
            ..Self::default()
        };
        let Some(attempt) = attempt.filter(|attempt| attempt.reason.is_none()) else {
            return answer;
        };
        // A crash can come between an attempt and its reply, and a later request's reply is not
        // this one's.
        for event in events.take_while(|event| !matches!(event, Event::Requested { .. })) {
            match event {
                Event::Replied { tier, reply, .. } => {
                    answer.reply = (*tier == attempt.tier).then_some(reply);
                    break;
                }
                Event::Hooked(hooked) if hooked.point == HookPoint::AfterReply => {
                    answer.before_hooks = answer.before_hooks.or(text_before(&hooked.change));
                }
                Event::Compacted(compaction) if compaction.method == Method::Summarised => {
                    let summary = compaction.messages().next();
                    answer.summary = summary.map(|summary| said(&content_of(summary)).text);
                    break;
                }
                _ => {}
            }
        }
        answer
    }
}

fn text_before(change: &Change) -> Option<&str> {
    match change {
        Change::Reply { was, .. } => Some(was),
        Change::Refused { withheld, .. } => withheld.as_deref(),
        _ => None,
    }
}

fn offers(start: &Start, only: Option<&str>) -> Value {
    let describe = |Offer { spec, effect, .. }: &Offer| {
        let is_submission = start.deliverable.as_deref() == Some(spec.name());
        json!({
            "name": spec.name(),
            "effect": if is_submission { json!("submission") } else { json!(effect) },
            "description": shown(spec.description()),
            "schema": shown(&format!("{:#}", spec.schema())),
        })
    };
    let is_offered = |offer: &&Offer| only.is_none_or(|only| offer.spec.name() == only);
    start
        .tools
        .iter()
        .filter(is_offered)
        .map(describe)
        .collect()
}
