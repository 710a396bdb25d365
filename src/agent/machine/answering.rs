//! Whether a held call can take the answer that it is given, and what follows from that.

use std::sync::Arc;

use super::Machine;
use super::opening::{Delivery, Effects};
use crate::Error;
use crate::record::{Action, CallOutcome, Decision, ErrorKind, Event, Record, Status, Timestamp};
use crate::tool::{Answer, AnswerContent};

impl Machine {
    pub(super) fn answer(
        &self,
        record: &Record,
        answer: &Answer,
        now: Timestamp,
    ) -> Result<Effects, Error> {
        let (at, held) = self.addressee(&answer.call)?;
        check_answer(held, &answer.content, now)?;
        self.check_tools_in_use()?;
        let action = &self.actions()[at];
        let mut events = self.revival(record);
        if let Some(child) = action.open_child() {
            // Both are stored before the child acts, so a crash leaves this turn with work to do.
            if self.status() == Status::Paused {
                events.push(Event::Resumed);
            }
            events.push(Event::Delegated {
                call: action.id(),
                turn: child.clone(),
            });
            let answer = Answer {
                call: held.id(),
                content: answer.content.clone(),
            };
            let delivery = Some(Delivery::ToChild(at, answer));
            return Ok(Effects { events, delivery });
        }
        match &answer.content {
            AnswerContent::Result(result) => {
                let delivery = Some(Delivery::Result(at, result.clone()));
                Ok(Effects { events, delivery })
            }
            AnswerContent::Decision(decision) => {
                self.check_decision(action, decision)?;
                // A draft is decided for its own sake, which is no wish to try a failed turn again.
                if action.is_draft() && self.status() == Status::Failed {
                    events.clear();
                }
                events.push(Event::Decided {
                    call: action.id(),
                    decision: Arc::clone(decision),
                });
                Ok(Effects {
                    events,
                    delivery: None,
                })
            }
        }
    }

    /// The call that `id` names, which may be a child's, and the place of this turn's own action.
    fn addressee(&self, id: &str) -> Result<(usize, &Action), Error> {
        for (at, action) in self.actions().iter().enumerate() {
            if action.call() == id {
                check_waits_for_no_child(action)?;
                return Ok((at, action));
            } else if let Some(held) = action.pending().iter().find(|held| held.call() == id) {
                return Ok((at, held));
            } else if action.child_ever_waited_for(id) {
                let message = format!("the call `{id}` no longer waits for an answer");
                return Err(Error::of(ErrorKind::Conflict, message));
            }
        }
        Err(Error::bad_input(format!("the turn has no call `{id}`")))
    }

    fn check_decision(&self, action: &Action, decision: &Decision) -> Result<(), Error> {
        let unusable = |why: &str| {
            Error::bad_input(format!(
                "the call `{}` is still held, since the new arguments cannot be used: {why}",
                action.call()
            ))
        };
        if decision.approved {
            let tool = self.require_unchanged(action.tool(), "deny its call or cancel the turn")?;
            self.check_hooks()?;
            if let Some(arguments) = &decision.arguments {
                tool.input.admit(arguments).map_err(|why| unusable(&why))?;
            }
        } else if decision.arguments.is_some() {
            return Err(unusable("a denial takes none"));
        }
        Ok(())
    }
}

/// A call never stands for its child's. The child may have gone on to another since the caller
/// looked, so an answer that was sent twice would approve a call that nobody has seen.
fn check_waits_for_no_child(action: &Action) -> Result<(), Error> {
    let waits_for_child = action.child().is_some() && action.outcome() == CallOutcome::Held;
    // A second decision on the call itself is a conflict, like any other.
    if !waits_for_child || action.decision().is_some() {
        return Ok(());
    }
    let ids: Vec<&str> = action.pending().iter().map(Action::call).collect();
    Err(Error::bad_input(format!(
        "the call `{}` waits for its child turn: answer the child's own call ({})",
        action.call(),
        ids.join(", ")
    )))
}

fn check_answer(action: &Action, answer: &AnswerContent, now: Timestamp) -> Result<(), Error> {
    let call = action.call();
    let misfit = |why: &str| Err(Error::bad_input(format!("the call `{call}` {why}")));
    let conflict = |why: &str| {
        Err(Error::of(
            ErrorKind::Conflict,
            format!("the call `{call}` {why}"),
        ))
    };
    match answer {
        AnswerContent::Decision(_) if action.is_supplied() => {
            return misfit("is for a supplied tool, so it takes a result and not a decision");
        }
        AnswerContent::Result(_) if !action.is_supplied() => {
            return misfit("was not held for a supplied result");
        }
        AnswerContent::Result(Ok(output)) if let Some(fault) = output.fault() => {
            return misfit(&format!("cannot be given that, since {fault}"));
        }
        _ => {}
    }
    let approves = matches!(answer, AnswerContent::Decision(decision) if decision.approved);
    if let Some(Decision { approved, by, .. }) = action.decision() {
        let verdict = if *approved { "approved" } else { "denied" };
        conflict(&format!("was already {verdict} by {by}"))
    } else if action.outcome() != CallOutcome::Held {
        let awaited = if action.is_supplied() {
            "a result"
        } else {
            "a decision"
        };
        conflict(&format!(
            "does not wait for {awaited}: its outcome is `{}`",
            action.outcome()
        ))
    } else if approves && action.has_expired(now) {
        conflict("has expired, and will not run: resume the turn to tell the model")
    } else {
        Ok(())
    }
}
