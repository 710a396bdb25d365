//! What must hold for any bytes that a client sends, and for any that are passed back to it.

use std::sync::Arc;

use serde::de::IgnoredAny;
use serde_json::json;
use tierline_providers::host::AnyHost;
use tierline_providers::internal::{self, Codec, Writer};
use tierline_providers::{
    Adapter as _, Api, Capability, Dynamic, HttpModel, Message, ModelSpec, Provider, Reason, Reply,
    Request, Usage,
};

const APIS: [(Api, &str); 3] = [
    (Api::Chat, "openai-chat"),
    (Api::Responses, "openai"),
    (Api::Messages, "anthropic"),
];
const HOSTS: [&str; 7] = [
    "openai-chat",
    "llama.cpp",
    "deepseek",
    "openai",
    "anthropic",
    "gemini",
    "bedrock",
];

/// In each protocol, a request is refused or reaches every host that may be sent it as JSON.
pub fn check_request(body: &[u8]) {
    let recall = |id: &str| {
        Some(
            json!({"role": "assistant", "content": id})
                .to_string()
                .into(),
        )
    };
    for (api, _) in APIS {
        let Ok(received) = internal::receive(api, body, &recall) else {
            continue;
        };
        let (mut request, original) = received.into_request(&[]);
        let is_translatable = internal::check_history(internal::view(&request).messages).is_ok();
        request.extend([Message::user("A notice from the gate.")]);
        for host in HOSTS {
            let model = model(host);
            if is_translatable || original.passes_to(&model.spec()) {
                let issuer = Arc::from(host);
                let exchange = internal::exchange(&request, None, &issuer, false);
                let sent = Codec::of(&model).unwrap().encode(&exchange);
                serde_json::from_slice::<IgnoredAny>(&sent).unwrap();
            }
        }
        let reply = Reply::new().with_text("Hi").with_call("lookup", "{}");
        check_body(
            &Writer::new(original)
                .finish("m", "tier", &reply, Usage::default())
                .text,
        );
    }
}

/// In each protocol, a provider's reply fails or reaches the client well formed, whether it is
/// passed back or translated.
pub fn check_reply(body: &[u8]) {
    for (api, host) in APIS {
        let codec = Codec::of(&model(host)).unwrap();
        for (client_streams, tier_streams) in [(true, true), (true, false), (false, false)] {
            let (request, _) = client_request(api, client_streams);
            let Ok((reply, passed)) = pass(&codec, &request, tier_streams, body) else {
                continue;
            };
            check_body(&passed);
            for (other, _) in APIS {
                let (_, original) = client_request(other, client_streams);
                if original.unwritable_call(&reply).is_none() {
                    let mut writer = Writer::new(original);
                    check_body(&writer.finish("m", "tier", &reply, Usage::default()).text);
                }
            }
        }
    }
}

fn model(host: &str) -> HttpModel<Dynamic, ModelSpec> {
    let spec = ModelSpec::new("m", 1000, 100).with_capability(Capability::ForcedTools);
    Provider::new(host.parse::<AnyHost>().unwrap()).model(spec)
}

fn client_request(api: Api, streams: bool) -> (Request, Arc<internal::Original>) {
    let messages = json!([{"role": "user", "content": "Hi"}]);
    let body = json!({"model": "m", "stream": streams, "messages": messages, "input": messages});
    let mut received = internal::receive(api, body.to_string().as_bytes(), &|_| None).unwrap();
    received.original.is_live = streams;
    received.into_request(&[])
}

/// The reply, and all that its client is sent.
fn pass(
    codec: &Codec,
    request: &Request,
    streamed: bool,
    body: &[u8],
) -> Result<(Reply, String), Reason> {
    let issuer = Arc::from("tier");
    let exchange = internal::exchange(request, None, &issuer, false);
    let decoded = codec.decode(&exchange, streamed, body.chunks(1 + body.len() % 61));
    let mut reply = decoded.map_err(|failure| failure.reason)?;
    let rest = internal::take_written(&mut reply).unwrap_or_default().text;
    let live = internal::progress(&exchange).frames.clone();
    Ok((reply, live + &rest))
}

/// A body is one JSON object, or events that each have one.
fn check_body(body: &str) {
    if body.trim_start().starts_with('{') {
        serde_json::from_str::<IgnoredAny>(body).unwrap();
        return;
    }
    assert!(body.is_empty() || body.ends_with("\n\n"));
    for line in body
        .split(['\n', '\r'])
        .filter(|line| !line.is_empty() && !line.starts_with("event: "))
    {
        let data = line.strip_prefix("data: ").unwrap();
        assert!(data == "[DONE]" || serde_json::from_str::<IgnoredAny>(data).is_ok());
    }
}
