//! The command as a process, against simulated providers on loopback.

#![cfg(unix)]
#![expect(clippy::unwrap_used, reason = "helpers of tests fail by panicking too")]

mod batch;
mod descriptors;
mod desk;
mod first_steps;
mod output;
mod signals;
mod turns;
