//! LLM agents on fallback chains that cannot quietly lose their tools.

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
#[cfg(feature = "mcp")]
pub mod mcp;
#[cfg(any(feature = "measure", feature = "testing"))]
pub mod probe;
pub mod providers;
pub mod record;
mod run;
pub mod store;
mod telemetry;
#[cfg(feature = "testing")]
pub mod testing;
pub mod tool;

pub use agent::{Agent, Outcome};
pub use budget::Budget;
pub use chain::{Chain, Tier};
pub use error::{Advice, Error};
pub use gate::Deliverable;
pub use run::Events;
pub use tool::{Context, Tool, ToolError};

#[doc(no_inline)]
pub use record::{Decision, Effect, ErrorKind, Event, Record};

/// A future that can cross threads, as [`Store`](store::Store)'s methods return.
pub type BoxFuture<'a, T> = std::pin::Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Locks a mutex whose data stays valid even if a holder panicked.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
