//! A client of each protocol, and a route of simulated tiers to send its requests to.

use std::sync::Arc;

use futures_util::StreamExt as _;
use serde_json::{Value, json};
use tierline::providers::{Capability, Dynamic, HttpModel, ModelSpec, Reply, Request};
use tierline::relay::{Api, ItemCache, ModelRequest, Relay, RelayError, Route, Served};
use tierline::testing::{Script, Server};
use tierline::{Chain, Tier};
use tierline_providers::internal::{self, Codec};

use crate::support::{PROTOCOLS, hosted, lookup_spec, provider, spec};

pub(super) const APIS: [Api; 3] = [Api::Chat, Api::Responses, Api::Messages];
pub(super) const QUESTION: &str = "Where is A-1?";

pub(super) type Model = HttpModel<Dynamic, ModelSpec>;

/// The host that speaks `api`.
pub(super) fn home(api: Api) -> &'static str {
    match api {
        Api::Chat => "openai-chat",
        Api::Responses => "openai",
        _ => "anthropic",
    }
}

pub(super) fn other_hosts(api: Api) -> impl Iterator<Item = &'static str> {
    PROTOCOLS.into_iter().filter(move |host| *host != home(api))
}

pub(super) fn history_field(api: Api) -> &'static str {
    match api {
        Api::Responses => "input",
        _ => "messages",
    }
}

pub(super) fn limit_field(api: Api) -> &'static str {
    match api {
        Api::Chat => "max_completion_tokens",
        Api::Responses => "max_output_tokens",
        _ => "max_tokens",
    }
}

/// A request with one question, and the fields of `more`.
pub(super) fn ask(api: Api, more: Value) -> Value {
    let messages = json!([{"role": "user", "content": QUESTION}]);
    with(
        json!({"model": "route", history_field(api): messages}),
        more,
    )
}

pub(super) fn with(mut request: Value, more: Value) -> Value {
    let more: serde_json::Map<String, Value> = serde_json::from_value(more).unwrap();
    request.as_object_mut().unwrap().extend(more);
    request
}

pub(super) fn streamed(request: Value) -> Value {
    with(request, json!({"stream": true}))
}

/// A request that offers the tools `lookup` and `refund`.
pub(super) fn with_tools(api: Api) -> Value {
    let schema = lookup_spec().schema().clone();
    let tools = ["lookup", "refund"].map(|name| match api {
        Api::Chat => json!({"type": "function", "function": {"name": name, "parameters": schema}}),
        Api::Responses => json!({"type": "function", "name": name, "parameters": schema}),
        _ => json!({"name": name, "input_schema": schema}),
    });
    ask(api, json!({"tools": tools}))
}

/// The same, with a demand for `lookup`.
pub(super) fn demanding(api: Api) -> Value {
    let choice = match api {
        Api::Chat => json!({"type": "function", "function": {"name": "lookup"}}),
        Api::Responses => json!({"type": "function", "name": "lookup"}),
        _ => json!({"type": "tool", "name": "lookup"}),
    };
    with(with_tools(api), json!({"tool_choice": choice}))
}

pub(super) fn under_schema(api: Api, schema: &Value) -> Value {
    let format = json!({"type": "json_schema", "schema": schema});
    match api {
        Api::Chat => {
            json!({"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}})
        }
        Api::Responses => json!({"text": {"format": format}}),
        _ => json!({"output_config": {"format": format}}),
    }
}

/// The next request of a tool loop: the plain reply as it came, and a result for each call.
pub(super) fn answered(api: Api, mut request: Value, got: &Got) -> Value {
    let body = got.json();
    let listed = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let mut more = Vec::new();
    match api {
        Api::Chat => {
            let message = &body["choices"][0]["message"];
            more.push(message.clone());
            for call in listed(&message["tool_calls"]) {
                more.push(json!({"role": "tool", "tool_call_id": call["id"], "content": "Oslo"}));
            }
        }
        Api::Responses => {
            more = listed(&body["output"]);
            for call in more.clone().iter().filter(|it| it["call_id"].is_string()) {
                let kind = format!("{}_output", call["type"].as_str().unwrap());
                more.push(json!({"type": kind, "call_id": call["call_id"], "output": "Oslo"}));
            }
        }
        _ => {
            let calls = listed(&body["content"])
                .into_iter()
                .filter(|it| it["type"] == "tool_use");
            let results = calls.map(
                |it| json!({"type": "tool_result", "tool_use_id": it["id"], "content": "Oslo"}),
            );
            more.push(json!({"role": "assistant", "content": body["content"]}));
            more.push(json!({"role": "user", "content": Vec::from_iter(results)}));
        }
    }
    request[history_field(api)]
        .as_array_mut()
        .unwrap()
        .extend(more);
    request
}

/// Tiers named `t0`, `t1` and so on, with no retries.
#[derive(Default)]
pub(super) struct Gateway {
    chain: Option<Chain>,
    servers: Vec<Server>,
    pub(super) items: ItemCache,
}

impl Gateway {
    pub(super) async fn on(host: &str, script: &Script) -> Self {
        Self::default().then(host, script).await
    }

    /// Adds a tier that can do everything.
    pub(super) async fn then(self, host: &str, script: &Script) -> Self {
        self.then_model(script, |url| able(host, url, Capability::ForcedTools))
            .await
    }

    pub(super) async fn then_model(
        mut self,
        script: &Script,
        model: impl FnOnce(&str) -> Model,
    ) -> Self {
        let server = script.serve().await.unwrap();
        let tier = Tier::new(format!("t{}", self.servers.len()), model(&server.url()));
        self.servers.push(server);
        self.chain = Some(match self.chain.take() {
            None => Chain::new("chain", tier).retries(0),
            Some(chain) => chain.fallback(tier),
        });
        self
    }

    pub(super) fn route(&self) -> Route {
        Route::new("route", self.chain.clone().unwrap()).unwrap()
    }

    pub(super) fn relay(&self, api: Api, request: &Value) -> Relay {
        self.route().relay(self.read(api, request).unwrap())
    }

    pub(super) fn read(&self, api: Api, request: &Value) -> Result<ModelRequest, RelayError> {
        ModelRequest::read(api, request.to_string().as_bytes(), &self.items)
    }

    pub(super) async fn send(&self, api: Api, request: &Value) -> Result<Got, RelayError> {
        send(&self.route(), api, self.read(api, request)?).await
    }
}

pub(super) fn able(host: &str, url: &str, capability: Capability) -> Model {
    let spec = spec(host, capability).with_images(true).with_pdfs(true);
    provider(host, url).model(spec.with_json_schema(true))
}

/// Reads the response as a server would. After output, an error becomes part of the body.
pub(super) async fn send(
    route: &Route,
    api: Api,
    request: ModelRequest,
) -> Result<Got, RelayError> {
    if !request.is_streamed() {
        let (served, body) = route.relay(request).whole().await?;
        return Ok(Got { api, served, body });
    }
    let mut frames = route.relay(request).stream();
    let mut body = frames.next().await.unwrap()?;
    while let Some(frame) = frames.next().await {
        body += &frame.unwrap_or_else(|refusal| frames.error_frame(&refusal));
    }
    let served = frames.served().unwrap().clone();
    Ok(Got { api, served, body })
}

#[derive(Debug)]
pub(super) struct Got {
    pub(super) api: Api,
    pub(super) served: Served,
    pub(super) body: String,
}

impl Got {
    pub(super) fn json(&self) -> Value {
        self.body.parse().unwrap()
    }

    pub(super) fn events(&self) -> Vec<Value> {
        let data = self
            .body
            .lines()
            .filter_map(|line| line.strip_prefix("data: "));
        data.filter(|data| *data != "[DONE]")
            .map(|data| data.parse().unwrap())
            .collect()
    }

    /// The reply, as tierline's own client of that protocol reads it.
    pub(super) fn reply(&self) -> Result<Reply, String> {
        let codec = Codec::of(&hosted(home(self.api), "http://localhost")).unwrap();
        let (request, issuer) = (Request::new("Hi"), Arc::from("client"));
        let exchange = internal::exchange(&request, None, &issuer, false);
        let is_streamed = !self.body.starts_with('{');
        let reply = codec.decode(&exchange, is_streamed, [self.body.as_bytes()]);
        reply.map_err(|failure| failure.message)
    }

    pub(super) fn text(&self) -> String {
        self.reply().unwrap().text()
    }

    /// Each call, as `name arguments`.
    pub(super) fn calls(&self) -> Vec<String> {
        let reply = self.reply().unwrap();
        reply
            .calls()
            .map(|it| format!("{} {}", it.name(), it.arguments()))
            .collect()
    }

    /// Each fallback, as `tier=reason`.
    pub(super) fn fallbacks(&self) -> Vec<String> {
        let fallbacks = self.served.fallbacks.iter();
        fallbacks
            .map(|it| format!("{}={}", it.tier, it.reason))
            .collect()
    }
}

/// The body of a script's latest request.
pub(super) fn sent(script: &Script) -> Value {
    script.requests().pop().unwrap().body
}
