//! The clients under comparison, a module for each.

mod async_openai;
mod genai;
mod reqwest;
mod rig;
pub mod tierline;

use std::fmt::{self, Display, Formatter};

use anyhow::Result;
use clap::ValueEnum;
use futures_util::future::LocalBoxFuture;

use crate::workload::Workload;

/// A library that is set up to play one workload. Only its turns are timed.
pub trait Client {
    /// Plays a fresh conversation from the user's message to the model's answer.
    fn turn(&self) -> LocalBoxFuture<'_, Result<Outcome>>;
}

/// What a turn hands back to be checked.
#[derive(Debug)]
pub enum Outcome {
    Answer(String),
    /// The total length of the replies, from a client that does not parse them.
    ReplyBytes(usize),
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Contender {
    Reqwest,
    AsyncOpenai,
    Genai,
    Rig,
    Tierline,
}

impl Contender {
    pub fn client(self, base_url: &str, workload: Workload) -> Result<Box<dyn Client>> {
        // A proxy named in the environment must not come between a client and the stub.
        let http = ::reqwest::Client::builder().no_proxy();
        Ok(match self {
            Self::Reqwest => Box::new(reqwest::Bare::new(http, base_url, workload)?),
            Self::AsyncOpenai => Box::new(async_openai::Loop::new(http, base_url, workload)?),
            Self::Genai => Box::new(genai::Loop::new(http, base_url, workload)?),
            Self::Rig => Box::new(rig::Agent::new(http, base_url, workload)?),
            // It uses no proxy for loopback, and its own client is what users get.
            Self::Tierline => Box::new(tierline::Agent::new(base_url, workload)?),
        })
    }

    /// Whether this is one of the libraries whose best time the ratios are taken against.
    pub fn is_peer(self) -> bool {
        matches!(self, Self::AsyncOpenai | Self::Genai | Self::Rig)
    }
}

impl Display for Contender {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Reqwest => "bare reqwest 0.13",
            Self::AsyncOpenai => "async-openai 0.43",
            Self::Genai => "genai 0.7",
            Self::Rig => "rig 0.44",
            Self::Tierline => "tierline",
        })
    }
}
