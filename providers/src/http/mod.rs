//! The HTTP layer that all four protocols share.

#[cfg(feature = "async-openai")]
mod async_openai;
mod endpoint;
mod hints;
mod key;
mod model;
mod provider;
mod secrets;
mod shortage;

pub use key::Key;
pub(crate) use model::Settings;
pub use model::{Effort, HttpModel};
pub use provider::Provider;
pub(crate) use secrets::Secrets;
