//! Taking a call through the gates and the hooks, and running it.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::timeout;
use tracing::{Instrument as _, Span};

use super::Driver;
use crate::agent::Definition;
use crate::hook::{AfterCall, BeforeCall, Subject, TurnContext};
use crate::record::{CallOutcome, Cause, ErrorKind, Event};
use crate::tool::pipeline::{self, Admitted, Cleared, Verdict};
use crate::tool::{Ending, Settlement};
use crate::{Error, ToolError, facts};

/// Where the gates and the hooks leave a call.
enum Screened<Ctx> {
    Cleared(Cleared<Ctx>),
    /// It was refused, held, amended or answered from a record, as the events say. An amended call
    /// comes up again.
    Stopped(Vec<Event>),
}

impl<Ctx: Send + Sync + 'static> Driver<Ctx> {
    pub(super) async fn read_all(&self, calls: Range<usize>) -> Result<(), Error> {
        self.time_left_for(calls.start)?;
        self.log.flush().await?;
        if calls.len() == 1 {
            return self.read(calls.start).await;
        }
        let reads = join_all(calls.map(|at| self.read(at))).await;
        reads.into_iter().collect()
    }

    async fn read(&self, at: usize) -> Result<(), Error> {
        match self.screen(at).await {
            Screened::Cleared(call) if call.is_for_an_agent() => {
                // Boxed so that an ordinary read does not carry a child turn in its future.
                return Box::pin(self.delegate(at, None)).await;
            }
            Screened::Cleared(mut call) => {
                self.reserve(at, &mut call).await?;
                let time_left = self.time_left_for(at).unwrap_or_default();
                let settlement = call.run(&self.setup.definition.chain, time_left).await;
                self.note_settlement(at, settlement).await;
            }
            Screened::Stopped(events) => self.log.note_all(events),
        }
        Ok(())
    }

    /// Waits until the machine has room for a call. No intent is stored yet, so a turn that ends
    /// here runs the call when it is resumed.
    async fn reserve(&self, at: usize, call: &mut Cleared<Ctx>) -> Result<(), Error> {
        if !call.needs_room() {
            return Ok(());
        }
        let time_left = self.time_left_for(at).unwrap_or_default();
        let reserved = timeout(time_left, call.reserve()).await;
        reserved.map_err(|_| self.out_of_time())?
    }

    pub(super) async fn write(&self, at: usize) -> Result<(), Error> {
        self.time_left_for(at)?;
        match self.screen_write(at).await? {
            Screened::Cleared(call) if call.is_for_an_agent() => self.delegate(at, None).await,
            Screened::Cleared(call) => self.run_to_the_end(at, call).await,
            Screened::Stopped(events) => {
                self.log.note_all(events);
                Ok(())
            }
        }
    }

    pub(super) async fn rerun(&self, at: usize) -> Result<(), Error> {
        match self.screen_write(at).await? {
            Screened::Cleared(call) => self.run_to_the_end(at, call).await,
            Screened::Stopped(mut events) => {
                // A refusal would say that nothing ran, and the first try may have.
                events.retain(|event| matches!(event, Event::Hooked(_)));
                events.push(self.machine.actions()[at].give_up());
                self.log.note_all(events);
                Ok(())
            }
        }
    }

    /// A write runs in a task of its own, so that it finishes and is recorded even if the turn is
    /// dropped.
    async fn run_to_the_end(&self, at: usize, mut call: Cleared<Ctx>) -> Result<(), Error> {
        self.interrupts()
            .unless(self.reserve(at, &mut call))
            .await?;
        let log = self.log.clone();
        let definition = self.setup.definition.clone();
        let turn = self.turn_context();
        let busy = definition.background.enter();
        let write = async move {
            let _busy = busy;
            let intent = Event::Running {
                call: turn.actions[at].id(),
            };
            log.commit(intent).await?;
            let settlement = call.run(&definition.chain, Duration::MAX).await;
            log.note_all(review_result(&definition, &turn, at, settlement).await);
            log.flush().await
        };
        let stopped = |error| {
            let message = format!("a write was cut off before it was recorded: {error}");
            Error::of(ErrorKind::Store, message)
        };
        tokio::spawn(write.instrument(Span::current()))
            .await
            .map_err(stopped)?
    }

    /// Records a result that was supplied, or that a child turn gave.
    pub(super) async fn settle(&self, at: usize, ending: Ending) {
        let effect = self.machine.actions()[at].effect();
        let settlement = Settlement::new(ending, effect, &self.setup.definition.chain);
        self.note_settlement(at, settlement).await;
    }

    async fn note_settlement(&self, at: usize, settlement: Settlement) {
        let definition = &self.setup.definition;
        if definition.hooks.is_empty() {
            return self
                .log
                .note(settlement.into_event(&self.machine.actions()[at]));
        }
        // Boxed so that a turn without hooks does not carry theirs in its future.
        let events = Box::pin(review_result(
            definition,
            &self.turn_context(),
            at,
            settlement,
        ))
        .await;
        self.log.note_all(events);
    }

    /// Only a hold that pauses is recorded now. Any other verdict may change once the calls before
    /// it have run.
    pub(super) async fn hold_ahead(&self, calls: Vec<usize>) -> Result<(), Error> {
        for at in calls {
            if let Screened::Stopped(events) = self.screen(at).await
                && let [Event::Held { draft: None, .. }] = events[..]
            {
                self.log.note_all(events);
            }
        }
        Ok(())
    }

    async fn screen(&self, at: usize) -> Screened<Ctx> {
        let Definition {
            tools,
            chain,
            hooks,
            ..
        } = &*self.setup.definition;
        let admitted = match pipeline::admit(tools, &self.grants, chain, self.context(at)) {
            Ok(admitted) => admitted,
            Err(refusal) => return Screened::Stopped(vec![refusal]),
        };
        if let Some(events) = admitted.recorded_answer() {
            return Screened::Stopped(events);
        }
        if !hooks.is_empty() {
            // Boxed so that a turn without hooks does not carry theirs in its future.
            let events = Box::pin(self.review_call(at, &admitted)).await;
            if !events.is_empty() {
                return Screened::Stopped(events);
            }
        }
        match admitted.clear(chain).await {
            Verdict::Cleared(call) => Screened::Cleared(call),
            Verdict::Stopped(event) => Screened::Stopped(vec![event]),
        }
    }

    /// A write that has started is always waited for, so only its gates can be interrupted.
    async fn screen_write(&self, at: usize) -> Result<Screened<Ctx>, Error> {
        let screen = async { Ok(self.screen(at).await) };
        self.interrupts().unless(screen).await
    }

    /// The events of what the hooks do to a call, which are none if they let it be.
    async fn review_call(&self, at: usize, call: &Admitted<Ctx>) -> Vec<Event> {
        let Definition { hooks, chain, .. } = &*self.setup.definition;
        let action = &self.machine.actions()[at];
        // These are the arguments that the hooks have just given it.
        if call.is_new() && action.is_amended() {
            return Vec::new();
        }
        let mut shown = BeforeCall::new(action.clone(), call.arguments.clone(), call.is_new());
        let turn = self.turn_context();
        let subject = Subject::BeforeCall(&mut shown);
        match hooks
            .review(&turn, subject, call.tool.info.timeout, chain)
            .await
        {
            Ok(amendments) => amendments,
            Err(refusal) => {
                let fact = facts::refused_by_hook(&refusal.reason);
                vec![refusal.event, action.refuse(Cause::Hook, fact)]
            }
        }
    }
}

/// The events of what the hooks do to a result, and then the one that settles the call.
async fn review_result<Ctx: Send + Sync + 'static>(
    definition: &Arc<Definition<Ctx>>,
    turn: &TurnContext<Ctx>,
    at: usize,
    settlement: Settlement,
) -> Vec<Event> {
    let Definition { hooks, chain, .. } = &**definition;
    let action = &turn.actions[at];
    if hooks.is_empty() {
        return vec![settlement.into_event(action)];
    }
    let limit = definition.timeout_of(action.tool());
    let mut shown = AfterCall::new(action.clone(), settlement);
    let reviewed = hooks
        .review(turn, Subject::AfterCall(&mut shown), limit, chain)
        .await;
    let mut settlement = shown.settlement;
    let mut events = match reviewed {
        Ok(amendments) => amendments,
        Err(refusal) => {
            let why = facts::withheld(&refusal.reason);
            let ending = match settlement.outcome {
                CallOutcome::Ran => Ok(Err(why)),
                CallOutcome::Unknown => Err(ToolError::unknown(why)),
                _ => Err(why.into()),
            };
            settlement = Settlement {
                elapsed_ms: settlement.elapsed_ms,
                ..Settlement::new(ending, action.effect(), chain)
            };
            vec![refusal.event]
        }
    };
    chain.redact(&mut settlement.told.text);
    events.push(settlement.into_event(action));
    events
}
