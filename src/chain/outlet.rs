//! Where a relayed reply waits for its client. What has gone there cannot be taken back.

#![cfg_attr(
    not(feature = "relay"),
    expect(dead_code, reason = "only a relay reads one")
)]

use std::mem;
use std::sync::{Arc, Mutex};

use tierline_providers::internal::{Channel, Progress};

use crate::lock;

#[derive(Default)]
pub(crate) struct Outlet(Mutex<Outflow>);

#[derive(Default)]
struct Outflow {
    /// Set by the first output. From then on no other attempt may answer.
    speaker: Option<Arc<Speaker>>,
    unsent: Unsent,
}

/// The endpoint whose reply a client gets.
pub(crate) struct Speaker {
    pub(crate) tier: Arc<str>,
    pub(crate) model: Arc<str>,
    pub(crate) issuer: Arc<str>,
    /// What its translation of the request left out.
    pub(crate) omitted: Vec<String>,
}

/// One attempt gives only one of the two.
#[derive(Default)]
pub(crate) struct Unsent {
    /// Events that are in the client's protocol already.
    pub(crate) frames: String,
    pub(crate) text: String,
}

impl Outlet {
    /// Takes what an attempt has to show.
    pub(super) fn fill(&self, progress: &mut Progress, speaker: impl FnOnce() -> Speaker) {
        if progress.frames.is_empty() && progress.deltas.is_empty() {
            return;
        }
        let Outflow {
            speaker: known,
            unsent,
        } = &mut *lock(&self.0);
        if unsent.frames.is_empty() {
            mem::swap(&mut unsent.frames, &mut progress.frames);
        } else {
            unsent.frames.push_str(&mem::take(&mut progress.frames));
        }
        for delta in progress.deltas.drain(..) {
            if let Channel::Text = delta.channel {
                unsent.text.push_str(&delta.text);
            }
        }
        // White space alone is no output, since the reply may yet turn out empty.
        if known.is_none() && !(unsent.frames.is_empty() && unsent.text.trim().is_empty()) {
            *known = Some(Arc::new(speaker()));
        }
    }

    /// Drops the white space of an attempt that failed before any output.
    pub(super) fn take_back(&self) {
        let mut outflow = lock(&self.0);
        if outflow.speaker.is_none() {
            outflow.unsent.text.clear();
        }
    }

    pub(super) fn has_speaker(&self) -> bool {
        lock(&self.0).speaker.is_some()
    }

    /// The size of what [`drain`](Self::drain) would give.
    pub(crate) fn bytes_ready(&self) -> usize {
        let Outflow { speaker, unsent } = &*lock(&self.0);
        let bytes = unsent.frames.len() + unsent.text.len();
        if speaker.is_some() { bytes } else { 0 }
    }

    /// The output that is ready, and whose it is.
    pub(crate) fn drain(&self) -> Option<(Arc<Speaker>, Unsent)> {
        let Outflow { speaker, unsent } = &mut *lock(&self.0);
        if unsent.frames.is_empty() && unsent.text.is_empty() {
            return None;
        }
        Some((speaker.clone()?, mem::take(unsent)))
    }
}
