//! What a scripted model does, and what it was asked.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use crate::lock;
use crate::providers::{Finish, Reason};

/// One scripted reply or fault.
#[derive(Clone, Debug, Default)]
pub struct Say {
    pub(super) text: String,
    pub(super) calls: Vec<(String, String)>,
    pub(super) thought: Option<String>,
    pub(super) finish: Finish,
    pub(super) input_tokens: u64,
    pub(super) output_tokens: u64,
    pub(super) delay: Duration,
    pub(super) retry_after: Option<Duration>,
    pub(super) fault: Option<Fault>,
}

#[derive(Clone, Debug)]
pub(super) enum Fault {
    Fail(Reason),
    Cut,
    Stall,
    Raw { status: u16, body: String },
}

impl Say {
    /// A reply in words. It reports 10 input and 5 output tokens, and is streamed a word at a time.
    pub fn text(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            input_tokens: 10,
            output_tokens: 5,
            ..Self::default()
        }
    }

    /// A reply that calls a tool. `arguments` goes out as it displays, so a string can hold broken
    /// JSON.
    pub fn call(tool: impl Into<String>, arguments: impl fmt::Display) -> Self {
        Self::text("").and_call(tool, arguments)
    }

    /// A request that fails. Over HTTP it is the status and body that a provider would send for
    /// `reason`.
    pub fn fail(reason: Reason) -> Self {
        Self {
            fault: Some(Fault::Fail(reason)),
            ..Self::default()
        }
    }

    /// Exactly this HTTP response, as an event stream unless the body starts with `{`. In process
    /// it fails as a bad response.
    pub fn raw(status: u16, body: impl Into<String>) -> Self {
        Self {
            fault: Some(Fault::Raw {
                status,
                body: body.into(),
            }),
            ..Self::default()
        }
    }

    /// Adds a call.
    #[must_use]
    pub fn and_call(mut self, tool: impl Into<String>, arguments: impl fmt::Display) -> Self {
        self.calls.push((tool.into(), arguments.to_string()));
        self
    }

    /// Adds reasoning, which doubles as its own signature.
    #[must_use]
    pub fn thinking(self, thought: impl Into<String>) -> Self {
        Self {
            thought: Some(thought.into()),
            ..self
        }
    }

    /// Reports these counts when the reply ends. One that is cut or stalls reports none, except
    /// that Anthropic's protocol gives the input first.
    #[must_use]
    pub fn usage(self, input_tokens: u64, output_tokens: u64) -> Self {
        Self {
            input_tokens,
            output_tokens,
            ..self
        }
    }

    /// Waits this long first, on tokio's clock.
    #[must_use]
    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Gives a failure a `Retry-After`.
    #[must_use]
    pub fn retry_after(self, wait: Duration) -> Self {
        Self {
            retry_after: Some(wait),
            ..self
        }
    }

    /// Ends as a reply that the output limit cut off.
    #[must_use]
    pub fn truncated(self) -> Self {
        Self {
            finish: Finish::Length,
            ..self
        }
    }

    /// Sends the text and the calls, and then ends the stream before the reply is complete.
    #[must_use]
    pub fn then_cut(self) -> Self {
        Self {
            fault: Some(Fault::Cut),
            ..self
        }
    }

    /// Sends the text and the calls, and then nothing more for ever.
    #[must_use]
    pub fn then_stall(self) -> Self {
        Self {
            fault: Some(Fault::Stall),
            ..self
        }
    }

    pub(super) fn words(&self) -> impl Iterator<Item = &str> {
        self.text.split_inclusive(' ')
    }
}

/// The two deltas in which a call's arguments are streamed.
pub(super) fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2))
        .into()
}

/// A request that a script received, in a form that is the same for every protocol.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Seen {
    /// The system prompt.
    pub system: String,
    /// The names of the tools on offer.
    pub tools: Vec<String>,
    /// The tool that had to be called.
    pub forced: Option<String>,
    /// The schema that the reply was held to.
    pub output_schema: Option<Value>,
    /// The output limit. In process there is one only if the request or the chain set it.
    pub max_output_tokens: Option<u32>,
    /// The text of each user message, notices from tierline included.
    pub user: Vec<String>,
    /// The text of each tool result.
    pub results: Vec<String>,
    /// Over HTTP, the path and query.
    pub path: String,
    /// Over HTTP, the headers, by lower-case name.
    pub headers: BTreeMap<String, String>,
    /// Over HTTP, the body. In process, the messages.
    pub body: Value,
}

type Player = dyn FnMut(&Seen) -> Say + Send;

/// What a model will say, and the requests that it has had. Clones share both.
#[derive(Clone)]
pub struct Script(Arc<Mutex<Stage>>);

struct Stage {
    player: Box<Player>,
    requests: Vec<Seen>,
}

impl Script {
    /// Says these in order, and then repeats the last.
    pub fn new(replies: impl IntoIterator<Item = Say>) -> Self {
        let mut replies = Vec::from_iter(replies).into_iter();
        let mut last = Say::default();
        Self::from_fn(move |_| {
            last = replies.next().unwrap_or_else(|| last.clone());
            last.clone()
        })
    }

    /// Decides each reply from its request.
    pub fn from_fn(reply: impl FnMut(&Seen) -> Say + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(Stage {
            player: Box::new(reply),
            requests: Vec::new(),
        })))
    }

    /// A model that does as it is asked: it calls the forced tool or else the first, without
    /// arguments, and then repeats the results. Under a schema it gives each required field its
    /// first choice. Put it behind an adapter to run [`conformance`](super::conformance) offline.
    pub fn obedient() -> Self {
        Self::from_fn(|seen| {
            if let Some(schema) = &seen.output_schema {
                return Say::text(first_choice(schema).to_string());
            }
            match seen
                .forced
                .as_ref()
                .or(seen.tools.first().filter(|_| seen.results.is_empty()))
            {
                Some(tool) => Say::call(tool, json!({})),
                None => Say::text(format!("Hello there. {}", seen.results.join(" "))),
            }
        })
    }

    /// The requests so far.
    pub fn requests(&self) -> Vec<Seen> {
        lock(&self.0).requests.clone()
    }

    pub(super) fn play(&self, seen: Seen) -> Say {
        let Stage { player, requests } = &mut *lock(&self.0);
        let say = player(&seen);
        requests.push(seen);
        say
    }
}

fn first_choice(schema: &Value) -> Value {
    let Some(required) = schema["required"].as_array() else {
        return schema["enum"][0].clone();
    };
    let names = required.iter().filter_map(Value::as_str);
    names
        .map(|name| (name, first_choice(&schema["properties"][name])))
        .collect()
}

impl fmt::Debug for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Script")
            .field("requests", &lock(&self.0).requests.len())
            .finish_non_exhaustive()
    }
}
