//! The record of a model request, which has the shape of a turn's.

use std::collections::BTreeSet;
use std::sync::Arc;

use tierline_providers::internal;
use tokio::runtime::Handle;

use super::Route;
use crate::providers::{Message, Reason, Reply, Request};
use crate::record::{Attempt, Effect, Entry, ErrorKind, Event, Offer, Record, Start, Status};
use crate::run::Log;

/// Takes the place of words that may quote the request.
const NOT_KEPT: &str = "its words are not in this record";

type OnEnd = Box<dyn FnOnce(Record) + Send>;

/// What a request's record is to hold, and who gets it.
pub(super) struct PendingRecord {
    pub(super) id: Arc<str>,
    pub(super) client: Option<Arc<str>>,
    pub(super) has_content: bool,
    pub(super) on_end: Option<OnEnd>,
}

/// Hands the record over when it is dropped, so that a request whose client left has one too.
pub(super) struct OpenRecord {
    log: Arc<Log>,
    has_content: bool,
    on_end: Option<OnEnd>,
}

impl PendingRecord {
    pub(super) fn new(id: Arc<str>) -> Self {
        Self {
            id,
            client: None,
            has_content: false,
            on_end: None,
        }
    }

    pub(super) fn begin(self, log: Log, route: &Route, request: &Request) -> OpenRecord {
        let request = internal::view(request);
        let mut start = Start {
            turn: self.id,
            agent: format!("route:{}", route.model).into(),
            chain: route.chain.id().into(),
            actor: self.client.clone(),
            client: self.client,
            api: request.original.map(|it| it.api.name().into()),
            grants: BTreeSet::new(),
            system: Arc::default(),
            instructions: None,
            tools: Arc::default(),
            deliverable: None,
            pinned: None,
            parent: None,
            conversation: None,
            caller: None,
            own_keys: Vec::new(),
            own_tools: Vec::new(),
            hooks: Vec::new(),
            budgets: Vec::from_iter(log.budgets().iter().filter_map(|it| Some(it.id()?.into()))),
            had_unnamed_budget: false,
            open_drafts: Vec::new(),
            history: Vec::new(),
            input: Message::User(Vec::new()),
        };
        if self.has_content {
            // The client runs its own tools, so here none has an effect.
            let offers = request.tools.iter().map(|spec| Offer {
                spec: spec.clone(),
                effect: Effect::Read,
                revision: None,
                wrapped: false,
            });
            start.tools = offers.collect();
            start.system = request.system.clone();
            start.history = request.messages.to_vec();
            start.input = start.history.pop().unwrap_or(start.input);
        }
        log.note(Event::Started(Arc::new(start)));
        OpenRecord {
            log: Arc::new(log),
            has_content: self.has_content,
            on_end: self.on_end,
        }
    }
}

impl OpenRecord {
    pub(super) fn log(&self) -> &Log {
        &self.log
    }
}

impl Drop for OpenRecord {
    fn drop(&mut self) {
        let Some(on_end) = self.on_end.take() else {
            return;
        };
        if self.log.read(Record::status) == Status::Running {
            self.log.note(Event::Failed {
                kind: ErrorKind::Cancelled,
                message: "the client left, or stopped reading".to_owned(),
            });
        }
        let mut record = self.log.take_record();
        if !self.has_content {
            record = without_content(&record);
        }
        match Handle::try_current() {
            Ok(runtime) if !self.log.budgets().is_empty() => {
                let log = self.log.clone();
                runtime.spawn(async move {
                    log.settled().await;
                    on_end(record);
                });
            }
            _ => on_end(record),
        }
    }
}

fn without_content(record: &Record) -> Record {
    let mut entries: Vec<Entry> = Vec::with_capacity(record.entries().len());
    for entry in record.entries() {
        let mut event = entry.event.clone();
        match &mut event {
            Event::Settled { .. } => continue,
            Event::Replied { reply, .. } => {
                *reply = Reply::new().with_finish(reply.finish()).into()
            }
            Event::Recovery { notice, .. } => *notice = None,
            Event::Attempted(attempt) if attempt.reason.is_some_and(may_quote) => {
                *attempt = Arc::new(Attempt {
                    message: Some(NOT_KEPT.to_owned()),
                    ..Attempt::clone(attempt)
                });
            }
            Event::Fallback(fallback) if !fallback.skipped && may_quote(fallback.reason) => {
                fallback.message = NOT_KEPT.to_owned();
            }
            Event::Failed {
                kind: ErrorKind::Limit | ErrorKind::Cancelled,
                ..
            } => {}
            Event::Failed { message, .. } => *message = causes(record),
            _ => {}
        }
        entries.push(Entry {
            seq: entries.len() as u64,
            at: entry.at,
            event,
        });
    }
    record.with_entries(entries)
}

/// Whether a failure's message may be a provider's, or about a reply.
fn may_quote(reason: Reason) -> bool {
    !matches!(reason, Reason::Timeout | Reason::Cancelled)
}

fn causes(record: &Record) -> String {
    let causes = record.fallbacks_taken();
    let mut causes = Vec::from_iter(causes.map(|it| format!("`{}` ({})", it.tier, it.reason)));
    if let Some(last) = record.attempts().last()
        && let Some(reason) = last.reason
        && record.fallbacks_taken().all(|it| it.tier != last.tier)
    {
        causes.push(format!("`{}` ({reason})", last.tier));
    }
    match &*causes {
        [] => "the request was not answered".to_owned(),
        _ => format!("the request was not answered: {}", causes.join("; ")),
    }
}
