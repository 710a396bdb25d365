//! An error of the HTTP client, in words and as a failure.

use std::error::Error;

use super::shortage;
use crate::{Failure, Reason};

/// The failure of a request that could not be sent, or whose response broke off.
pub(super) fn connection_failure(error: &(dyn Error + 'static)) -> Failure {
    let message = with_causes(error);
    // hyper has no type for a failed lookup.
    if shortage::caused(error) || (message.contains("dns error") && shortage::is_present()) {
        shortage::failure(&message)
    } else {
        Failure::new(Reason::Unavailable, message)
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
