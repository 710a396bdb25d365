//! The turns that the tiers' figures are taken from.

use std::time::{Duration, UNIX_EPOCH};

use serde::Deserialize;
use serde_json::{Value, json};
use tierline::store::{Condition, Store, StoreError};

use super::walk::Walk;
use crate::studio::view::{self, Sample};

const LATEST_TURNS: usize = 500;
const HOUR_MS: u64 = 3_600_000;

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Period {
    /// The latest turns, however old they are.
    #[default]
    Latest,
    Hour,
    Day,
    Week,
    Month,
}

impl Period {
    pub(crate) async fn read(self, store: &dyn Store) -> Result<Value, StoreError> {
        let now = view::now_ms();
        let since = self
            .hours()
            .map(|hours| now.saturating_sub(hours * HOUR_MS));
        let condition = since.map(|ms| Condition::Since(UNIX_EPOCH + Duration::from_millis(ms)));
        let most_turns = if since.is_some() {
            usize::MAX
        } else {
            LATEST_TURNS
        };

        let mut walk = Walk::new(store, condition, None);
        let mut sample = Sample::default();
        while sample.turns() < most_turns
            && !sample.is_full()
            && let Some(outline) = walk.next().await?
        {
            sample.add(outline.abridged());
        }
        let is_cut = sample.is_full() && walk.peek().await?.is_some();
        let span = since.filter(|_| !is_cut).map(|since| since..=now);
        Ok(json!({
            "turns": sample.turns(),
            "is_cut": is_cut,
            "report": sample.report_of_all_chains(),
            "chains": sample.figures(span),
            "unreadable": walk.unreadable(),
        }))
    }

    fn hours(self) -> Option<u64> {
        match self {
            Self::Latest => None,
            Self::Hour => Some(1),
            Self::Day => Some(24),
            Self::Week => Some(7 * 24),
            Self::Month => Some(30 * 24),
        }
    }
}
