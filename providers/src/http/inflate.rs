//! Reading a compressed body. None is asked for, since compression holds a stream back, but some
//! gateways send one anyway.

use std::io::{self, Write as _};
use std::mem;

use flate2::write::{MultiGzDecoder, ZlibDecoder};
use http::header::{CONTENT_ENCODING, HeaderMap};

use super::hints;
use crate::{Failure, Reason};

/// These can grow a thousandfold before the reader gets to apply its limit on size.
const BYTES_AT_ONCE: usize = 1024;

pub(super) enum Inflater {
    Identity,
    Gzip(Box<MultiGzDecoder<Vec<u8>>>),
    Deflate(Box<ZlibDecoder<Vec<u8>>>),
}

impl Inflater {
    pub(super) fn new(headers: &HeaderMap) -> Result<Self, Failure> {
        let Some(encoding) = hints::text(headers, CONTENT_ENCODING) else {
            return Ok(Self::Identity);
        };
        match &*encoding.to_ascii_lowercase() {
            "gzip" | "x-gzip" => Ok(Self::Gzip(Box::new(MultiGzDecoder::new(Vec::new())))),
            "deflate" => Ok(Self::Deflate(Box::new(ZlibDecoder::new(Vec::new())))),
            "br" | "zstd" => Err(Failure::new(
                Reason::BadResponse,
                format!("the reply is compressed with `{encoding}`, which was not asked for"),
            )),
            // Some servers name a character set here.
            _ => Ok(Self::Identity),
        }
    }

    /// Gives `take` what `chunk` stands for, a bounded amount at a time.
    pub(super) fn feed(
        &mut self,
        chunk: &[u8],
        mut take: impl FnMut(&[u8]) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        if matches!(self, Self::Identity) {
            return take(chunk);
        }
        for piece in chunk.chunks(BYTES_AT_ONCE) {
            let inflated = self.inflate(piece).map_err(|error| {
                let message = format!("the reply could not be decompressed: {error}");
                Failure::new(Reason::BadResponse, message)
            })?;
            take(&inflated)?;
        }
        Ok(())
    }

    fn inflate(&mut self, piece: &[u8]) -> io::Result<Vec<u8>> {
        match self {
            Self::Identity => Ok(piece.to_vec()),
            Self::Gzip(decoder) => {
                decoder.write_all(piece)?;
                decoder.flush()?;
                Ok(mem::take(decoder.get_mut()))
            }
            Self::Deflate(decoder) => {
                decoder.write_all(piece)?;
                decoder.flush()?;
                Ok(mem::take(decoder.get_mut()))
            }
        }
    }
}
