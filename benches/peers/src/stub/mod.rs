//! A Chat Completions server on loopback that answers at once.
//!
//! The base URL picks its behaviour (see [`Route`]), and the request's `stream` field picks the
//! form of the reply. It remembers no conversation: the tool results in a request say how far the
//! turn has come.

mod process;
pub mod replies;
mod route;
mod server;

pub use process::Stub;
pub use route::Route;
pub use server::serve;
