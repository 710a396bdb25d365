//! The command as a process, against simulated providers on loopback.

#![cfg(unix)]
#![expect(clippy::unwrap_used, reason = "helpers of tests fail by panicking too")]

mod batch;
mod clouds;
mod descriptors;
mod desk;
mod first_steps;
mod fleet;
mod manual;
mod network;
mod output;
#[expect(dead_code, reason = "the library's tests use the rest")]
#[path = "../../../tests/support/place.rs"]
mod place;
mod replay;
mod serve;
mod signals;
mod store;
mod turns;
