//! The stub's behaviours and the URL paths that select them.

use std::fmt::{self, Display, Formatter};

use crate::workload::Script;

/// What the stub does with a model call. Displays as the path of a base URL.
#[derive(Clone, Copy, Debug)]
pub enum Route {
    /// `/turn/{tool_calls}/{words}` plays the script.
    Turn(Script),
    /// `/hold/{words}` streams the first word, and the rest after
    /// [`Stub::release`](super::Stub::release).
    Hold { words: usize },
    /// `/unavailable` answers 503.
    Unavailable,
}

impl Route {
    pub(super) fn parse(path: &str) -> Option<Self> {
        let segments: Vec<_> = path
            .strip_suffix("/chat/completions")?
            .split('/')
            .skip(1)
            .collect();
        match segments[..] {
            ["turn", tool_calls, words] => Some(Self::Turn(Script {
                tool_calls: tool_calls.parse().ok()?,
                words: words.parse().ok()?,
            })),
            ["hold", words] => Some(Self::Hold {
                words: words.parse().ok()?,
            }),
            ["unavailable"] => Some(Self::Unavailable),
            _ => None,
        }
    }
}

impl Display for Route {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Turn(Script { tool_calls, words }) => write!(f, "/turn/{tool_calls}/{words}"),
            Self::Hold { words } => write!(f, "/hold/{words}"),
            Self::Unavailable => f.write_str("/unavailable"),
        }
    }
}
