//! The HTTP layer that all four protocols share.

mod access;
#[cfg(feature = "async-openai")]
mod async_openai;
mod causes;
mod hints;
mod inflate;
mod key;
mod model;
mod pool;
mod provider;
mod response;
mod sender;
mod shortage;

pub use access::Access;
pub use causes::with_causes;
pub use key::Key;
pub use model::HttpModel;
pub use provider::Provider;
