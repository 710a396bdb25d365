//! What must hold for any request that a client sends.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};
use tierline::relay::Api;
use tierline_providers::internal::{self, Codec, check_history};

use super::client::*;
use crate::support::{PROTOCOLS, hosted, seeded};

/// A request with most of what its protocol has.
fn rich(api: Api) -> Value {
    let id = "call_tlp00000000abcdefgh";
    let history = match api {
        Api::Chat => json!([
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}}]},
            {"role": "assistant", "reasoning_content": "Hm.", "tool_calls": [{"id": id, "function": {"name": "lookup", "arguments": "{}"}}]},
            {"role": "tool", "tool_call_id": id, "content": "Oslo"},
        ]),
        Api::Responses => json!([
            {"role": "user", "content": [{"type": "input_file", "file_data": "AA"}]},
            {"type": "reasoning", "id": id, "encrypted_content": "tlm00000000_e30="},
            {"type": "function_call", "call_id": id, "name": "lookup", "arguments": "{}"},
            {"type": "function_call_output", "call_id": id, "output": [{"type": "input_text", "text": "Oslo"}]},
        ]),
        _ => json!([
            {"role": "user", "content": "Hi"},
            {"role": "assistant", "content": [
                {"type": "thinking", "thinking": "Hm.", "signature": "tlp00000000_s"},
                {"type": "tool_use", "id": id, "name": "lookup", "input": {}},
            ]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": [{"type": "text", "text": "Oslo"}]}]},
        ]),
    };
    let more =
        json!({history_field(api): history, limit_field(api): 50, "top_p": 0.5, "stream": true});
    with(
        with(demanding(api), more),
        under_schema(api, &json!({"type": "object"})),
    )
}

fn pointers(value: &Value, at: &str, all: &mut Vec<String>) {
    let inner: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(name, it)| (name.clone(), it)).collect(),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .map(|(n, it)| (n.to_string(), it))
            .collect(),
        _ => Vec::new(),
    };
    for (name, value) in inner {
        all.push(format!("{at}/{name}"));
        pointers(value, &format!("{at}/{name}"), all);
    }
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn a_request_is_refused_or_reaches_every_host_as_json(
        api in prop::sample::select(&APIS[..]),
        changes in prop::collection::vec(any::<(Index, Index)>(), 1..4),
    ) {
        let mut request = rich(api);
        for (place, choice) in changes {
            let mut all = Vec::new();
            pointers(&request, "", &mut all);
            let mut values = vec![json!(null), json!(-1), json!(1e300), json!("é\n\""), json!([]), json!({}), json!([[]])];
            values.push(request.pointer(choice.get::<String>(&all)).unwrap().clone());
            *request.pointer_mut(place.get::<String>(&all)).unwrap() = choice.get(&values).clone();
        }
        let Ok(received) = internal::receive(api, request.to_string().as_bytes(), &|_| None) else {
            return Ok(());
        };
        let (request, _) = received.into_request(&[]);
        let is_translatable = check_history(internal::view(&request).messages).is_ok();
        for host in PROTOCOLS.into_iter().filter(|host| is_translatable || *host == home(api)) {
            let codec = Codec::of(&hosted(host, "http://localhost")).unwrap();
            let issuer = Arc::from(host);
            let body = codec.encode(&internal::exchange(&request, None, &issuer, false));
            prop_assert!(serde_json::from_slice::<Value>(&body).unwrap().is_object());
        }
    }
}
