//! An agent that can be run for measurement, since it changes nothing.

use std::marker::PhantomData;
use std::sync::Arc;

use serde_json::Value;

use super::{Agent, Definition};
use crate::{Chain, Effect, Tool};

impl<Ctx: Send + Sync + 'static, Out> Agent<Ctx, Out> {
    /// This agent on `chain`, with no store, and a stub for each tool that is not a read.
    pub(crate) fn rehearsal(&self, chain: Chain) -> Agent<Ctx, Value> {
        let harmless = |tool: &Arc<Tool<Ctx>>| match tool.info.effect {
            Effect::Read => tool.clone(),
            _ => Arc::new(tool.stubbed()),
        };
        let tools = self.definition.tools.iter().map(harmless).collect();
        let definition = Definition {
            chain,
            tools,
            store: None,
            ..Definition::clone(&self.definition)
        };
        Agent {
            definition: Arc::new(definition),
            out: PhantomData,
        }
    }
}
