//! The floor: HTTP alone, with bodies encoded beforehand and replies left unparsed.

use anyhow::Result;
use bytes::Bytes;
use futures_util::future::LocalBoxFuture;
use reqwest::header::CONTENT_TYPE;
use reqwest::{ClientBuilder, Url};
use serde_json::json;

use super::{Client, Outcome};
use crate::stub::replies;
use crate::workload::{API_KEY, MODEL, SYSTEM_PROMPT, TOOLS, USER_MESSAGE, Workload};

pub struct Bare {
    http: reqwest::Client,
    url: Url,
    bodies: Vec<Bytes>,
}

impl Bare {
    pub fn new(http: ClientBuilder, base_url: &str, workload: Workload) -> Result<Self> {
        let url = format!("{base_url}/chat/completions").parse()?;
        Ok(Self {
            http: http.build()?,
            url,
            bodies: request_bodies(workload),
        })
    }
}

impl Client for Bare {
    fn turn(&self) -> LocalBoxFuture<'_, Result<Outcome>> {
        Box::pin(async {
            let mut received = 0;
            for body in &self.bodies {
                let request = self.http.post(self.url.clone()).bearer_auth(API_KEY);
                let request = request
                    .header(CONTENT_TYPE, "application/json")
                    .body(body.clone());
                let mut response = request.send().await?.error_for_status()?;
                while let Some(chunk) = response.chunk().await? {
                    received += chunk.len();
                }
            }
            Ok(Outcome::ReplyBytes(received))
        })
    }
}

/// Every request of a turn, each with one more tool call and result than the last.
fn request_bodies(workload: Workload) -> Vec<Bytes> {
    let tools = TOOLS.map(|tool| {
        let function =
            json!({ "name": tool.name, "description": tool.description, "parameters": tool.parameters() });
        json!({ "type": "function", "function": function })
    });
    let result = workload.toolbox().result;
    let mut messages = vec![
        json!({ "role": "system", "content": *SYSTEM_PROMPT }),
        json!({ "role": "user", "content": USER_MESSAGE }),
    ];
    let mut bodies = Vec::new();
    for step in 0..workload.script.model_calls() {
        let body = json!({ "model": MODEL, "stream": workload.streamed, "messages": messages, "tools": tools });
        bodies.push(body.to_string().into());

        let call = replies::tool_call(step);
        messages.push(json!({ "role": "assistant", "tool_calls": [call] }));
        messages.push(json!({ "role": "tool", "tool_call_id": call["id"], "content": result }));
    }
    bodies
}
