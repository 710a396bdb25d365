//! Agents that can be run for measurement, since they change nothing.

mod answers;
mod call_value;
mod deliverable;
mod notes;
mod replayer;

use std::marker::PhantomData;
use std::sync::Arc;

use serde_json::Value;

pub(crate) use self::call_value::{CallValue, is_same_value};
pub(crate) use self::replayer::{Replayer, Scene};
use super::{Agent, Definition};
use crate::tool::Approval;
use crate::{Chain, Effect};

impl<Ctx: Send + Sync + 'static, Out> Agent<Ctx, Out> {
    /// This agent on `chain`, with no store, and a stub for each tool that writes or may wait.
    pub(crate) fn rehearsal(&self, chain: Chain) -> Agent<Ctx, Value> {
        let mut definition = Definition::clone(&self.definition);
        definition.chain = chain;
        definition.store = None;
        for tool in &mut definition.tools {
            let info = &tool.info;
            let may_wait = info.approval != Approval::Auto || info.is_supplied || info.is_agent;
            if info.effect != Effect::Read || may_wait {
                *tool = Arc::new(tool.stubbed());
            }
        }
        Agent {
            definition: Arc::new(definition),
            out: PhantomData,
        }
    }
}
