//! Taking the steps of a plan to make room, and getting the summaries that it needs.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt as _;
use tracing::warn;

use super::Driver;
use crate::chain::{ChainRequest, Showing};
use crate::record::{Compaction, ErrorKind, Event};
use crate::room::{Excerpt, Plan, WhenFull};
use crate::{BoxFuture, Error, ToolError, telemetry};

/// A request for a summary that still overflows at this size has some other fault.
const LEAST_SUMMARISED_BYTES: usize = 1000;

/// An agent's own way of summarising.
pub(crate) type Summariser<Ctx> =
    Arc<dyn Fn(Arc<Ctx>, Excerpt) -> BoxFuture<'static, Result<String, ToolError>> + Send + Sync>;

impl<Ctx: Send + Sync + 'static> Driver<Ctx> {
    /// Takes the plan's steps, and says whether they changed anything. Each request for a summary
    /// is made to fit `window`.
    pub(super) async fn make_room(&self, mut plan: Plan, window: u32) -> Result<bool, Error> {
        let mut has_changed = self.note_compaction(plan.shorten());
        has_changed |= self.note_compaction(plan.clear());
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
            has_changed |= self.note_compaction(plan.summarise(&excerpt, summary.as_deref()));
        }
        Ok(has_changed)
    }

    async fn chain_summary(&self, excerpt: &Excerpt) -> Result<String, Error> {
        let request = excerpt.request();
        let asked = ChainRequest {
            showing: Showing::Nothing,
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

    fn note_compaction(&self, compaction: Option<Compaction>) -> bool {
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
