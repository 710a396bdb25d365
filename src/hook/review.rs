//! Showing one thing to each of an agent's hooks in order.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::subjects::Amendments;
use super::{AfterCall, AfterReply, BeforeCall, BeforeRequest, Hook, TurnContext};
use crate::record::{Change, Event, HookPoint, Intervention};
use crate::{BoxFuture, Chain, ToolError, tool};

/// An agent's hooks, by name.
pub(crate) struct Hooks<Ctx>(Arc<[Named<Ctx>]>);

type Named<Ctx> = (Arc<str>, Arc<dyn AnyHook<Ctx>>);

/// A hook's refusal. What earlier hooks amended has no effect then.
pub(crate) struct Refusal {
    pub(crate) hook: Arc<str>,
    pub(crate) reason: String,
    pub(crate) event: Event,
}

impl<Ctx: Send + Sync + 'static> Hooks<Ctx> {
    pub(crate) fn add(&mut self, name: Arc<str>, hook: impl Hook<Ctx>) {
        let mut hooks = self.0.to_vec();
        hooks.push((name, Arc::new(hook)));
        self.0 = hooks.into();
    }

    /// Gives each hook up to `limit` with `subject`, and gives the events of their amendments.
    pub(crate) async fn review(
        &self,
        turn: &TurnContext<Ctx>,
        mut subject: Subject<'_>,
        limit: Duration,
        chain: &Chain,
    ) -> Result<Vec<Event>, Refusal> {
        let (point, call) = subject.place();
        let withheld = subject.text();
        let mut events = Vec::new();
        for (name, hook) in self.0.iter() {
            let event = |change| {
                Event::Hooked(Arc::new(Intervention {
                    hook: name.clone(),
                    point,
                    call: call.clone(),
                    change,
                }))
            };
            let ran = tool::within(limit, hook.run(turn, &mut subject)).await;
            let Amendments { changes, fault } = mem::take(subject.amendments());
            if let Some(mut reason) = ran.err().map(|error| error.to_string()).or(fault) {
                chain.redact(&mut reason);
                return Err(Refusal {
                    hook: name.clone(),
                    reason: reason.clone(),
                    event: event(Change::Refused { reason, withheld }),
                });
            }
            events.extend(changes.into_iter().map(event));
        }
        Ok(events)
    }
}

impl<Ctx> Hooks<Ctx> {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn names(&self) -> Vec<Arc<str>> {
        self.0.iter().map(|(name, _)| name.clone()).collect()
    }
}

impl<Ctx> Default for Hooks<Ctx> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<Ctx> Clone for Hooks<Ctx> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

pub(crate) enum Subject<'a> {
    BeforeRequest(&'a mut BeforeRequest),
    AfterReply(&'a mut AfterReply),
    BeforeCall(&'a mut BeforeCall),
    AfterCall(&'a mut AfterCall),
}

impl Subject<'_> {
    fn place(&self) -> (HookPoint, Option<Arc<str>>) {
        match self {
            Self::BeforeRequest(_) => (HookPoint::BeforeRequest, None),
            Self::AfterReply(_) => (HookPoint::AfterReply, None),
            Self::BeforeCall(call) => (HookPoint::BeforeCall, Some(call.action().id())),
            Self::AfterCall(call) => (HookPoint::AfterCall, Some(call.action().id())),
        }
    }

    /// What a refusal would keep out of the record, if it did not keep that itself.
    fn text(&self) -> Option<String> {
        match self {
            Self::AfterReply(reply) => Some(reply.reply().text()),
            Self::AfterCall(call) => Some(call.text().to_owned()),
            Self::BeforeRequest(_) | Self::BeforeCall(_) => None,
        }
    }

    fn amendments(&mut self) -> &mut Amendments {
        match self {
            Self::BeforeRequest(request) => &mut request.amendments,
            Self::AfterReply(reply) => &mut reply.amendments,
            Self::BeforeCall(call) => &mut call.amendments,
            Self::AfterCall(call) => &mut call.amendments,
        }
    }
}

/// [`Hook`] without its type.
trait AnyHook<Ctx>: Send + Sync {
    fn run<'a>(
        &'a self,
        turn: &'a TurnContext<Ctx>,
        subject: &'a mut Subject<'_>,
    ) -> BoxFuture<'a, Result<(), ToolError>>;
}

impl<Ctx: Send + Sync, H: Hook<Ctx>> AnyHook<Ctx> for H {
    fn run<'a>(
        &'a self,
        turn: &'a TurnContext<Ctx>,
        subject: &'a mut Subject<'_>,
    ) -> BoxFuture<'a, Result<(), ToolError>> {
        Box::pin(async move {
            match subject {
                Subject::BeforeRequest(request) => self.before_request(turn, request).await,
                Subject::AfterReply(reply) => self.after_reply(turn, reply).await,
                Subject::BeforeCall(call) => self.before_call(turn, call).await,
                Subject::AfterCall(call) => self.after_call(turn, call).await,
            }
        })
    }
}
