//! The keys of the file.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, json};
use toml::Spanned;

use super::Maybe as _;
use crate::Tool;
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
    #[serde(default)]
    pub(super) mcp: Vec<Spanned<McpTable>>,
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

/// Declares tables that also take the keys which set a tool's gates. `serde(flatten)` would do, but
/// its errors name neither the key nor the line.
macro_rules! tables_with_gates {
    ($(struct $name:ident { $($own_keys:tt)* })*) => {$(
        #[derive(Clone, Deserialize)]
        #[serde(deny_unknown_fields)]
        #[cfg_attr(not(feature = "mcp"), allow(dead_code))]
        pub(super) struct $name {
            $($own_keys)*
            #[serde(default, deserialize_with = "duration")]
            timeout: Option<Duration>,
            grant: Option<String>,
            scope: Option<String>,
            failure_mode: Option<String>,
            approval: Option<Approval>,
            #[serde(default, deserialize_with = "duration")]
            approval_expires_after: Option<Duration>,
            idempotent: Option<bool>,
        }

        #[cfg_attr(not(feature = "mcp"), allow(dead_code))]
        impl $name {
            /// Sets the gates that the table has keys for, and leaves the others as they are.
            pub(super) fn gate(&self, mut tool: Tool) -> Tool {
                tool.info.idempotent = self.idempotent.unwrap_or(tool.info.idempotent);
                tool.maybe(self.timeout, Tool::timeout)
                    .maybe(self.grant.clone(), Tool::grant)
                    .maybe(self.scope.clone(), Tool::scope)
                    .maybe(self.failure_mode.clone(), Tool::failure_mode)
                    .maybe(self.approval, Tool::approval)
                    .maybe(self.approval_expires_after, Tool::approval_expires_after)
            }
        }
    )*};
}

tables_with_gates! {
    struct ToolTable {
        pub(super) id: String,
        #[serde(default)]
        pub(super) description: String,
        pub(super) effect: Effect,
        #[serde(default = "no_arguments")]
        pub(super) input: Value,
        pub(super) command: Vec<String>,
    }

    struct McpTable {
        pub(super) id: String,
        pub(super) command: Vec<String>,
        #[serde(default, deserialize_with = "duration")]
        pub(super) start_timeout: Option<Duration>,
        #[serde(default)]
        pub(super) prefix: String,
        pub(super) only: Option<Vec<String>>,
        pub(super) effect: Option<Effect>,
        #[serde(default)]
        pub(super) tool: BTreeMap<String, McpToolTable>,
    }

    struct McpToolTable {
        pub(super) effect: Option<Effect>,
    }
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
        D::Error::custom(format!(
            r#"expected a duration such as "250ms" or "10s": {cause}"#
        ))
    };
    let text = String::deserialize(deserializer).map_err(|_| expected(&"this is not a string"))?;
    humantime::parse_duration(&text)
        .map(Some)
        .map_err(|error| expected(&error))
}

fn host<'de, D: Deserializer<'de>>(deserializer: D) -> Result<AnyHost, D::Error> {
    String::deserialize(deserializer)?
        .parse()
        .map_err(D::Error::custom)
}
