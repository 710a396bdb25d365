//! From the bytes of a client's request to a [`Request`] that carries them.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::reading::Foreign;
use super::{Complaint, Fields, Malformed, Object, Reading, ToolDemand, inbound};
use crate::original::{Original, Source};
use crate::{Api, Request, Setting, ToolChoice};

/// Below serde_json's own limit, so that any part of a body can be parsed whole.
const MAX_DEPTH: usize = 100;
/// The most that a body may grow by when its references are replaced.
const MAX_RECALLED_BYTES: usize = 32 << 20;
/// The most things that the message of a skipped tier names.
const MAX_NAMED: usize = 100;

/// A client's request that has been read.
#[derive(Debug)]
pub struct Received {
    /// The model that it asks for.
    pub model: String,
    /// Its translation.
    pub request: Request,
    /// All else that is known of it.
    pub original: Original,
    /// Its demand for a call.
    pub demand: Option<ToolDemand>,
    /// Whether later requests may refer to its reply's items.
    pub is_remembered: bool,
    foreign: BTreeSet<Foreign>,
    settings: Vec<(Setting, &'static str)>,
}

/// Reads a request, or says what is wrong with it. `recall` gives the JSON of an item by its id.
pub fn receive(
    api: Api,
    body: &[u8],
    recall: &dyn Fn(&str) -> Option<Arc<str>>,
) -> Result<Received, Complaint> {
    let body = str::from_utf8(body).map_err(|_| Malformed("the body is not UTF-8".to_owned()))?;
    let body = body.trim_start_matches('\u{feff}');
    check_depth(body)?;
    let body = match api {
        Api::Responses if body.contains("item_reference") => replace_references(body, recall)?,
        _ => body.to_owned(),
    };

    let mut fields: Fields<'_> = serde_json::from_str(&body)
        .map_err(|error| Malformed(format!("the body is not a JSON object: {error:.200}")))?;
    let model = fields.require("model")?;
    if let Some(field) = inbound(api).stateful_field(&mut fields) {
        return Err(Complaint::of_state(field));
    }
    let mut reading = Reading::new(api);
    reading.original.streams = fields.take_strictly("stream")?.unwrap_or(false);
    inbound(api).read(&mut fields, &mut reading)?;
    for (name, what) in fields.unread("the field") {
        reading.omittable(&what, name, name);
    }
    reading.original.body = body;
    Ok(Received::new(model, reading))
}

fn check_depth(json: &str) -> Result<(), Malformed> {
    let mut depth = 0_usize;
    let mut rest = json.as_bytes();
    while let [byte, after @ ..] = rest {
        rest = after;
        match byte {
            b'"' => rest = after_string(rest),
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > MAX_DEPTH {
            let why = format!("the body is nested more than {MAX_DEPTH} deep");
            return Err(Malformed(why));
        }
    }
    Ok(())
}

/// What follows the end of the string that `rest` is inside of.
fn after_string(mut rest: &[u8]) -> &[u8] {
    while let Some(at) = memchr::memchr2(b'"', b'\\', rest) {
        if rest[at] == b'"' {
            return &rest[at + 1..];
        }
        rest = rest.get(at + 2..).unwrap_or_default();
    }
    &[]
}

fn replace_references(
    body: &str,
    recall: &dyn Fn(&str) -> Option<Arc<str>>,
) -> Result<String, Malformed> {
    let Some(mut request) = Object::parse(body) else {
        return Ok(body.to_owned());
    };
    let mut recalled_bytes = 0;
    let mut fault = None;
    request.edit_each("input", |item| {
        if fault.is_some() || item.text("type") != "item_reference" {
            return;
        }
        let id = item.text("id").into_owned();
        let recalled = recall(&id).unwrap_or_default();
        recalled_bytes += recalled.len();
        match Object::parse(&recalled) {
            Some(_) if recalled_bytes > MAX_RECALLED_BYTES => {
                let most = MAX_RECALLED_BYTES >> 20;
                fault = Some(format!("the items referred to are over {most} MiB"));
            }
            Some(recalled) => *item = recalled.into_owned(),
            None => {
                fault = Some(format!(
                    "this server does not remember the item `{id:.100}`: set `store: false`, so \
                     that the client sends each item whole"
                ));
            }
        }
    });
    fault.map_or_else(|| Ok(request.to_string()), |why| Err(Malformed(why)))
}

impl Received {
    fn new(model: String, reading: Reading) -> Self {
        let mut original = reading.original;
        original.last_issuer = reading.transcript.last_issuer;
        let (system, messages) = reading.transcript.finish();
        original.messages = messages.len();

        let has_tools = !reading.tools.is_empty();
        let mut request = Request::from_history(messages)
            .system(system)
            .tools(reading.tools);
        request.load.images |= reading.has_remote_image;
        request.load.pdfs |= reading.has_remote_pdf;
        request = match &reading.demand {
            Some(ToolDemand::OneOf(names)) if let [name] = &**names => request.force(&**name),
            Some(_) => request.tool_choice(ToolChoice::Required),
            None if reading.forbids_calls && has_tools => request.tool_choice(ToolChoice::None),
            None => request,
        };
        for (setting, _) in &reading.settings {
            let has_effect = match setting {
                Setting::ParallelCalls(allowed) => has_tools && !allowed,
                _ => true,
            };
            request = request.set(setting.clone(), has_effect);
        }
        Self {
            model,
            request,
            original,
            demand: reading.demand,
            is_remembered: reading.is_remembered,
            foreign: reading.foreign,
            settings: reading.settings,
        }
    }

    /// The request for a chain, on a route that lets a translation leave out `may_omit`.
    pub fn into_request(self, may_omit: &[String]) -> (Request, Arc<Original>) {
        let Self {
            mut request,
            mut original,
            ..
        } = self;
        let allowed = |name: &str| {
            may_omit
                .iter()
                .find(|entry| undated(entry) == undated(name))
        };
        for Foreign { described, name } in self.foreign {
            match name.as_deref().and_then(allowed) {
                Some(entry) if original.omitted.contains(entry) => {}
                Some(entry) => original.omitted.push(entry.clone()),
                None => original.untranslatable.push(described),
            }
        }
        if original.untranslatable.len() > MAX_NAMED {
            let more = original.untranslatable.drain(MAX_NAMED..).len();
            original.untranslatable.push(format!("{more} more"));
        }
        for (setting, field) in self.settings {
            // The gate needs the schema, and budgets need the limit.
            let is_needed = matches!(
                setting,
                Setting::OutputSchema(_) | Setting::MaxOutputTokens(_)
            );
            original.sources.push(Source {
                setting: setting.name(),
                field,
                may_be_omitted: !is_needed && allowed(field).is_some(),
            });
        }
        let original = Arc::new(original);
        request.original = Some(original.clone());
        (request, original)
    }
}

/// A tool's type without the date that Anthropic ends each with.
fn undated(kind: &str) -> &str {
    let is_date = |text: &str| text.len() == 8 && text.bytes().all(|byte| byte.is_ascii_digit());
    match kind.rsplit_once('_') {
        Some((bare, suffix)) if is_date(suffix) => bare,
        _ => kind,
    }
}
