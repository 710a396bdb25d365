//! Reading a request in any of the four protocols, as a provider would.

use serde_json::Value;

use super::Seen;

#[derive(Clone, Copy)]
pub(super) enum Protocol {
    Chat,
    Responses,
    Messages,
    Gemini,
}

impl Protocol {
    pub(super) fn of(path: &str) -> Self {
        match path.rsplit('/').next().unwrap_or_default() {
            "responses" => Self::Responses,
            "messages" => Self::Messages,
            last if last.ends_with("enerateContent") => Self::Gemini,
            _ => Self::Chat,
        }
    }
}

pub(super) fn request(protocol: Protocol, body: Value) -> Seen {
    let (system, tools, forced, messages) = match protocol {
        Protocol::Chat => {
            let system = Some(&body["messages"][0]).filter(|first| first["role"] == "system");
            (
                system.map_or(&Value::Null, |first| &first["content"]),
                &body["tools"],
                &body["tool_choice"],
                &body["messages"],
            )
        }
        Protocol::Responses => (
            &body["instructions"],
            &body["tools"],
            &body["tool_choice"],
            &body["input"],
        ),
        Protocol::Messages => (
            &body["system"],
            &body["tools"],
            &body["tool_choice"],
            &body["messages"],
        ),
        Protocol::Gemini => (
            &body["systemInstruction"]["parts"],
            &body["tools"][0]["functionDeclarations"],
            &body["toolConfig"]["functionCallingConfig"]["allowedFunctionNames"][0],
            &body["contents"],
        ),
    };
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
        ..Seen::default()
    };
    items(messages).for_each(|message| read_message(message, &mut seen));
    Seen { body, ..seen }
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
    if results.is_empty() && message["role"] == "user" {
        seen.user.push(text(content));
    }
    seen.results.extend(results);
}

fn result(item: &Value) -> Option<&Value> {
    if item["role"] == "tool" || item["type"] == "tool_result" {
        return item.get("content");
    }
    let holder = item.pointer("/functionResponse/response").unwrap_or(item);
    holder.get("output").or(holder.get("error"))
}

fn name(tool: &Value) -> Option<String> {
    [tool, &tool["name"], &tool["function"]["name"]]
        .into_iter()
        .find_map(Value::as_str)
        .map(str::to_owned)
}

fn text(content: &Value) -> String {
    content
        .as_str()
        .into_iter()
        .chain(items(content).filter_map(|part| part["text"].as_str()))
        .collect()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
