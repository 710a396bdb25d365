//! Getting a turn's next reply, between the hooks that stand around a request.

use std::mem;
use std::time::Duration;

use tierline_providers::internal;

use super::Driver;
use crate::Error;
use crate::agent::machine::Machine;
use crate::chain::{Answered, ChainRequest, Showing};
use crate::hook::{AfterReply, BeforeRequest, Refusal, Subject};
use crate::providers::Request;
use crate::record::{ErrorKind, Event};
use crate::room::{self, Pressure, WhenFull};

impl<Ctx: Send + Sync + 'static> Driver<Ctx> {
    /// Records either a reply or compactions. After those, the machine asks again.
    ///
    /// Hooks and making room are boxed, so that they add nothing to the size of this future.
    pub(super) async fn ask(&self, force: bool) -> Result<(), Error> {
        let Machine { start, request, .. } = &self.machine;
        let asked = ChainRequest {
            submission: start.submission(),
            force: start.deliverable.as_deref().filter(|_| force),
            given_up: self.machine.rounds().given_up(),
            may_be_silent: !force && self.machine.has_just_written(),
            ..self.on_usual_terms(request)
        };
        if let Some(tokens) = self.setup.definition.compact_at_tokens
            && let Some(plan) = self.machine.plan(Pressure::Ceiling { tokens })
            && Box::pin(self.make_room(plan, asked.first_window_tokens())).await?
        {
            return Ok(());
        }
        let error = match asked.run().await {
            Ok(mut answered) => {
                internal::repair_calls(&mut answered.reply, internal::view(request).tools);
                if !self.setup.definition.hooks.is_empty() {
                    Box::pin(self.review_reply(&asked, &mut answered)).await?;
                }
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

    pub(super) fn on_usual_terms<'r>(&'r self, request: &'r Request) -> ChainRequest<'r> {
        ChainRequest {
            chain: &self.setup.definition.chain,
            request,
            log: &self.log,
            submission: None,
            force: None,
            start: self.machine.place(),
            given_up: &[],
            pinned: self.machine.start.pinned.as_deref(),
            may_hedge: !self.machine.rounds().have_begun(),
            may_be_silent: false,
            showing: self.showing(),
            for_summary: false,
            outlet: None,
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

    /// Records what the hooks amend in the request that is next.
    pub(super) async fn review_request(&self) -> Result<(), Error> {
        let has_just_made_room = self.log.read(|record| {
            let last = record.entries().last();
            last.is_some_and(|entry| matches!(entry.event, Event::Compacted(_)))
        });
        // The hooks passed the request before that.
        if has_just_made_room {
            return Ok(());
        }
        let messages = internal::view(&self.machine.request).messages.to_vec();
        let mut request = BeforeRequest::new(messages, self.machine.input_at());
        let review = self.review(Subject::BeforeRequest(&mut request), "request");
        self.in_time(review).await
    }

    async fn review_reply(
        &self,
        asked: &ChainRequest<'_>,
        answered: &mut Answered,
    ) -> Result<(), Error> {
        let first_text = answered.reply.text();
        let mut reply = AfterReply::new(mem::take(&mut answered.reply), &answered.place.tier);
        let reviewed = self.review(Subject::AfterReply(&mut reply), "reply").await;
        answered.reply = reply.reply;

        let text = answered.reply.text();
        let was_shown = self.showing() != Showing::Nothing;
        let stands = reviewed.is_ok() && text == first_text;
        if was_shown && !stands {
            self.log.show([Event::Discard]);
        }
        if reviewed.is_ok() && !(was_shown && stands) {
            asked.show_whole(&answered.reply);
        }
        reviewed
    }

    /// Shows a request or a reply to the hooks. Only the turn's deadline limits them.
    async fn review(&self, subject: Subject<'_>, what: &str) -> Result<(), Error> {
        let definition = &self.setup.definition;
        let turn = self.turn_context();
        let review = definition
            .hooks
            .review(&turn, subject, Duration::MAX, &definition.chain);
        match review.await {
            Ok(amendments) => {
                self.log.note_all(amendments);
                Ok(())
            }
            Err(Refusal {
                hook,
                reason,
                event,
            }) => {
                self.log.note(event);
                let message = format!("the hook `{hook}` refused the {what}: {reason}");
                Err(Error::of(ErrorKind::Refused, message))
            }
        }
    }

    /// A buffered turn shows no text that its hooks have not passed.
    fn showing(&self) -> Showing {
        match (self.setup.buffered, self.setup.definition.hooks.is_empty()) {
            (false, _) => Showing::Live,
            (true, true) => Showing::Whole,
            (true, false) => Showing::Nothing,
        }
    }
}
