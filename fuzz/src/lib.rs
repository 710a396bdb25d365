//! What must hold for any bytes that a provider sends.

pub mod inbound;

use std::sync::Arc;

use serde_json::json;
use tierline_providers::host::AnyHost;
use tierline_providers::internal::{self, Codec};
use tierline_providers::{
    Capability, Message, ModelSpec, Provider, Reason, Reply, Request, ToolResult, ToolSpec,
};

/// Decodes `body` as a stream at two splits, and as a plain reply.
pub fn check(host: &str, body: &[u8]) {
    let spec = ModelSpec::new("m", 1000, 100).with_capability(Capability::ForcedTools);
    let codec = Codec::of(&Provider::new(host.parse::<AnyHost>().unwrap()).model(spec)).unwrap();
    let whole = decode(&codec, body, true, usize::MAX);
    assert_eq!(
        whole,
        decode(&codec, body, true, 1 + body.len() % 7),
        "the split changed the result"
    );
    for reply in [whole, decode(&codec, body, false, usize::MAX)]
        .into_iter()
        .flatten()
    {
        replay(&codec, reply);
    }
}

fn decode(codec: &Codec, body: &[u8], streamed: bool, chunk_size: usize) -> Result<Reply, Reason> {
    let (request, issuer) = (Request::new("Hi"), Arc::from("tier"));
    let exchange = internal::exchange(&request, None, &issuer, true);
    codec
        .decode(&exchange, streamed, body.chunks(chunk_size))
        .map_err(|failure| failure.reason)
}

/// Whatever was accepted can be stored, read again, and sent back as JSON.
fn replay(codec: &Codec, mut reply: Reply) {
    let tool = ToolSpec::new("lookup", "", json!({"type": "object"}));
    let (mut request, issuer) = (Request::new("Hi").tools([tool]), Arc::from("tier"));
    internal::adopt(
        &mut reply,
        &internal::exchange(&request, None, &issuer, false),
    );
    assert_eq!(
        reply,
        serde_json::from_str(&serde_json::to_string(&reply).unwrap()).unwrap()
    );
    let results = reply
        .calls()
        .map(|call| ToolResult::output(call, "ok"))
        .collect();
    request.extend([reply.into(), Message::Tool(results)]);
    let body = codec.encode(&internal::exchange(&request, None, &issuer, false));
    serde_json::from_slice::<serde::de::IgnoredAny>(&body).unwrap();
}
