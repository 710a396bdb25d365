//! Reading a request in any protocol, as a provider would.

use serde_json::Value;

use super::Seen;

#[derive(Clone, Copy)]
pub(super) enum Protocol {
    Chat,
    Responses,
    Messages,
    Gemini,
    #[cfg(feature = "bedrock")]
    Converse,
}

impl Protocol {
    pub(super) fn of(path: &str) -> Self {
        let last = path.rsplit('/').next().unwrap_or_default();
        match last.rsplit(':').next().unwrap_or_default() {
            "responses" => Self::Responses,
            "messages" | "rawPredict" | "streamRawPredict" => Self::Messages,
            "generateContent" | "streamGenerateContent" => Self::Gemini,
            #[cfg(feature = "bedrock")]
            "converse" | "converse-stream" => Self::Converse,
            _ => Self::Chat,
        }
    }
}

/// Where a protocol keeps each part of a request.
struct Parts<'a> {
    system: &'a Value,
    tools: &'a Value,
    forced: &'a Value,
    messages: &'a Value,
}

fn parts(protocol: Protocol, body: &Value) -> Parts<'_> {
    let usual = Parts {
        system: &body["system"],
        tools: &body["tools"],
        forced: &body["tool_choice"],
        messages: &body["messages"],
    };
    let first = &body["messages"][0];
    match protocol {
        Protocol::Chat if first["role"] == "system" => Parts {
            system: &first["content"],
            ..usual
        },
        Protocol::Chat | Protocol::Messages => usual,
        Protocol::Responses if body["input"][0]["role"] == "developer" => Parts {
            system: &body["input"][0]["content"],
            messages: &body["input"],
            ..usual
        },
        Protocol::Responses => Parts {
            system: &body["instructions"],
            messages: &body["input"],
            ..usual
        },
        Protocol::Gemini => Parts {
            system: &body["systemInstruction"]["parts"],
            tools: &body["tools"][0]["functionDeclarations"],
            forced: &body["toolConfig"]["functionCallingConfig"]["allowedFunctionNames"][0],
            messages: &body["contents"],
        },
        #[cfg(feature = "bedrock")]
        Protocol::Converse => Parts {
            tools: &body["toolConfig"]["tools"],
            forced: &body["toolConfig"]["toolChoice"]["tool"],
            ..usual
        },
    }
}

pub(super) fn request(protocol: Protocol, body: Value) -> Seen {
    let Parts {
        system,
        tools,
        forced,
        messages,
    } = parts(protocol, &body);
    let tools: Vec<String> = items(tools).filter_map(name).collect();
    let forced = if forced == "required" {
        tools.first().cloned()
    } else {
        name(forced)
    };
    let mut seen = Seen {
        system: text(system),
        tools,
        forced,
        output_schema: output_schema(&body),
        max_output_tokens: output_limit(&body),
        ..Seen::default()
    };
    for message in items(messages) {
        read_message(message, &mut seen);
    }
    Seen { body, ..seen }
}

fn output_schema(body: &Value) -> Option<Value> {
    if let Some(converses) = body.pointer("/outputConfig/textFormat/structure/jsonSchema/schema") {
        return converses.as_str()?.parse().ok();
    }
    let places = [
        "/response_format/json_schema/schema",
        "/text/format/schema",
        "/output_config/format/schema",
        "/generationConfig/responseJsonSchema",
    ];
    places.iter().find_map(|place| body.pointer(place)).cloned()
}

fn output_limit(body: &Value) -> Option<u32> {
    let places = [
        "/max_tokens",
        "/max_completion_tokens",
        "/max_output_tokens",
        "/generationConfig/maxOutputTokens",
        "/inferenceConfig/maxTokens",
    ];
    let limit = places.iter().find_map(|place| body.pointer(place))?;
    limit.as_u64()?.try_into().ok()
}

fn read_message(message: &Value, seen: &mut Seen) {
    let content = message
        .get("content")
        .or(message.get("parts"))
        .unwrap_or(&Value::Null);
    let results: Vec<String> = items(content)
        .chain([message])
        .filter_map(result)
        .map(text)
        .collect();
    // In Converse the user's text may share a message with results.
    let said = text(content);
    if message["role"] == "user" && (results.is_empty() || !said.is_empty()) {
        seen.user.push(said);
    }
    seen.results.extend(results);
}

fn result(item: &Value) -> Option<&Value> {
    if item["role"] == "tool" || item["type"] == "tool_result" {
        return item.get("content");
    }
    if let Some(result) = item.get("toolResult") {
        return result.get("content");
    }
    let holder = item.pointer("/functionResponse/response").unwrap_or(item);
    holder.get("output").or(holder.get("error"))
}

fn name(tool: &Value) -> Option<String> {
    let holders = [tool, &tool["function"], &tool["toolSpec"]];
    let names = holders.map(|holder| &holder["name"]);
    [tool]
        .into_iter()
        .chain(names)
        .find_map(Value::as_str)
        .map(str::to_owned)
}

fn text(content: &Value) -> String {
    match content.as_str() {
        Some(text) => text.to_owned(),
        None => items(content)
            .filter_map(|part| part["text"].as_str())
            .collect(),
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().map_or(&[][..], Vec::as_slice).iter()
}
