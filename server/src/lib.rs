//! [tierline](https://docs.rs/tierline) over HTTP, for services in any language.
//!
//! A [`Server`] answers OpenAI's Chat Completions and Responses and Anthropic's Messages with a
//! file's chain, and runs the file's agent under `/v1/turns`. The command `tierline serve` is a thin
//! layer over it, and a Rust service can mount its [router](Server::router) beside its own.
//!
//! ```no_run
//! use tierline::config::Config;
//! use tierline_server::Server;
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let server = Server::new(Config::load("tierline.toml")?, tierline::store::memory()).await?;
//! let app = axum::Router::new().nest("/models", server.router());
//!
//! let listener = tokio::net::TcpListener::bind("127.0.0.1:8000").await?;
//! axum::serve(listener, app).await?;
//! server.drain().await;
//! # Ok(()) }
//! ```

mod body;
mod callers;
mod headers;
mod listener;
mod metrics;
mod models;
mod openapi;
mod rate;
mod recorder;
mod recovery;
mod router;
mod server;
mod setup;
mod streaming;
mod turns;

pub use listener::Listener;
pub use server::Server;

/// Locks a mutex whose data stays valid even if a holder panicked.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
