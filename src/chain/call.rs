//! A direct call: one model request, without an agent.

use std::sync::Arc;

use tierline_providers::internal;

use super::checks::check_request;
use super::{Chain, ChainRequest, Showing};
use crate::providers::{Reply, Request};
use crate::record::{Event, Record};
use crate::run::{self, Audience, Listener, Log};
use crate::{BoxFuture, Budget, Error, Events};

/// A direct call that has not started. Await it, or [`stream`](Self::stream) it.
#[derive(Debug)]
#[must_use = "a call does nothing until it is awaited or streamed"]
pub struct Call {
    chain: Chain,
    request: Request,
    pinned: Option<Arc<str>>,
    budgets: Vec<Budget>,
    showing: Showing,
}

/// What a direct call got.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Answer {
    /// The reply. Its tool calls have not run, and their arguments are not validated.
    pub reply: Reply,
    /// Who answered, every attempt and fallback, and the usage.
    pub record: Record,
}

impl Call {
    pub(super) fn new(chain: Chain, request: Request) -> Self {
        Self {
            chain,
            request,
            pinned: None,
            budgets: Vec::new(),
            showing: Showing::Live,
        }
    }

    /// Uses only this tier.
    pub fn pin(self, tier: impl Into<Arc<str>>) -> Self {
        Self {
            pinned: Some(tier.into()),
            ..self
        }
    }

    /// Draws on a budget. With several, each is checked and charged.
    pub fn budget(mut self, budget: &Budget) -> Self {
        budget.join(&mut self.budgets);
        self
    }

    /// Holds the text back until the reply is complete, for a reader that cannot take text back.
    pub fn buffered(self) -> Self {
        Self {
            showing: Showing::Whole,
            ..self
        }
    }

    /// Gives the events as they happen, and then the answer.
    pub fn stream(self) -> Events<Answer> {
        let reader_timeout = self.chain.settings().reader_timeout;
        Events::new(reader_timeout, |listener| self.run(Some(listener)))
    }

    async fn run(self, listener: Option<Arc<Listener>>) -> Result<Answer, Error> {
        let Self {
            chain,
            request,
            pinned,
            budgets,
            showing,
        } = self;
        let view = internal::view(&request);
        let pinned = pinned.as_deref();
        chain.check(view.tools)?;
        chain.check_use(pinned, &budgets)?;
        check_request(view).map_err(Error::bad_input)?;

        let audience = listener.map(Audience::Reader);
        let log = Log::new(Record::new(run::new_id()), None, audience, budgets);
        let asked = ChainRequest {
            chain: &chain,
            request: &request,
            log: &log,
            submission: None,
            force: view.forced,
            start: None,
            given_up: &[],
            pinned,
            may_hedge: true,
            may_be_silent: false,
            showing,
            for_summary: false,
            outlet: None,
        };
        let answered = asked.run().await;
        log.settled().await;
        match answered {
            Ok(answered) => log.note(answered.into_event()),
            Err(error) => {
                log.note(Event::Failed {
                    kind: error.kind(),
                    message: error.to_string(),
                });
                return Err(error.with_record(log.take_record()));
            }
        }
        log.note(Event::Completed { submission: None });
        let record = log.take_record();
        Ok(Answer {
            reply: record.reply().cloned().unwrap_or_default(),
            record,
        })
    }
}

impl IntoFuture for Call {
    type Output = Result<Answer, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run(None))
    }
}
