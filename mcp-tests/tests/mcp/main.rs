//! MCP tools, against real server processes and a scripted HTTP server.
#![expect(
    clippy::unwrap_used,
    reason = "a helper that fails should fail its test"
)]

mod content;
mod file;
mod http;
#[cfg(unix)]
mod python;
mod remote;
#[cfg(unix)]
mod restart;
mod stdio;
mod support;
