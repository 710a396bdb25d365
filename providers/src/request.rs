//! What is asked of a model.

use std::hash::Hasher;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::{fmt, mem};

use bytes::Bytes;
use fnv::FnvHasher;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

#[cfg(feature = "http")]
use crate::encodings::Encodings;
use crate::original::Original;
use crate::reply::Origin;
use crate::{Content, Effort, Input, Message, OutputSchema, Reply, Setting, ToolChoice};

/// One model request: a conversation, the tools on offer, and any [settings](Setting).
///
/// A tier that cannot be sent one of the settings is skipped as `cannot-express`.
#[derive(Debug)]
pub struct Request {
    pub(crate) system: Arc<str>,
    pub(crate) tools: Arc<[ToolSpec]>,
    pub(crate) forced: Option<Arc<str>>,
    /// At most one of each kind.
    pub(crate) settings: Vec<Setting>,
    /// Only appended to, which keeps `encoded` and `hashes` true. [`Self::rewrite`] drops both.
    pub(crate) messages: Vec<Message>,
    pub(crate) load: Load,
    /// What a client sent, if this is its translation.
    pub(crate) original: Option<Arc<Original>>,
    pub(crate) encoded: Mutex<Vec<Encoded>>,
    /// A hash of the system prompt and the tools.
    preamble: OnceLock<u64>,
    /// The running hash after each message, as far as anyone has asked.
    hashes: Mutex<Vec<u64>>,
}

/// What the messages ask of a tier, kept up as they are added.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    /// The size of all text.
    pub text_bytes: usize,
    /// Whether there is an image.
    pub images: bool,
    /// Whether there is a PDF.
    pub pdfs: bool,
    /// Whether one of those is in a tool's result.
    pub files_in_results: bool,
}

impl Load {
    fn add_files(&mut self, content: &[Content]) {
        for piece in content {
            self.images |= matches!(piece, Content::Image(_));
            self.pdfs |= matches!(piece, Content::Pdf(_));
        }
    }
}

/// The last body sent to one endpoint. Its first `settled_bytes` hold `messages` messages and are
/// reused.
#[derive(Debug)]
pub(crate) struct Encoded {
    pub(crate) issuer: Arc<str>,
    pub(crate) body: Bytes,
    pub(crate) settled_bytes: usize,
    pub(crate) messages: usize,
}

impl Request {
    /// A request with one message from the user.
    pub fn new(input: impl Into<Input>) -> Self {
        Self::from_history([Message::user(input)])
    }

    /// A request that carries on a conversation, which is checked before it is sent.
    pub fn from_history(history: impl IntoIterator<Item = Message>) -> Self {
        let mut request = Self {
            system: Arc::default(),
            tools: Arc::default(),
            forced: None,
            settings: Vec::new(),
            messages: Vec::new(),
            load: Load::default(),
            original: None,
            encoded: Mutex::default(),
            preamble: OnceLock::new(),
            hashes: Mutex::default(),
        };
        request.extend(history);
        request
    }

    /// Sets the system prompt.
    #[must_use]
    pub fn system(self, prompt: impl Into<Arc<str>>) -> Self {
        Self {
            system: prompt.into(),
            encoded: Mutex::default(),
            preamble: OnceLock::new(),
            ..self
        }
    }

    /// Sets the tools on offer. Text-only tiers are then skipped.
    #[must_use]
    pub fn tools(self, tools: impl Into<Arc<[ToolSpec]>>) -> Self {
        Self {
            tools: tools.into(),
            encoded: Mutex::default(),
            preamble: OnceLock::new(),
            ..self
        }
    }

    /// Demands a call to one of the tools. Tiers that cannot force are then skipped.
    #[must_use]
    pub fn force(self, tool: impl Into<Arc<str>>) -> Self {
        Self {
            forced: Some(tool.into()),
            ..self.tool_choice(ToolChoice::Auto)
        }
    }

    /// Says whether a tool is called, in place of any [forced](Self::force) one. For `Required`,
    /// tiers that cannot force are skipped.
    #[must_use]
    pub fn tool_choice(mut self, choice: ToolChoice) -> Self {
        self.forced = None;
        // Converse forbids calls by telling the earlier ones in words.
        self.encoded = Mutex::default();
        self.set(Setting::ToolChoice(choice), choice != ToolChoice::Auto)
    }

    /// Says whether a reply may have more than one call, as by default it may.
    #[must_use]
    pub fn parallel_calls(self, allowed: bool) -> Self {
        self.set(Setting::ParallelCalls(allowed), !allowed)
    }

    /// Limits the reply. A tier's own limit stands where it is lower.
    #[must_use]
    pub fn max_output_tokens(self, tokens: u32) -> Self {
        self.set(Setting::MaxOutputTokens(tokens), true)
    }

    /// Sets the sampling temperature. Many reasoning models reject it.
    #[must_use]
    pub fn temperature(self, temperature: f64) -> Self {
        self.set(Setting::Temperature(temperature), true)
    }

    /// Sets nucleus sampling. Many reasoning models reject it.
    #[must_use]
    pub fn top_p(self, top_p: f64) -> Self {
        self.set(Setting::TopP(top_p), true)
    }

    /// Ends the reply before the first of these that the model writes.
    #[must_use]
    pub fn stop(self, sequences: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let sequences: Arc<[String]> = sequences.into_iter().map(Into::into).collect();
        let has_any = !sequences.is_empty();
        self.set(Setting::Stop(sequences), has_any)
    }

    /// Sets how hard the model reasons.
    #[must_use]
    pub fn reasoning(self, effort: Effort) -> Self {
        self.set(Setting::Reasoning(effort), true)
    }

    /// Holds the reply's text to a schema. Each host enforces what it can of it, so validate the
    /// reply, as an agent's close gate does.
    #[must_use]
    pub fn output_schema(self, schema: OutputSchema) -> Self {
        self.set(Setting::OutputSchema(schema), true)
    }

    /// Replaces the setting of that kind. One that has no effect is not kept, so that it skips no
    /// tier.
    pub(crate) fn set(mut self, setting: Setting, has_effect: bool) -> Self {
        let kind = mem::discriminant(&setting);
        self.settings.retain(|old| mem::discriminant(old) != kind);
        if has_effect {
            self.settings.push(setting);
        }
        self
    }

    /// Changes messages that may have been encoded already.
    pub(crate) fn rewrite(&mut self, change: impl FnOnce(&mut Vec<Message>)) {
        let mut messages = mem::take(&mut self.messages);
        change(&mut messages);
        self.load = Load::default();
        self.encoded = Mutex::default();
        self.hashes = Mutex::default();
        self.extend(messages);
    }

    /// The origin of `reply`, which `issuer` gave to this request.
    pub(crate) fn origin_of(&self, reply: &Reply, issuer: &str) -> Origin {
        let index = self.messages.len();
        Origin {
            issuer: issuer.to_owned(),
            prefix: self.prefix(index),
            history: reply.has_reasoning().then(|| self.history(index)),
        }
    }

    /// Whether all before message `index` is as it was when a reply with this `origin` was made.
    pub(crate) fn led_to(&self, origin: &Origin, index: usize) -> bool {
        let has_same_history = |history: &String| *history == self.history(index);
        origin.prefix == self.prefix(index) && origin.history.as_ref().is_none_or(has_same_history)
    }

    /// A fingerprint of the messages before `index`.
    fn history(&self, index: usize) -> String {
        let mut hashes = self.hashes.lock().unwrap_or_else(PoisonError::into_inner);
        for message in self.messages.iter().take(index).skip(hashes.len()) {
            let mut hasher = FnvHasher::with_key(hashes.last().copied().unwrap_or_default());
            message.hash_content(&mut hasher);
            hashes.push(hasher.finish());
        }
        let hash = index.checked_sub(1).and_then(|last| hashes.get(last));
        format!("{:016x}", hash.copied().unwrap_or_default())
    }

    /// A fingerprint of the system prompt, the tools and `index`. It is stored, so its recipe must
    /// not change.
    fn prefix(&self, index: usize) -> String {
        let preamble = self.preamble.get_or_init(|| {
            let mut hasher = FnvHasher::default();
            hasher.write(self.system.as_bytes());
            for tool in &*self.tools {
                hasher.write(&tool.fingerprint().to_le_bytes());
            }
            hasher.finish()
        });
        format!("{preamble:016x}:{index}")
    }
}

impl Extend<Message> for Request {
    fn extend<I: IntoIterator<Item = Message>>(&mut self, messages: I) {
        for message in messages {
            self.load.text_bytes += message.text_bytes();
            match &message {
                Message::User(content) => self.load.add_files(content),
                Message::Tool(results) => {
                    for result in results {
                        self.load.add_files(&result.files);
                        self.load.files_in_results |= !result.files.is_empty();
                    }
                }
                Message::Assistant(_) => {}
            }
            self.messages.push(message);
        }
    }
}

impl Clone for Request {
    fn clone(&self) -> Self {
        Self {
            system: self.system.clone(),
            tools: self.tools.clone(),
            forced: self.forced.clone(),
            settings: self.settings.clone(),
            messages: self.messages.clone(),
            load: self.load,
            original: self.original.clone(),
            encoded: Mutex::default(),
            preamble: self.preamble.clone(),
            hashes: Mutex::default(),
        }
    }
}

impl<T: Into<Input>> From<T> for Request {
    fn from(input: T) -> Self {
        Self::new(input)
    }
}

pub(crate) const MAX_NAME: usize = 64;

/// Whether every provider takes `name` as a tool's name.
pub fn is_legal_name(name: &str) -> bool {
    name.len() <= MAX_NAME
        && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(is_name_char)
}

pub(crate) fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}

/// A tool as a model sees it. Clones share one copy, and its encoding for each protocol.
#[derive(Clone)]
pub struct ToolSpec(pub(crate) Arc<Declaration>);

#[derive(Serialize, Deserialize)]
pub(crate) struct Declaration {
    name: String,
    description: String,
    schema: Value,
    #[serde(skip)]
    fingerprint: OnceLock<u64>,
    #[serde(skip)]
    bytes: OnceLock<usize>,
    #[cfg(feature = "http")]
    #[serde(skip)]
    pub(crate) encoded: Encodings,
}

impl ToolSpec {
    /// A tool whose input is described by a JSON Schema with `"type": "object"`.
    pub fn new(name: impl Into<String>, description: impl Into<String>, schema: Value) -> Self {
        Self(Arc::new(Declaration {
            name: name.into(),
            description: description.into(),
            schema,
            fingerprint: OnceLock::new(),
            bytes: OnceLock::new(),
            #[cfg(feature = "http")]
            encoded: Encodings::default(),
        }))
    }

    /// The tool's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// What the model is told that the tool does.
    pub fn description(&self) -> &str {
        &self.0.description
    }

    /// The schema of the tool's input.
    pub fn schema(&self) -> &Value {
        &self.0.schema
    }

    /// The size of what a model is told of the tool.
    pub(crate) fn bytes(&self) -> usize {
        *self.0.bytes.get_or_init(|| {
            self.name().len() + self.description().len() + self.schema().to_string().len()
        })
    }

    fn fingerprint(&self) -> u64 {
        *self.0.fingerprint.get_or_init(|| {
            let mut hasher = FnvHasher::default();
            for text in [self.name(), self.description(), &self.schema().to_string()] {
                hasher.write(text.as_bytes());
                hasher.write(&[0]);
            }
            hasher.finish()
        })
    }
}

impl PartialEq for ToolSpec {
    fn eq(&self, other: &Self) -> bool {
        (self.name(), self.description(), self.schema())
            == (other.name(), other.description(), other.schema())
    }
}

impl fmt::Debug for ToolSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ToolSpec")
            .field("name", &self.name())
            .finish_non_exhaustive()
    }
}

impl Serialize for ToolSpec {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for ToolSpec {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Arc::deserialize(deserializer).map(Self)
    }
}
