//! An error of the HTTP client, in words and as a failure.

use std::error::Error;

use super::shortage;
use crate::{Failure, Reason};

/// The failure of a request that could not be sent, or whose response broke off.
pub(super) fn connection_failure(error: reqwest::Error) -> Failure {
    let error = error.without_url();
    if shortage::caused(&error) || (error.is_dns() && shortage::is_present()) {
        shortage::failure(&with_causes(&error))
    } else {
        Failure::new(Reason::Unavailable, with_causes(&error))
    }
}

/// An error's message, followed by those of its causes.
pub fn with_causes(mut error: &dyn Error) -> String {
    let mut text = error.to_string();
    while let Some(cause) = error.source() {
        text += &format!(": {cause}");
        error = cause;
    }
    text
}
