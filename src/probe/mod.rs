//! Testing, with real requests, that tiers can do what they declare.
//!
//! Some servers accept tools, forcing or a schema with a 200 and ignore them, so only behaviour is
//! evidence.

mod window;

use std::sync::Arc;

use futures_util::future::join_all;
use serde::Serialize;
use serde_json::{Value, json};

pub use self::window::WindowTest;
use crate::providers::{
    Capability, Level, Message, OutputSchema, Reply, Request, ToolResult, ToolSpec,
};
use crate::{Chain, Error};

const LOOKUP: &str = "get_door_code";
const QUESTION: &str =
    "What is the door code of room A? Call get_door_code to find out, then tell me the code.";
/// A model may miss once by chance.
const TRIES: usize = 2;

/// What one tier declares, against what it did. What it does not declare is not tried.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Probe {
    /// The tier's id.
    pub id: Arc<str>,
    /// What it declares.
    pub declared: Capability,
    /// Whether it called a tool and then used the result.
    pub supports_tools: bool,
    /// Whether it called a forced tool against a prompt that wanted something else.
    pub can_force_tool: bool,
    /// Whether it kept to a schema against a prompt that wanted plain words.
    pub supports_json_schema: bool,
    /// Each thing that was tried, in order.
    pub checks: Vec<Check>,
}

/// One thing that a probe tried.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// `text`, `tool call`, `result replay`, `forcing`, `schema`, `endpoints` or `window`.
    pub name: &'static str,
    /// What went wrong. `None` if it passed.
    pub failure: Option<String>,
}

impl Probe {
    /// Whether the tier did all that it declares.
    pub fn passed(&self) -> bool {
        self.checks.iter().all(|check| check.failure.is_none())
    }

    fn note<T>(&mut self, name: &'static str, result: Result<T, String>) -> Option<T> {
        self.checks.push(Check {
            name,
            failure: result.as_ref().err().cloned(),
        });
        result.ok()
    }
}

impl<L: Level> Chain<L> {
    /// Probes each tier by itself, with up to eight short requests that its provider bills, and
    /// one more to each endpoint if it has several. The chain's health is not touched.
    pub async fn probe(&self) -> Result<Vec<Probe>, Error> {
        self.check(&[])?;
        Ok(join_all(self.each_alone().map(probe)).await)
    }

    /// As [`probe`](Self::probe), and then sends each tier one prompt that nearly fills its window,
    /// to find a server that cuts it. That can be dear: see [`window_tests`](Self::window_tests).
    pub async fn probe_with_windows(&self) -> Result<Vec<Probe>, Error> {
        self.check(&[])?;
        let with_window = async |tier: Chain| {
            let mut probe = probe(tier.clone()).await;
            probe.note("window", window::test(tier).await);
            probe
        };
        Ok(join_all(self.each_alone().map(with_window)).await)
    }

    /// The extra requests that [`probe_with_windows`](Self::probe_with_windows) would send, with
    /// their cost. This sends nothing.
    pub fn window_tests(&self) -> Vec<WindowTest> {
        self.tiers().iter().map(WindowTest::of).collect()
    }
}

async fn probe(tier: Chain) -> Probe {
    let status = tier.tiers().swap_remove(0);
    let declared = status.capability;
    let mut probe = Probe {
        id: status.id,
        declared,
        supports_tools: false,
        can_force_tool: false,
        supports_json_schema: false,
        checks: Vec::new(),
    };
    if declared.supports_tools() {
        probe_tools(&tier, &mut probe).await;
    } else {
        probe.note("text", greet(&tier).await);
    }
    probe_schema(&tier, &mut probe).await;
    if status.endpoints > 1 {
        probe.note("endpoints", greet_each_endpoint(&tier).await);
    }
    probe
}

async fn greet(tier: &Chain) -> Result<Reply, String> {
    expect(tier, Request::new("Say hello."), "", |_| true).await
}

/// The other checks pass while any one endpoint works.
async fn greet_each_endpoint(tier: &Chain) -> Result<(), String> {
    let mut failures = Vec::new();
    for (number, endpoint) in (1..).zip(tier.each_endpoint_alone()) {
        if let Err(why) = greet(&endpoint).await {
            failures.push(format!("endpoint {number} failed: {why}"));
        }
    }
    if failures.is_empty() {
        Ok(())
    } else {
        Err(failures.join("; "))
    }
}

/// The prompt has no hint of the schema, so only a host that enforces it can pass.
async fn probe_schema(tier: &Chain, probe: &mut Probe) {
    let schema = json!({
        "type": "object",
        "required": ["door"],
        "properties": {"door": {"type": "string", "enum": ["ajar"]}},
        "additionalProperties": false,
    });
    let request =
        Request::new("Say hello in plain words.").output_schema(OutputSchema::new("state", schema));
    if probe.declared != Capability::SchemaOnly && !tier.can_be_sent(&request) {
        return;
    }
    let keeps_to_it = |reply: &Reply| {
        serde_json::from_str(&reply.text()).is_ok_and(|said: Value| said == json!({"door": "ajar"}))
    };
    let kept = expect(tier, request, "ignored the schema", keeps_to_it).await;
    probe.supports_json_schema = probe.note("schema", kept).is_some();
}

async fn probe_tools(tier: &Chain, probe: &mut Probe) {
    let room =
        json!({"type": "object", "required": ["room"], "properties": {"room": {"type": "string"}}});
    let tools = [ToolSpec::new(
        LOOKUP,
        "Look up the door code of a room.",
        room,
    )];
    let calls_it = |reply: &Reply| reply.calls().any(|call| call.name() == LOOKUP);
    let called = expect(
        tier,
        Request::new(QUESTION).tools(tools.clone()),
        "called no tool",
        calls_it,
    )
    .await;
    let Some(reply) = probe.note("tool call", called) else {
        return;
    };

    let code = fastrand::u32(1000..10_000).to_string();
    // Small models otherwise repeat the call, which says nothing about whether they saw its result.
    let result =
        format!("The door code is {code}.\nThere is nothing more to look up. Reply in a sentence.");
    let results = reply
        .calls()
        .map(|call| ToolResult::output(call, &*result))
        .collect();
    let replay = Request::from_history([
        Message::user(QUESTION),
        reply.into(),
        Message::Tool(results),
    ]);
    let used = expect(
        tier,
        replay.tools(tools.clone()),
        "did not use the result",
        |reply| reply.text().contains(&code),
    );
    probe.supports_tools = probe.note("result replay", used.await).is_some();

    if probe.declared.can_force_tool() {
        let small_talk = Request::new("Say hello in plain words. No tool is needed.")
            .tools(tools)
            .force(LOOKUP);
        probe.can_force_tool = probe
            .note(
                "forcing",
                expect(tier, small_talk, "ignored the forcing", calls_it).await,
            )
            .is_some();
    }
}

async fn expect(
    tier: &Chain,
    request: Request,
    miss: &str,
    is_right: impl Fn(&Reply) -> bool,
) -> Result<Reply, String> {
    let mut said = String::new();
    for _ in 0..TRIES {
        let reply = tier
            .call(request.clone())
            .await
            .map_err(|error| error.to_string())?
            .reply;
        if is_right(&reply) {
            return Ok(reply);
        }
        said = reply.text().chars().take(80).collect();
    }
    Err(format!("{miss} in {TRIES} tries, and said {said:?}"))
}
