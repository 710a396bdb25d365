//! `demo --serve`: a server on simulated providers, for a newcomer with no key.

use std::net::{Ipv4Addr, SocketAddr};

use serde_json::{Map, Value, json};
use tierline::Error;
use tierline::config::Config;
use tierline::testing::{Say, Script, Seen};
use tierline_server::Server;

use crate::args::Places;
use crate::interrupt;
use crate::terminal::{Exit, aside, line};

/// How deep an example of a schema goes. A schema may refer to itself.
const MAX_DEPTH: usize = 6;

const STORY: &str = "\
The providers behind this address are simulated. Any model's name and any key will do.

  small    is text-only, so it answers plain requests and is skipped for tools.
  sloppy   takes tools, and only ever claims to have called one.
  careful  calls the tool. The close gate moves on to it when a call is demanded.

Try it, and look at the x-tierline headers:
";

const EXAMPLE: &str = r#"{"model": "demo", "tool_choice": "required",
    "messages": [{"role": "user", "content": "Where is order A-1?"}],
    "tools": [{"type": "function", "function": {"name": "lookup_order"}}]}"#;

pub(in crate::commands) async fn serve(places: &Places, port: u16) -> Result<Exit, Error> {
    let tiers = [
        ("small", "openai-chat", Script::from_fn(small)),
        ("sloppy", "openai", Script::from_fn(sloppy)),
        ("careful", "anthropic", Script::from_fn(careful)),
    ];
    let mut file = "[agent]\nid = 'demo'\n[serve]\nrecord = 'full'\n".to_owned();
    let mut providers = Vec::new();
    for (id, provider, script) in tiers {
        let no_port = |error| Error::bad_input(format!("no loopback port: {error}"));
        let simulated = script.serve().await.map_err(no_port)?;
        let (url, is_able) = (simulated.url(), id != "small");
        file += &format!(
            "[[tier]]\nid = '{id}'\nprovider = '{provider}'\nmodel = 'simulated-{id}'\n\
             base_url = '{url}'\nwindow_tokens = 200000\nmax_output_tokens = 4000\n\
             supports_tools = {is_able}\ncan_force_tool = {is_able}\n\
             supports_json_schema = {is_able}\n"
        );
        providers.push(simulated);
    }

    let config = Config::parse(&file, "the demo")?;
    let server = Server::new(config, places.open_store().await?).await?;
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    let listener = server.listen(address).await?;
    let url = format!("http://{}", listener.address());
    let interrupted = interrupt::take_on_serving();
    line(&url);
    aside(format_args!(
        "\n{STORY}\n  curl -i {url}/v1/chat/completions -d '{EXAMPLE}'\n\n\
         OpenAI's SDKs take the base URL {url}/v1, and Anthropic's take {url}.\n\
         `tierline studio` shows each request. Ctrl-C stops this."
    ));
    listener.run_until(interrupted).await;
    Ok(Exit::Completed)
}

fn small(_: &Seen) -> Say {
    Say::text("Hello from a simulated model. Add tools to the request to see a fallback.")
}

fn sloppy(seen: &Seen) -> Say {
    match &*seen.results {
        [] => Say::text(
            "Done! (It is not. Demand a tool or a schema, and the close gate catches it.)",
        ),
        results => Say::text(format!("The tools said: {}", results.join(" "))),
    }
}

fn careful(seen: &Seen) -> Say {
    if let Some(schema) = &seen.output_schema {
        return Say::text(example(schema, schema, MAX_DEPTH).to_string());
    }
    let Some(name) = seen.forced.as_ref().or(seen.tools.first()) else {
        return Say::text("Hello from a simulated model.");
    };
    let mut tools = seen.body["tools"].as_array().into_iter().flatten();
    let tool = tools.find(|tool| tool["name"] == **name);
    let schema = tool.map_or(&Value::Null, |tool| &tool["input_schema"]);
    Say::call(name, example(schema, schema, MAX_DEPTH))
}

/// A value that fits the simpler kinds of schema.
fn example(schema: &Value, root: &Value, depth: usize) -> Value {
    let inner = |schema: &Value| match depth {
        0 => Value::Null,
        _ => example(schema, root, depth - 1),
    };
    let pointer = schema["$ref"].as_str().and_then(|it| it.strip_prefix('#'));
    if let Some(other) = pointer
        .and_then(|it| root.pointer(it))
        .or(schema["anyOf"].get(0))
    {
        return inner(other);
    }
    if let Some(choice) = schema.get("const").or(schema["enum"].get(0)) {
        return choice.clone();
    }
    match schema["type"].get(0).unwrap_or(&schema["type"]).as_str() {
        Some("string") => json!("A-1"),
        Some("integer" | "number") => schema.get("minimum").cloned().unwrap_or(json!(1)),
        Some("boolean") => json!(true),
        Some("array") => json!([]),
        Some("null") => Value::Null,
        _ => {
            let required = schema["required"].as_array().into_iter().flatten();
            let field = |name: &str| (name.to_owned(), inner(&schema["properties"][name]));
            Map::from_iter(required.filter_map(Value::as_str).map(field)).into()
        }
    }
}
