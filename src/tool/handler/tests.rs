//! What the outcome of a call is when its tool panics, or is slow to start.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::sleep;

use super::{Program, Running, Slot};
use crate::providers::ToolSpec;
use crate::record::CallOutcome;
use crate::testing::{Say, Script};
use crate::tool::Input;
use crate::{Agent, BoxFuture, Chain, Context, Effect, Error, Tool, ToolError};

/// Waits ten times its timeout for a slot, and as long again to start.
struct SlowToStart;

impl Program for SlowToStart {
    fn reserve(&self) -> BoxFuture<'_, Result<Slot, Error>> {
        static SLOTS: Semaphore = Semaphore::const_new(1);
        Box::pin(async {
            sleep(Duration::from_mins(10)).await;
            Ok(SLOTS.acquire().await.unwrap())
        })
    }

    fn start(&self, _: Context, _: Value) -> BoxFuture<'_, Result<Running, ToolError>> {
        Box::pin(async {
            sleep(Duration::from_mins(10)).await;
            Ok(Box::pin(ready(Ok(Ok("Noted.".to_owned().into())))) as Running)
        })
    }
}

fn spec() -> ToolSpec {
    ToolSpec::new("note", "", json!({"type": "object"}))
}

async fn outcome(tool: Tool) -> CallOutcome {
    let script = Script::new([Say::call("note", "{}"), Say::text("Done.")]);
    let builder = Agent::builder("agent", Chain::new("chain", script.forced("model")));
    let ended = builder.tool(tool).build().unwrap().turn((), "Hi").await;
    ended.unwrap().record().actions()[0].outcome()
}

#[tokio::test(start_paused = true)]
async fn a_write_does_not_time_out_while_it_waits_to_start() {
    let tool = Tool::from_program(Input::untyped(spec()), Effect::Write, Arc::new(SlowToStart));
    assert_eq!(outcome(tool).await, CallOutcome::Ran);
}

#[tokio::test]
async fn a_write_that_panics_is_unknown_and_a_read_has_failed() {
    async fn crash(_: Context, _: Value) -> Result<(), ToolError> {
        panic!("a bug in the tool")
    }
    let crashing = |effect| outcome(Tool::from_spec(spec(), effect, crash));
    assert_eq!(crashing(Effect::Write).await, CallOutcome::Unknown);
    assert_eq!(crashing(Effect::Read).await, CallOutcome::Failed);
}
