//! Getting a turn's next reply, and first making room for it if that is needed.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt as _;
use tracing::warn;

use super::machine::Machine;
use super::turn::Setup;
use crate::chain::{Answered, ChainRequest};
use crate::providers::Request;
use crate::record::{Compaction, ErrorKind, Event};
use crate::room::{self, Excerpt, Plan, Pressure, WhenFull};
use crate::run::Log;
use crate::{BoxFuture, Error, ToolError, telemetry};

/// A request for a summary that still overflows at this size has some other fault.
const LEAST_SUMMARISED_BYTES: usize = 1000;

/// An agent's own way of summarising.
pub(super) type Summariser<Ctx> =
    Arc<dyn Fn(Arc<Ctx>, Excerpt) -> BoxFuture<'static, Result<String, ToolError>> + Send + Sync>;

pub(super) struct Asking<'a, Ctx> {
    pub(super) setup: &'a Setup<Ctx>,
    pub(super) machine: &'a Machine,
    pub(super) log: &'a Log,
}

impl<Ctx> Asking<'_, Ctx> {
    /// Records either a reply or compactions. After those, the machine asks again.
    ///
    /// Making room is rare, so it is boxed and adds nothing to the size of this future.
    pub(super) async fn ask(self, force: bool) -> Result<(), Error> {
        let Machine { start, request, .. } = self.machine;
        let asked = ChainRequest {
            force: start.deliverable.as_deref().filter(|_| force),
            given_up: self.machine.rounds().given_up(),
            ..self.on_usual_terms(request)
        };
        if let Some(tokens) = self.setup.definition.compact_at_tokens
            && let Some(plan) = self.machine.plan(Pressure::Ceiling { tokens })
            && Box::pin(self.make_room(plan, asked.first_window_tokens())).await?
        {
            return Ok(());
        }
        let error = match asked.run().await {
            Ok(answered) => {
                self.note_reply(answered);
                return Ok(());
            }
            Err(error) => error,
        };
        if let Some(window) = error.overflow()
            && self.setup.definition.when_full != WhenFull::Fail
            && let Some(plan) = self.machine.plan(Pressure::Overflow { window })
            && Box::pin(self.make_room(plan, window)).await?
        {
            return Ok(());
        }
        Err(self.machine.unanswered(error))
    }

    fn on_usual_terms<'r>(&'r self, request: &'r Request) -> ChainRequest<'r> {
        ChainRequest {
            chain: &self.setup.definition.chain,
            request,
            log: self.log,
            force: None,
            start: self.machine.place(),
            given_up: &[],
            pinned: self.machine.start.pinned.as_deref(),
            may_hedge: !self.machine.rounds().have_begun(),
            buffered: self.setup.buffered,
            for_summary: false,
        }
    }

    fn note_reply(&self, mut answered: Answered) {
        // Without a ceiling, a tier's own refusal says when the conversation is full.
        if self.setup.definition.compact_at_tokens.is_some() {
            let counted = self.log.read(|record| {
                let attempts = record.attempts();
                let last_answer = attempts.filter(|attempt| attempt.reason.is_none()).last();
                last_answer?.usage.input_tokens
            });
            let request = &self.machine.request;
            room::note_count(&mut answered.reply, request, counted.unwrap_or_default());
        }
        self.log.note(answered.into_event());
    }

    /// Takes the plan's steps, and says whether they changed anything. Each request for a summary
    /// is made to fit `window`.
    async fn make_room(&self, mut plan: Plan, window: u32) -> Result<bool, Error> {
        let mut has_changed = self.note(plan.shorten());
        has_changed |= self.note(plan.clear());
        if self.setup.definition.when_full != WhenFull::Summarise {
            return Ok(has_changed);
        }
        let summariser = self.setup.definition.summariser.as_ref();
        let mut text_limit = summariser.map_or_else(|| plan.text_limit(window), |_| usize::MAX);
        while let Some(excerpt) = plan.excerpt(text_limit) {
            let summary = match summariser {
                Some(summariser) => self.own_summary(summariser, excerpt.clone()).await,
                None => self.chain_summary(&excerpt).await,
            };
            let summary = match summary {
                Ok(summary) => Some(summary),
                Err(error) if error.overflow().is_some() && text_limit > LEAST_SUMMARISED_BYTES => {
                    text_limit = text_limit.min(excerpt.text().len()) / 2;
                    continue;
                }
                // Every later turn would ask for the same summary, and be refused too.
                Err(error) if error.kind() == ErrorKind::Refused => {
                    warn!("the oldest messages are left out with no summary: {error}");
                    None
                }
                Err(error) => return Err(error.while_doing("making room with a summary")),
            };
            has_changed |= self.note(plan.summarise(&excerpt, summary.as_deref()));
        }
        Ok(has_changed)
    }

    async fn chain_summary(&self, excerpt: &Excerpt) -> Result<String, Error> {
        let request = excerpt.request();
        let asked = ChainRequest {
            for_summary: true,
            ..self.on_usual_terms(&request)
        };
        let summary = asked.run().await?.reply.text();
        filled(summary, "the model's reply has no text")
    }

    async fn own_summary(
        &self,
        summariser: &Summariser<Ctx>,
        excerpt: Excerpt,
    ) -> Result<String, Error> {
        let run = async { summariser(self.setup.context.clone(), excerpt).await };
        let redacted = |mut text: String| {
            self.setup.definition.chain.redact(&mut text);
            text
        };
        let why = match AssertUnwindSafe(run).catch_unwind().await {
            Ok(Ok(summary)) => return filled(redacted(summary), "the summariser gave no text"),
            Ok(Err(error)) => format!("the summariser failed: {}", redacted(error.to_string())),
            Err(_panic) => "the summariser panicked".to_owned(),
        };
        Err(Error::of(ErrorKind::Exhausted, why))
    }

    fn note(&self, compaction: Option<Compaction>) -> bool {
        let Some(compaction) = compaction else {
            return false;
        };
        telemetry::made_room(&compaction);
        self.log.note(Event::Compacted(Arc::new(compaction)));
        true
    }
}

fn filled(summary: String, otherwise: &str) -> Result<String, Error> {
    if summary.trim().is_empty() {
        return Err(Error::of(ErrorKind::Exhausted, otherwise));
    }
    Ok(summary)
}
