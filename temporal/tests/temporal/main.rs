//! The worker and the client against a real server, which each test starts from the PATH.
#![expect(
    clippy::unwrap_used,
    reason = "a helper that fails should fail its test"
)]

mod by_name;
mod client;
mod desk;
#[path = "../support/server.rs"]
mod server;
mod workers;
mod world;
