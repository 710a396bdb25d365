//! What has been understood of a client's request so far, and what has not.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::transcript::{Transcript, joined_text};
use super::{Complaint, Fields};
use crate::original::Original;
use crate::{Api, Content, Effort, Media, OutputSchema, Setting, ToolSpec};

/// Why no tier could take a request.
pub(crate) struct Malformed(pub(crate) String);

impl From<Malformed> for Complaint {
    fn from(Malformed(message): Malformed) -> Self {
        Self {
            status: 400,
            code: None,
            message,
        }
    }
}

/// A request's demand that its reply has a call.
#[derive(Clone, Debug)]
pub enum ToolDemand {
    /// To any of its tools.
    Any,
    /// To a tool with one of these names.
    OneOf(Vec<String>),
}

/// Something that cannot be translated.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Foreign {
    pub(super) described: String,
    /// The name by which a route can allow that it is left out, if one can.
    pub(super) name: Option<String>,
}

pub(crate) struct Reading {
    pub(crate) transcript: Transcript,
    pub(crate) original: Original,
    pub(crate) demand: Option<ToolDemand>,
    pub(crate) forbids_calls: bool,
    /// Whether later requests may refer to the reply's items.
    pub(crate) is_remembered: bool,
    pub(super) tools: Vec<ToolSpec>,
    /// Each with the field that it came from. Of two of a kind, the later counts.
    pub(super) settings: Vec<(Setting, &'static str)>,
    pub(super) foreign: BTreeSet<Foreign>,
    /// Whether it has an image or a PDF that only a provider can fetch.
    pub(super) has_remote_image: bool,
    pub(super) has_remote_pdf: bool,
}

impl Reading {
    pub(super) fn new(api: Api) -> Self {
        Self {
            transcript: Transcript::default(),
            original: Original::new(api),
            demand: None,
            forbids_calls: false,
            is_remembered: false,
            tools: Vec::new(),
            settings: Vec::new(),
            foreign: BTreeSet::new(),
            has_remote_image: false,
            has_remote_pdf: false,
        }
    }

    // What cannot be translated.

    /// Notes a part of the conversation, which no route can allow to be left out.
    pub(crate) fn untranslatable(&mut self, what: &str, name: &str) {
        self.foreign.insert(Foreign::new(what, name, None));
    }

    /// Notes something that may be left out on a route whose `may_omit` has `omitted_as`.
    pub(crate) fn omittable(&mut self, what: &str, name: &str, omitted_as: &str) {
        let foreign = Foreign::new(what, name, Some(omitted_as.to_owned()));
        self.foreign.insert(foreign);
    }

    /// Notes the fields that are left of a message, a part or a tool.
    pub(crate) fn unread(&mut self, fields: &Fields<'_>, of: &str) {
        for (name, what) in fields.unread(&format!("{of}'s field")) {
            self.untranslatable(&what, name);
        }
    }

    /// Notes the fields that are left of the object in the top-level field `parent`.
    pub(crate) fn unread_in(&mut self, fields: &Fields<'_>, parent: &str) {
        for (name, what) in fields.unread("the field") {
            self.omittable(&what, &format!("{parent}.{name}"), parent);
        }
    }

    // Content.

    /// Takes the text of a system message or of an earlier reply, which can hold no file.
    pub(crate) fn only_text(&mut self, content: &[Content], role: &str) -> String {
        if content.iter().any(|piece| piece.as_file().is_some()) {
            self.untranslatable("a file in a message of the role", role);
        }
        joined_text(content)
    }

    pub(crate) fn image_at(&mut self, url: &str) -> Option<Content> {
        match in_data_url(url) {
            Some(media) => Some(Content::Image(media)),
            None => self.remote_image(),
        }
    }

    pub(crate) fn remote_image(&mut self) -> Option<Content> {
        self.has_remote_image = true;
        self.untranslatable("an image that is not given in", "base64");
        None
    }

    /// A file of one of OpenAI's protocols.
    pub(crate) fn file(&mut self, file: &mut Fields<'_>) -> Option<Content> {
        file.ignore(&["filename", "detail", "file_id", "file_url"]);
        let Some(data) = file.text("file_data") else {
            return self.remote_pdf();
        };
        let media = in_data_url(&data).unwrap_or_else(|| Media::from_base64(PDF, &data));
        self.document(media)
    }

    pub(crate) fn document(&mut self, media: Media) -> Option<Content> {
        if media.media_type() == PDF {
            return Some(Content::Pdf(media));
        }
        self.untranslatable("a file of the type", media.media_type());
        None
    }

    pub(crate) fn remote_pdf(&mut self) -> Option<Content> {
        self.has_remote_pdf = true;
        self.untranslatable("a file that is not given in", "base64");
        None
    }

    // Tools.

    /// Takes a function whose schema is in the field `schema_field`.
    pub(crate) fn function(&mut self, tool: &mut Fields<'_>, schema_field: &str) {
        let mut schema: Map<String, Value> = tool.take(schema_field).unwrap_or_default();
        schema.entry("type").or_insert_with(|| "object".into());
        let (name, description) = (tool.word("name"), tool.word("description"));
        self.tools
            .push(ToolSpec::new(name, description, schema.into()));
        self.finish_tool(tool);
    }

    /// Takes a tool whose input is free text, as a function of one string.
    pub(crate) fn custom_tool(&mut self, tool: &mut Fields<'_>) {
        let name = tool.word("name").into_owned();
        let mut description = tool.word("description").into_owned();
        let format: Value = tool.take("format").unwrap_or_default();
        // Chat Completions nests the grammar, and Responses does not.
        let grammar = format.get("grammar").unwrap_or(&format);
        if let Some(definition) = grammar["definition"].as_str() {
            let syntax = grammar["syntax"].as_str().unwrap_or_default();
            description += &format!("\n\n`input` follows this {syntax} grammar:\n{definition}");
        }
        let schema = json!({
            "type": "object",
            "properties": {"input": {"type": "string"}},
            "required": ["input"],
        });
        self.tools
            .push(ToolSpec::new(&name, description.trim_start(), schema));
        self.original.custom_tools.push(name);
        self.finish_tool(tool);
    }

    pub(crate) fn custom_call(&mut self, id: &str, name: &str, input: &str) {
        let arguments = json!({"input": input}).to_string();
        self.transcript.called(id, name, &arguments);
    }

    pub(crate) fn hosted_tool(&mut self, kind: &str) {
        self.original.has_hosted_tools = true;
        self.omittable("the tool", kind, kind);
    }

    fn finish_tool(&mut self, tool: &mut Fields<'_>) {
        tool.ignore(&[
            "cache_control",
            "defer_loading",
            "eager_input_streaming",
            "strict",
        ]);
        self.unread(tool, "a tool");
    }

    /// Takes the `tool_choice` of one of OpenAI's protocols, once the tools are known. Chat
    /// Completions nests the fields of each object under the name of its type.
    pub(crate) fn openai_tool_choice(&mut self, body: &mut Fields<'_>) {
        fn unnested(choice: &Value) -> &Value {
            let kind = choice["type"].as_str().unwrap_or_default();
            choice.get(kind).unwrap_or(choice)
        }
        let name = |tool: &Value| {
            let name = unnested(tool).get("name").or(tool.get("type"));
            name?.as_str().map(str::to_owned)
        };
        body.take_as("tool_choice", |choice: Value| {
            match choice.as_str() {
                Some("auto") => {}
                Some("none") => self.forbids_calls = true,
                Some("required") => self.demand = Some(ToolDemand::Any),
                Some(_) => return None,
                None if choice["type"] == "allowed_tools" => {
                    let allowed = unnested(&choice);
                    let names = allowed["tools"].as_array()?.iter().filter_map(name);
                    self.allow_only(names.collect(), allowed["mode"] == "required");
                }
                None => self.demand = Some(ToolDemand::OneOf(vec![name(&choice)?])),
            }
            Some(())
        });
        if let Some(allowed) = body.take("parallel_tool_calls") {
            self.set(Setting::ParallelCalls(allowed), "parallel_tool_calls");
        }
    }

    fn allow_only(&mut self, names: Vec<String>, is_demanded: bool) {
        let allowed: BTreeSet<&str> = names.iter().map(String::as_str).collect();
        self.tools.retain(|tool| allowed.contains(tool.name()));
        self.demand = is_demanded.then_some(ToolDemand::OneOf(names));
    }

    // Settings.

    pub(crate) fn set(&mut self, setting: Setting, field: &'static str) {
        self.settings.push((setting, field));
    }

    /// One that cannot be read is not left to the provider, since the tier's would replace it.
    pub(crate) fn output_limit(
        &mut self,
        body: &mut Fields<'_>,
        field: &'static str,
    ) -> Result<(), Malformed> {
        let Some(tokens) = body.take_strictly::<f64>(field)? else {
            return Ok(());
        };
        if tokens < 0.0 || tokens.fract() != 0.0 {
            return Err(Malformed(format!("`{field}` must be a count of tokens")));
        }
        self.set(Setting::MaxOutputTokens(tokens as u32), field);
        Ok(())
    }

    pub(crate) fn sampling(&mut self, body: &mut Fields<'_>) {
        if let Some(temperature) = body.take("temperature") {
            self.set(Setting::Temperature(temperature), "temperature");
        }
        if let Some(top_p) = body.take("top_p") {
            self.set(Setting::TopP(top_p), "top_p");
        }
    }

    pub(crate) fn stop(&mut self, body: &mut Fields<'_>, field: &'static str) {
        let one = body.take(field).map(|sequence: String| vec![sequence]);
        let sequences: Vec<String> = one.or_else(|| body.take(field)).unwrap_or_default();
        if !sequences.is_empty() {
            self.set(Setting::Stop(sequences.into()), field);
        }
    }

    /// Takes the `name`, `schema` and `description` of a format that is a JSON schema.
    pub(crate) fn output_schema(
        &mut self,
        format: &mut Fields<'_>,
        field: &'static str,
    ) -> Result<(), Malformed> {
        let mut schema: Map<String, Value> = format.require("schema")?;
        if let Some(description) = format.text("description") {
            schema.entry("description").or_insert(description.into());
        }
        let name = format.text("name").unwrap_or("output".into());
        let schema = OutputSchema::new(name, schema.into());
        self.set(Setting::OutputSchema(schema), field);
        format.ignore(&["strict"]);
        self.unread_in(format, field);
        Ok(())
    }
}

impl Foreign {
    fn new(what: &str, name: &str, omitted_as: Option<String>) -> Self {
        let name = name[..name.floor_char_boundary(100)].escape_debug();
        Self {
            described: format!("{what} `{name}`"),
            name: omitted_as,
        }
    }
}

const PDF: &str = "application/pdf";

fn in_data_url(url: &str) -> Option<Media> {
    let (media_type, base64) = url.strip_prefix("data:")?.split_once(";base64,")?;
    Some(Media::from_base64(media_type, base64))
}

/// The nearest of tierline's levels to a provider's.
pub(crate) fn effort(level: &str) -> Option<Effort> {
    match level {
        "none" => Some(Effort::None),
        "minimal" | "low" => Some(Effort::Low),
        "medium" => Some(Effort::Medium),
        "high" | "xhigh" | "max" => Some(Effort::High),
        _ => None,
    }
}
