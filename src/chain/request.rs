//! One model request, as a turn or a call hands it to a chain.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::Chain;
use super::outlet::Outlet;
use crate::providers::Request;
use crate::record::Offer;
use crate::run::Log;

/// An endpoint of a tier.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    pub(crate) tier: Arc<str>,
    pub(crate) endpoint: usize,
}

/// How much of a reply the chain shows to a reader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Showing {
    /// Each piece, as it comes.
    Live,
    /// All of it, once it is complete.
    Whole,
    Nothing,
}

/// A request, and the terms on which the chain is to get it answered.
pub(crate) struct ChainRequest<'a> {
    pub(crate) chain: &'a Chain,
    pub(crate) request: &'a Request,
    pub(crate) log: &'a Log,
    /// The submission tool, if a deliverable is owed. A tier without tools is held to its schema.
    pub(crate) submission: Option<&'a Offer>,
    /// The tool to force on the tiers that can. For a submission, a schema may do instead.
    pub(crate) force: Option<&'a str>,
    /// Where the last reply came from. The request starts there and wraps around.
    pub(crate) start: Option<&'a Place>,
    pub(crate) given_up: &'a [Arc<str>],
    pub(crate) pinned: Option<&'a str>,
    pub(crate) may_hedge: bool,
    /// Whether a reply with nothing in it is an answer.
    pub(crate) may_be_silent: bool,
    pub(crate) showing: Showing,
    pub(crate) for_summary: bool,
    /// Where the reply is shown in place of the log, if the request is relayed for a client.
    pub(crate) outlet: Option<&'a Outlet>,
}

impl ChainRequest<'_> {
    /// Whether anyone is to be shown the reply.
    #[inline]
    pub(super) fn has_reader(&self) -> bool {
        self.log.has_reader() && self.showing != Showing::Nothing
    }
}

/// Measures time, less what the work stood still for its reader, which is no tier's fault.
pub(super) struct Stopwatch<'a> {
    log: &'a Log,
    pub(super) started: Instant,
    away_at_start: Duration,
}

impl<'a> Stopwatch<'a> {
    #[inline]
    pub(super) fn start(log: &'a Log) -> Self {
        Self {
            log,
            started: Instant::now(),
            away_at_start: log.time_away(),
        }
    }

    #[inline]
    pub(super) fn elapsed(&self) -> Duration {
        let away = self.log.time_away() - self.away_at_start;
        self.started.elapsed().saturating_sub(away)
    }
}
