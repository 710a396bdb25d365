//! What an attempt probably used, where the provider did not say.

use tierline_providers::internal::View;

use crate::providers::Usage;

pub(super) const BYTES_PER_TOKEN: usize = 4;

/// What came back from an attempt that got output.
#[derive(Clone, Copy)]
pub(super) struct Output {
    /// The size of its text, reasoning and arguments.
    pub(super) bytes: usize,
    /// Whether the reply reached its end, where providers give their last counts.
    pub(super) is_whole: bool,
}

/// The reported counts with their gaps filled in, or `None` if they have none. Output would
/// otherwise be free whenever its stream is cut, and a budget could never run out.
pub(super) fn usage(reported: Usage, request: View<'_>, output: Output) -> Option<Usage> {
    // Some servers that do not count send zeros.
    let counted = match reported.total_tokens() {
        Some(0) => Usage::default(),
        _ => reported,
    };
    let mut estimate = counted;
    if counted.input_tokens.is_none() {
        estimate.input_tokens = Some(tokens(request.prompt_bytes()));
    }
    // A count from the start of a stream, such as Anthropic's 1, says little about the rest.
    if counted.output_tokens.is_none() || !output.is_whole {
        estimate.output_tokens = counted.output_tokens.max(Some(tokens(output.bytes)));
    }
    (estimate != reported).then_some(estimate)
}

pub(super) fn tokens(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN) as u64
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tierline_providers::internal::view;

    use super::*;
    use crate::providers::{Request, ToolSpec};

    /// The estimate for a request of 10 tokens and output of 100.
    fn estimate(input: Option<u64>, output: Option<u64>, is_whole: bool) -> Option<Usage> {
        let mut reported = Usage::default();
        reported.input_tokens = input;
        reported.output_tokens = output;
        let request =
            Request::new("x".repeat(20)).tools([ToolSpec::new("tool", "Does a thing.", json!({}))]);
        let bytes = 400;
        usage(reported, view(&request), Output { bytes, is_whole })
    }

    #[test]
    fn only_what_was_not_reported_is_estimated() {
        assert_eq!(estimate(Some(7), Some(3), true), None);
        assert_eq!(estimate(None, None, true), Some(Usage::new(10, 100)));
        assert_eq!(estimate(Some(0), Some(0), true), Some(Usage::new(10, 100)));
        assert_eq!(estimate(Some(7), None, true), Some(Usage::new(7, 100)));
        assert_eq!(estimate(None, Some(3), true), Some(Usage::new(10, 3)));
    }

    #[test]
    fn the_output_count_of_a_cut_stream_is_only_a_floor() {
        assert_eq!(estimate(Some(7), Some(1), false), Some(Usage::new(7, 100)));
        assert_eq!(estimate(Some(7), Some(150), false), None);
    }
}
