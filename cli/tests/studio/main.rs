//! Studio and `bench`, through the built command.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod bench;
mod browser;
mod http;
#[cfg(unix)]
mod in_use;
mod pages;
mod studio;
mod turns;
