//! LLM agents on fallback chains that cannot quietly lose their tools.
//!
//! - An [`Agent`] with [`Tool`]s does not compile on a [`Chain`] that has a text-only tier.
//! - A tier that cannot serve a request is skipped, and every skip and failure is in the
//!   [`Record`].
//! - A turn that owes a [`Deliverable`] closes only when a valid one was submitted.
//!
//! ```no_run
//! use tierline::providers::{Provider, catalog, host};
//! use tierline::{Agent, Chain, Context, Effect, Tool, ToolError};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Order {
//!     id: String,
//! }
//!
//! async fn lookup(_: Context, order: Order) -> Result<String, ToolError> {
//!     Ok(format!("Order {} shipped on Monday.", order.id))
//! }
//!
//! # #[tokio::main] async fn main() -> Result<(), tierline::Error> {
//! let chain = Chain::new("support", Provider::new(host::OpenAi).model(catalog::Gpt6Luna))
//!     .fallback(Provider::new(host::Anthropic).model(catalog::ClaudeHaiku55));
//! let agent = Agent::builder("assistant", chain)
//!     .tool(Tool::new("lookup", "Look up an order.", Effect::Read, lookup))
//!     .build()?;
//! println!("{}", agent.turn((), "Where is order A-1?").await?.completed()?.output);
//! # Ok(()) }
//! ```
//!
//! Turns run on a tokio runtime with its time and I/O drivers on.
//!
//! | feature | adds |
//! |---|---|
//! | `openai`, `openai-chat`, `anthropic`, `gemini` | one wire protocol each; on by default |
//! | `bedrock`, `vertex` | those clouds' hosts, and their usual credentials |
//! | `sqlite`, `postgres` | stores |
//! | `config` | agents from a TOML file |
//! | `relay` | requests in OpenAI's and Anthropic's protocols, answered by a chain |
//! | `mcp` | tools from MCP servers |
//! | `measure` | probes, latency measurements and replays |
//! | `async-openai` | a provider from an async-openai configuration |
//! | `testing` | scripted models, a simulated provider, and a conformance check for adapters |

pub mod agent;
mod budget;
pub mod chain;
#[cfg(any(feature = "config", feature = "mcp"))]
mod child;
mod clock;
#[cfg(feature = "config")]
pub mod config;
mod error;
mod facts;
mod gate;
pub mod hook;
#[cfg(feature = "mcp")]
pub mod mcp;
#[cfg(feature = "measure")]
pub mod measure;
#[cfg(any(feature = "measure", feature = "testing"))]
pub mod probe;
pub mod providers;
pub mod record;
#[cfg(feature = "relay")]
pub mod relay;
mod room;
mod run;
pub mod store;
mod telemetry;
#[cfg(feature = "testing")]
pub mod testing;
pub mod tool;

pub use agent::{Agent, Outcome, cancel, follow, forget};
pub use budget::{Budget, Period};
pub use chain::{Chain, Tier};
pub use error::{Advice, Error};
pub use gate::{Deliverable, Preview};
pub use run::Events;
pub use tool::{Context, Tool, ToolError};

#[doc(no_inline)]
pub use record::{Decision, Effect, ErrorKind, Event, Record};

/// Schemas, run-time arguments and summaries are its `Value`s, and this saves you the dependency.
pub use serde_json;

/// A future that can cross threads, as [`Store`](store::Store)'s methods return.
pub type BoxFuture<'a, T> = std::pin::Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Locks a mutex whose data stays valid even if a holder panicked.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Compiles and runs the code in the manual.
#[cfg(doctest)]
mod manual {
    macro_rules! pages {
        ($($page:ident $path:literal)*) => {$(
            #[doc = include_str!($path)]
            mod $page {}
        )*};
    }
    pages! {
        readme "../README.md"
        adapters "../docs/adapters.md"
        agents_as_tools "../docs/agents-as-tools.md"
        approvals "../docs/approvals.md"
        budgets "../docs/budgets.md"
        capabilities "../docs/capabilities.md"
        chains "../docs/chains.md"
        close_gate "../docs/close-gate.md"
        clouds "../docs/clouds.md"
        conversations "../docs/conversations.md"
        fleets "../docs/fleets.md"
        guide_chat "../docs/guide-chat.md"
        guide_network "../docs/guide-network.md"
        guide_production "../docs/guide-production.md"
        guide_scans "../docs/guide-scans.md"
        hooks "../docs/hooks.md"
        mcp "../docs/mcp.md"
        measuring "../docs/measuring.md"
        observability "../docs/observability.md"
        postgres "../docs/postgres.md"
        providers "../docs/providers.md"
        record "../docs/record.md"
        relay "../docs/relay.md"
        replay "../docs/replay.md"
        stores "../docs/stores.md"
        studio "../docs/studio.md"
        testing "../docs/testing.md"
        tools "../docs/tools.md"
        turns "../docs/turns.md"
        workers "../docs/workers.md"
    }
}
