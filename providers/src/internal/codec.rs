//! A protocol without its socket, for benchmarks, fuzzing and property tests.

use std::fmt;

use bytes::Bytes;

use crate::secrets::Secrets;
use crate::wire::{Decoder, Target};
use crate::{Exchange, Failure, HttpModel, Reply, SetupError};

/// Encodes and decodes exactly as an [`HttpModel`] does.
pub struct Codec(Target);

impl Codec {
    /// The codec of `model`.
    pub fn of<L, M>(model: &HttpModel<L, M>) -> Result<Self, SetupError> {
        model.target().map(Self)
    }

    /// Finds what the model refuses in its settings, whatever its address and key.
    pub fn check(&self) -> Result<(), SetupError> {
        self.0.check(&[])
    }

    /// The body of the request.
    pub fn encode(&self, exchange: &Exchange<'_>) -> Bytes {
        self.0.encode(exchange)
    }

    /// The reply in the body of a successful response.
    pub fn decode<'a>(
        &self,
        exchange: &Exchange<'_>,
        streamed: bool,
        chunks: impl IntoIterator<Item = &'a [u8]>,
    ) -> Result<Reply, Failure> {
        let secrets = Secrets::default();
        let mut decoder = Decoder::new(&self.0, exchange, &secrets, streamed);
        for chunk in chunks {
            decoder.feed(chunk)?;
        }
        decoder.finish()
    }
}

impl fmt::Debug for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Codec").field(&self.0.host.name).finish()
    }
}
