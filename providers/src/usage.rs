//! Token counts, and what they cost.

use std::iter::Sum;
use std::ops::Add;

use serde::{Deserialize, Serialize};

/// The tokens that a provider reported. A count that it did not report is `None`, never zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// All input, cached tokens included.
    pub input_tokens: Option<u64>,
    /// All output, reasoning included.
    pub output_tokens: Option<u64>,
    /// The part of the input that was read from the provider's cache.
    pub cached_tokens: Option<u64>,
    /// The part of the input that was written to the provider's cache.
    pub cache_write_tokens: Option<u64>,
    /// The part of the output that was reasoning.
    pub reasoning_tokens: Option<u64>,
}

impl Usage {
    /// Usage with the two main counts.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self {
            input_tokens: Some(input_tokens),
            output_tokens: Some(output_tokens),
            ..Self::default()
        }
    }

    /// Input and output together, if either was reported.
    pub fn total_tokens(&self) -> Option<u64> {
        add_reported(self.input_tokens, self.output_tokens)
    }

    pub(crate) fn combine(
        self,
        other: Self,
        pick: fn(Option<u64>, Option<u64>) -> Option<u64>,
    ) -> Self {
        Self {
            input_tokens: pick(self.input_tokens, other.input_tokens),
            output_tokens: pick(self.output_tokens, other.output_tokens),
            cached_tokens: pick(self.cached_tokens, other.cached_tokens),
            cache_write_tokens: pick(self.cache_write_tokens, other.cache_write_tokens),
            reasoning_tokens: pick(self.reasoning_tokens, other.reasoning_tokens),
        }
    }
}

pub(crate) fn add_reported(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    match (a, b) {
        (Some(a), Some(b)) => Some(a.saturating_add(b)),
        _ => a.or(b),
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, add_reported)
    }
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), Self::add)
    }
}

/// What a model costs, in US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Price {
    /// For input that the cache had no part in.
    pub input: f64,
    /// For output, reasoning included.
    pub output: f64,
    /// For input read from the cache.
    pub cached_input: f64,
    /// For input written to the cache.
    pub cache_write: f64,
    #[serde(skip)]
    pub(crate) long_prompt: Option<Surcharge>,
}

/// The factors by which a long prompt raises the prices of its whole request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Surcharge {
    pub(crate) above_tokens: u64,
    pub(crate) input: f64,
    pub(crate) output: f64,
}

impl Price {
    /// A price at which cached input costs the same as any other.
    pub fn new(input: f64, output: f64) -> Self {
        Self {
            input,
            output,
            cached_input: input,
            cache_write: input,
            long_prompt: None,
        }
    }

    /// Sets the prices of reading from and writing to the cache.
    #[must_use]
    pub fn with_cache(self, cached_input: f64, cache_write: f64) -> Self {
        Self {
            cached_input,
            cache_write,
            ..self
        }
    }

    /// What one request cost in US dollars, or `None` if it reported no usage.
    pub fn cost(&self, usage: &Usage) -> Option<f64> {
        usage.total_tokens()?;
        let input = usage.input_tokens.unwrap_or_default();
        let output = usage.output_tokens.unwrap_or_default();
        let read = usage.cached_tokens.unwrap_or_default();
        let written = usage.cache_write_tokens.unwrap_or_default();
        let fresh = input.saturating_sub(read).saturating_sub(written);
        let surcharge = self
            .long_prompt
            .filter(|surcharge| input > surcharge.above_tokens);
        let input_factor = surcharge.map_or(1.0, |by| by.input);
        let output_factor = surcharge.map_or(1.0, |by| by.output);
        let input_cost = fresh as f64 * self.input
            + read as f64 * self.cached_input
            + written as f64 * self.cache_write;
        Some((input_cost * input_factor + output as f64 * self.output * output_factor) / 1e6)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Model, catalog};

    #[test]
    fn unreported_counts_stay_unknown() {
        let input_only = Usage {
            input_tokens: Some(3),
            ..Usage::default()
        };
        assert_eq!(input_only + Usage::default(), input_only);
        assert_eq!(
            (input_only + Usage::new(u64::MAX, 1)).input_tokens,
            Some(u64::MAX)
        );
        assert_eq!(Price::new(1.0, 1.0).cost(&Usage::default()), None);
    }

    #[test]
    fn cached_input_has_its_own_price() {
        let usage = Usage {
            cached_tokens: Some(500_000),
            cache_write_tokens: Some(250_000),
            ..Usage::new(1_000_000, 0)
        };
        assert_eq!(
            Price::new(4.0, 20.0).with_cache(1.0, 8.0).cost(&usage),
            Some(1.0 + 0.5 + 2.0)
        );
    }

    #[test]
    fn a_long_prompt_raises_the_whole_request() {
        let price = catalog::Gpt62Sol.spec().price().unwrap();
        assert_eq!(price.cost(&Usage::new(250_000, 100_000)), Some(0.5 + 1.0));
        assert_eq!(price.cost(&Usage::new(500_000, 100_000)), Some(2.0 + 1.5));
    }
}
