//! The HTTP layer that all protocols share.

mod access;
mod address;
#[cfg(feature = "async-openai")]
mod async_openai;
mod auth;
#[cfg(feature = "bedrock")]
mod aws;
mod causes;
mod direct;
#[cfg(feature = "vertex")]
mod google;
mod hints;
mod inflate;
mod key;
mod model;
mod passed_on;
mod pool;
mod provider;
mod refresher;
mod response;
mod sender;
mod shortage;
mod transport;

pub use access::Access;
pub use auth::{Auth, credential_variables};
pub use causes::with_causes;
pub use key::Key;
pub use model::HttpModel;
#[cfg(feature = "inbound")]
pub use passed_on::TRACE;
pub use provider::Provider;
