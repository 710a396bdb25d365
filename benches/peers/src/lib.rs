//! Compares the client CPU time that Rust LLM libraries spend on each model call.
//!
//! ```sh
//! cargo run --release --manifest-path benches/peers/Cargo.toml
//! ```
//!
//! Every one of the [`clients`] plays the same [`workload`] against a Chat Completions [`stub`].
//! The stub has a process to itself, so this process's CPU clock counts the client's work alone. To
//! profile one client, add `-- --clients genai --workloads stream --round-millis 2000`.

pub mod clients;
pub mod measure;
pub mod report;
pub mod scaling;
pub mod stub;
pub mod workload;
