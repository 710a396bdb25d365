//! The keys of the file.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, json};
use toml::Spanned;

use crate::providers::Effort;
use crate::providers::host::AnyHost;
use crate::record::Effect;
use crate::tool::Approval;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    pub(super) chain: Option<Spanned<ChainTable>>,
    #[serde(default)]
    pub(super) tier: Vec<Spanned<TierTable>>,
    #[serde(default)]
    pub(super) agent: AgentTable,
    #[serde(default)]
    pub(super) tool: Vec<Spanned<ToolTable>>,
    pub(super) deliverable: Option<Spanned<DeliverableTable>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ChainTable {
    pub(super) id: Option<String>,
    pub(super) retries: Option<u32>,
    pub(super) retry_budget: Option<u32>,
    #[serde(deserialize_with = "duration")]
    pub(super) backoff: Option<Duration>,
    #[serde(deserialize_with = "duration")]
    pub(super) max_retry_wait: Option<Duration>,
    #[serde(deserialize_with = "duration")]
    pub(super) connect_timeout: Option<Duration>,
    #[serde(deserialize_with = "duration")]
    pub(super) first_output_timeout: Option<Duration>,
    #[serde(deserialize_with = "duration")]
    pub(super) idle_timeout: Option<Duration>,
    #[serde(deserialize_with = "duration")]
    pub(super) attempt_timeout: Option<Duration>,
    pub(super) breaker_failures: Option<u32>,
    #[serde(deserialize_with = "duration")]
    pub(super) breaker_cooldown: Option<Duration>,
    #[serde(deserialize_with = "duration")]
    pub(super) hedge_after: Option<Duration>,
    pub(super) fall_back_on_content_filter: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TierTable {
    pub(super) id: String,
    #[serde(deserialize_with = "host")]
    pub(super) provider: AnyHost,
    pub(super) model: String,
    pub(super) base_url: Option<String>,
    pub(super) api_key_env: Option<String>,
    pub(super) weight: Option<u32>,
    #[serde(default)]
    pub(super) endpoint: Vec<EndpointTable>,
    pub(super) supports_tools: Option<bool>,
    pub(super) can_force_tool: Option<bool>,
    pub(super) supports_images: Option<bool>,
    pub(super) supports_pdfs: Option<bool>,
    pub(super) window_tokens: Option<u32>,
    pub(super) max_output_tokens: Option<u32>,
    pub(super) price: Option<PriceTable>,
    pub(super) stream: Option<bool>,
    pub(super) temperature: Option<f64>,
    pub(super) top_p: Option<f64>,
    pub(super) reasoning: Option<Effort>,
    pub(super) thinking_budget: Option<u32>,
    pub(super) prompt_caching: Option<bool>,
    #[serde(default)]
    pub(super) headers: BTreeMap<String, String>,
    #[serde(default)]
    pub(super) body: Map<String, Value>,
    pub(super) max_concurrency: Option<usize>,
    #[serde(default, deserialize_with = "duration")]
    pub(super) max_queue_wait: Option<Duration>,
    #[serde(default, deserialize_with = "duration")]
    pub(super) max_wait: Option<Duration>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct EndpointTable {
    pub(super) base_url: Option<String>,
    pub(super) api_key_env: Option<String>,
    pub(super) weight: Option<u32>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PriceTable {
    pub(super) input: f64,
    pub(super) output: f64,
    pub(super) cached_input: Option<f64>,
    pub(super) cache_write: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct AgentTable {
    pub(super) id: Option<String>,
    pub(super) prompt: String,
    pub(super) max_steps: Option<u32>,
    pub(super) max_tool_calls: Option<usize>,
    pub(super) max_tokens: Option<u64>,
    pub(super) max_cost: Option<f64>,
    #[serde(deserialize_with = "duration")]
    pub(super) turn_timeout: Option<Duration>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ToolTable {
    pub(super) id: String,
    #[serde(default)]
    pub(super) description: String,
    pub(super) effect: Effect,
    #[serde(default = "no_arguments")]
    pub(super) input: Value,
    pub(super) command: Vec<String>,
    #[serde(default, deserialize_with = "duration")]
    pub(super) timeout: Option<Duration>,
    pub(super) grant: Option<String>,
    pub(super) scope: Option<String>,
    pub(super) failure_mode: Option<String>,
    pub(super) approval: Option<Approval>,
    #[serde(default, deserialize_with = "duration")]
    pub(super) approval_expires_after: Option<Duration>,
    #[serde(default)]
    pub(super) idempotent: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct DeliverableTable {
    pub(super) id: String,
    #[serde(default)]
    pub(super) description: String,
    pub(super) input: Value,
    pub(super) recovery_rounds: Option<u32>,
}

fn no_arguments() -> Value {
    json!({"type": "object"})
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    let expected = |cause: &dyn std::fmt::Display| {
        D::Error::custom(format!(r#"expected a duration such as "250ms" or "10s": {cause}"#))
    };
    let text = String::deserialize(deserializer).map_err(|_| expected(&"this is not a string"))?;
    humantime::parse_duration(&text).map(Some).map_err(|error| expected(&error))
}

fn host<'de, D: Deserializer<'de>>(deserializer: D) -> Result<AnyHost, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
}
