use serde_json::{Value, json};

use super::habits::{Caching, Dial};
use super::messages::{self, Writer};
use super::{Converse, MODEL_FIELDS};
use crate::wire::replay::{filled, sent};
use crate::wire::{Encode, Json, Replay, Target, claude, flat, output};
use crate::{Content, Effort, Exchange, Message, Setting, ToolChoice, ToolSpec};

const THINKING: &str = "additionalModelRequestFields.thinking";
const CACHE_POINT: &str = r#"{"cachePoint":{"type":"default"}}"#;

impl Encode for Converse {
    fn fields(&self, target: &Target) -> Value {
        let options = &target.options;
        let output_config = options.output_schema.as_ref().and_then(|output| {
            let schema = output::for_claude(output.schema()).ok()?.to_string();
            let structure = json!({"jsonSchema": {"name": output.name(), "schema": schema}});
            Some(json!({"textFormat": {"type": "json_schema", "structure": structure}}))
        });
        json!({
            "inferenceConfig": {
                "maxTokens": options.max_output_tokens,
                "temperature": options.temperature,
                "topP": options.top_p,
                "stopSequences": options.stop,
            },
            "outputConfig": output_config,
            MODEL_FIELDS: model_fields(target),
        })
    }

    fn field_of(&self, target: &Target, setting: &Setting) -> Option<&'static str> {
        Some(match setting {
            Setting::MaxOutputTokens(_) => "inferenceConfig.maxTokens",
            Setting::Temperature(_) => "inferenceConfig.temperature",
            Setting::TopP(_) => "inferenceConfig.topP",
            Setting::Stop(_) => "inferenceConfig.stopSequences",
            Setting::Reasoning(effort) => match target.habits.dial {
                Dial::Claude if *effort == Effort::None => THINKING,
                Dial::Claude => "additionalModelRequestFields.output_config.effort",
                Dial::ReasoningEffort => "additionalModelRequestFields.reasoning_effort",
                Dial::Nested => "additionalModelRequestFields.reasoning.effort",
                Dial::ReasoningConfig => "additionalModelRequestFields.reasoning_config",
                Dial::Unknown => return None,
            },
            Setting::ParallelCalls(_) => return None,
            Setting::ToolChoice(_) => "additionalModelRequestFields.tool_choice",
            Setting::OutputSchema(_) => "outputConfig.textFormat",
        })
    }

    fn tool(&self, target: &Target, tool: &ToolSpec) -> Value {
        let schema = flat::schema_for(target, tool);
        let mut spec = json!({"name": tool.name(), "inputSchema": {"json": schema}});
        if !tool.description().trim().is_empty() {
            spec["description"] = tool.description().into();
        }
        json!({"toolSpec": spec})
    }

    fn open(&self, out: &mut Json, target: &Target, exchange: &Exchange<'_>) {
        if !exchange.system().trim().is_empty() {
            out.next(r#""system":[{"#)
                .field("text", exchange.system())
                .raw("}");
            // This one lets other conversations share the tools and the prompt.
            if caches(target, exchange) {
                out.next(CACHE_POINT);
            }
            out.raw("]");
        }
        messages::open(out);
    }

    fn message(
        &self,
        out: &mut Json,
        target: &Target,
        exchange: &Exchange<'_>,
        message: Replay<'_>,
    ) {
        let has_tools = offers_tools(target, exchange);
        Writer::new(out, target.habits, exchange, message.index(), has_tools)
            .write(message.bound_to(exchange));
    }

    fn close(&self, out: &mut Json, target: &Target, exchange: &Exchange<'_>) {
        let may_follow = target.habits.caching == Caching::AfterAnyBlock || ends_in_text(exchange);
        if caches(target, exchange) && may_follow {
            out.next(CACHE_POINT);
        }
        messages::close(out);
    }

    fn tools(&self, out: &mut Json, target: &Target, exchange: &Exchange<'_>) {
        if !offers_tools(target, exchange) {
            return;
        }
        target.write_tools(out.next(r#""toolConfig":{"tools":"#), exchange.tools());
        let choice = match (exchange.forced_tool(), target.options.tool_choice) {
            (Some(name), _) => Some(json!({"tool": {"name": name}})),
            (None, ToolChoice::Required) => Some(json!({"any": {}})),
            (None, ToolChoice::Auto | ToolChoice::None) => None,
        };
        out.field_if_some("toolChoice", choice.as_ref()).raw("}");
    }
}

/// Converse has no way to forbid calls. Claude has its own, and any other model is offered no tool.
fn offers_tools(target: &Target, exchange: &Exchange<'_>) -> bool {
    let none = Setting::ToolChoice(ToolChoice::None);
    let must_hide_them = exchange.settings().contains(&none) && !target.habits.is_claude();
    !exchange.tools().is_empty() && !must_hide_them
}

fn model_fields(target: &Target) -> Option<Value> {
    let effort = target.options.effort;
    match target.habits.dial {
        Dial::Claude => claudes_fields(target),
        Dial::ReasoningEffort => Some(json!({"reasoning_effort": effort?})),
        Dial::Nested => Some(json!({"reasoning": {"effort": effort?}})),
        Dial::ReasoningConfig => Some(json!({"reasoning_config": effort?})),
        Dial::Unknown => None,
    }
}

fn claudes_fields(target: &Target) -> Option<Value> {
    let thinking = claude::thinking(target, THINKING);
    let forbids_calls = target.options.tool_choice == ToolChoice::None;
    (forbids_calls || !thinking.is_null()).then(|| {
        json!({
            "thinking": thinking,
            "output_config": claude::effort(target).map(|effort| json!({"effort": effort})),
            "tool_choice": forbids_calls.then(|| json!({"type": "none"})),
        })
    })
}

fn caches(target: &Target, exchange: &Exchange<'_>) -> bool {
    let is_known_to = matches!(
        target.habits.caching,
        Caching::AfterAnyBlock | Caching::AfterText
    );
    let by_default = is_known_to && !exchange.tools().is_empty();
    target.options.prompt_caching.unwrap_or(by_default)
}

/// Whether the last turn holds no results, and ends in the user's text.
fn ends_in_text(exchange: &Exchange<'_>) -> bool {
    let Some(Message::User(content)) = sent(exchange.messages()).next_back() else {
        return false;
    };
    matches!(filled(content).last(), Some(Content::Text(_)))
        && !messages::ends_in_a_turn_with_results(exchange.messages())
}
