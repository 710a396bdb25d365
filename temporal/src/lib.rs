//! Schedules the turns of a [tierline] agent with Temporal.
//!
//! Each turn has a workflow, whose one long activity runs the turn until it pauses or ends. The
//! agent's store holds the turn, and Temporal only says when and where it runs.
//!
//! - A [`Worker`] runs the turns of one agent from a [`Queue`].
//! - A [`Client`] starts, awaits, decides on and cancels them.
//!
//! `docs/temporal.md` in the repository has examples, and the names that other languages use.

mod activities;
mod client;
mod error;
mod host;
mod messages;
mod queue;
mod worker;
mod workflow;

pub use client::Client;
pub use error::Error;
pub use host::Job;
pub use queue::Queue;
pub use worker::Worker;

/// Temporal's own client, with which [`Queue::new`] takes TLS, an API key or a codec.
pub use temporalio_client;

/// Compiles the code in the manual.
#[cfg(doctest)]
#[doc = include_str!("../../docs/temporal.md")]
mod manual {}
