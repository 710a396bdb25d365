//! Models that follow a script, for your tests and ours.
//!
//! A [`Script`] plays in process, as a model at any capability level, or over HTTP on loopback.
//!
//! ```
//! use tierline::providers::Reason;
//! use tierline::testing::{Say, Script};
//! use tierline::{Agent, Chain};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tierline::Error> {
//! let down = Script::new([Say::fail(Reason::Quota)]);
//! let up = Script::new([Say::text("Hello.")]);
//! let chain = Chain::new("test", down.forced("primary")).fallback(up.text_only("backup"));
//! let done = Agent::builder("greeter", chain).build()?.turn((), "Hi").await?.completed()?;
//!
//! assert_eq!((done.output.as_str(), done.record.tier()), ("Hello.", Some("backup")));
//! assert_eq!(up.requests()[0].user, ["Hi"]);
//! # Ok(()) }
//! ```

mod conformance;
#[cfg(feature = "bedrock")]
mod converse;
mod model;
mod read;
mod script;
mod server;
mod write;

pub use conformance::conformance;
pub use model::ScriptedModel;
pub use script::{Say, Script, Seen};
pub use server::Server;
