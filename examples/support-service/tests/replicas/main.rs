//! The service as real processes on one Postgres, with simulated providers.
#![expect(
    clippy::unwrap_used,
    reason = "a helper that fails should fail its test"
)]

mod chat;
#[path = "../../../../tests/support/postgres.rs"]
mod postgres;
mod refunds;
mod tenants;
mod world;
