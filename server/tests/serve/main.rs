//! The server over real HTTP, with simulated providers. Everything is on loopback.

#![expect(clippy::unwrap_used, reason = "helpers of tests fail by panicking too")]

mod access;
mod lifetime;
mod models;
mod site;
mod slowness;
mod turns;
