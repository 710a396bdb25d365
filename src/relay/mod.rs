//! Answering a request in OpenAI's or Anthropic's protocol with a chain, behind the guard and the
//! close gate. This is what `tierline serve` does with a model request, without the HTTP. It needs
//! the feature `relay`.
//!
//! Read the body into a [`ModelRequest`], and give that to a [`Route`]. The [`Relay`] that you get
//! sends it, and gives the response's body [whole](Relay::whole) or as [`Frames`]. A [`RelayError`]
//! has the status and the body to send in their place.
//!
//! ```
//! # use tierline::testing::{Say, Script};
//! use tierline::Chain;
//! use tierline::relay::{Api, ItemCache, ModelRequest, Route};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let model = Script::new([Say::text("Hello.")]).text_only("small");
//! let route = Route::new("fast", Chain::new("chain", model))?;
//!
//! let body = br#"{"model": "fast", "messages": [{"role": "user", "content": "Hi"}]}"#;
//! let request = ModelRequest::read(Api::Chat, body, &ItemCache::new())?;
//! let (served, reply) = route.relay(request).whole().await?;
//!
//! assert_eq!(&*served.tier, "small");
//! assert!(reply.contains(r#""content":"Hello.""#));
//! # Ok(()) }
//! ```

mod answering;
mod error;
mod items;
mod pace;
mod recording;
mod request;
mod response;
mod route;
mod trace;

pub use error::RelayError;
pub use items::ItemCache;
pub use request::ModelRequest;
pub use response::{Frames, Served};
pub use route::{Relay, Release, Route};
pub use tierline_providers::Api;
pub use trace::Trace;
