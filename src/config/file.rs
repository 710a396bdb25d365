//! The keys of the file.
//!
//! A key that a table must have is an `Option` too. Where it is `None`, a mistake has been
//! reported, and the rest of the table is still checked. An `offset` is where a table starts.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::Maybe as _;
use super::budgets::BudgetTable;
use super::clients::ClientTable;
use super::serving::{RouteTable, ServeTable};
use super::table::Table;
use crate::Tool;
use crate::agent::WhenFull;
use crate::providers::host::AnyHost;
use crate::providers::{Auth, Effort, Price};
use crate::record::Effect;
use crate::tool::Approval;

/// What a tier must say of a model that the catalog does not know.
const DECLARATIONS: [&str; 4] = [
    "supports_tools",
    "can_force_tool",
    "window_tokens",
    "max_output_tokens",
];

pub(super) struct File {
    pub(super) chain: ChainTable,
    pub(super) tiers: Vec<TierTable>,
    pub(super) agent: AgentTable,
    pub(super) tools: Vec<ToolTable>,
    pub(super) servers: Vec<McpTable>,
    pub(super) deliverable: Option<DeliverableTable>,
    pub(super) budgets: Vec<BudgetTable>,
    pub(super) serve: ServeTable,
    pub(super) routes: Vec<RouteTable>,
    pub(super) clients: Vec<ClientTable>,
}

impl File {
    pub(super) fn read(top: &mut Table<'_>) -> Self {
        Self {
            chain: top.table("chain", ChainTable::read).unwrap_or_default(),
            tiers: top.tables("tier", TierTable::read),
            agent: top.table("agent", AgentTable::read).unwrap_or_default(),
            tools: top.tables("tool", ToolTable::read),
            servers: top.tables("mcp", McpTable::read),
            deliverable: top.table("deliverable", DeliverableTable::read),
            budgets: top.tables("budget", BudgetTable::read),
            serve: top.table("serve", ServeTable::read).unwrap_or_default(),
            routes: top.tables("route", RouteTable::read),
            clients: top.tables("client", ClientTable::read),
        }
    }
}

#[derive(Default)]
pub(super) struct ChainTable {
    pub(super) offset: usize,
    pub(super) id: Option<String>,
    pub(super) needs: Vec<Medium>,
    pub(super) is_shared: bool,
    pub(super) retries: Option<u32>,
    pub(super) retry_budget: Option<u32>,
    pub(super) backoff: Option<Duration>,
    pub(super) max_retry_wait: Option<Duration>,
    pub(super) connect_timeout: Option<Duration>,
    pub(super) first_output_timeout: Option<Duration>,
    pub(super) idle_timeout: Option<Duration>,
    pub(super) attempt_timeout: Option<Duration>,
    pub(super) reader_timeout: Option<Duration>,
    pub(super) breaker_failures: Option<u32>,
    pub(super) breaker_cooldown: Option<Duration>,
    pub(super) hedge_after: Option<Duration>,
    pub(super) fall_back_on_content_filter: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Medium {
    Images,
    Pdfs,
}

impl ChainTable {
    pub(super) fn read(table: &mut Table<'_>) -> Self {
        Self {
            offset: table.offset(),
            id: table.get("id"),
            needs: table.get("needs").unwrap_or_default(),
            is_shared: table.get("shared").unwrap_or(false),
            retries: table.get("retries"),
            retry_budget: table.get("retry_budget"),
            backoff: table.duration("backoff"),
            max_retry_wait: table.duration("max_retry_wait"),
            connect_timeout: table.duration("connect_timeout"),
            first_output_timeout: table.time_limit("first_output_timeout"),
            idle_timeout: table.time_limit("idle_timeout"),
            attempt_timeout: table.time_limit("attempt_timeout"),
            reader_timeout: table.time_limit("reader_timeout"),
            breaker_failures: table.count("breaker_failures"),
            breaker_cooldown: table.duration("breaker_cooldown"),
            hedge_after: table.duration("hedge_after"),
            fall_back_on_content_filter: table.get("fall_back_on_content_filter"),
        }
    }
}

pub(super) struct TierTable {
    pub(super) offset: usize,
    pub(super) id: Option<String>,
    pub(super) provider: Option<AnyHost>,
    pub(super) model: Option<String>,
    pub(super) served_as: Option<String>,
    pub(super) own_endpoint: EndpointTable,
    pub(super) other_endpoints: Vec<EndpointTable>,
    /// Those of the [`DECLARATIONS`] that it lacks.
    pub(super) undeclared: Vec<&'static str>,
    pub(super) supports_tools: Option<bool>,
    pub(super) can_force_tool: Option<bool>,
    pub(super) supports_json_schema: Option<bool>,
    pub(super) supports_images: Option<bool>,
    pub(super) supports_pdfs: Option<bool>,
    pub(super) window_tokens: Option<u32>,
    pub(super) max_output_tokens: Option<u32>,
    pub(super) price: Option<Price>,
    pub(super) stream: Option<bool>,
    pub(super) temperature: Option<f64>,
    pub(super) top_p: Option<f64>,
    pub(super) reasoning: Option<Effort>,
    pub(super) thinking_budget: Option<u32>,
    pub(super) prompt_caching: Option<bool>,
    pub(super) headers: BTreeMap<String, String>,
    pub(super) body: BTreeMap<String, Value>,
    pub(super) max_concurrency: Option<usize>,
    pub(super) requests_per_minute: Option<u64>,
    pub(super) tokens_per_minute: Option<u64>,
    pub(super) max_queue_wait: Option<Duration>,
    pub(super) max_wait: Option<Duration>,
}

impl TierTable {
    fn read(table: &mut Table<'_>) -> Self {
        let host = |name: String| name.parse::<AnyHost>().map_err(|error| error.to_string());
        let mut undeclared = DECLARATIONS.to_vec();
        undeclared.retain(|key| !table.has(key));
        Self {
            offset: table.offset(),
            id: table.require("id"),
            provider: table.insist_on("provider").convert("provider", host),
            model: table.require("model"),
            served_as: table.get("served_as"),
            own_endpoint: EndpointTable::read(table),
            other_endpoints: table.tables("endpoint", EndpointTable::read),
            undeclared,
            supports_tools: table.get("supports_tools"),
            can_force_tool: table.get("can_force_tool"),
            supports_json_schema: table.get("supports_json_schema"),
            supports_images: table.get("supports_images"),
            supports_pdfs: table.get("supports_pdfs"),
            window_tokens: table.count("window_tokens"),
            max_output_tokens: table.count("max_output_tokens"),
            price: table.table("price", price),
            stream: table.get("stream"),
            temperature: table.get("temperature"),
            top_p: table.get("top_p"),
            reasoning: table.choice("reasoning"),
            thinking_budget: table.get("thinking_budget"),
            prompt_caching: table.get("prompt_caching"),
            headers: table.map("headers", Table::get),
            body: table.map("body", Table::get),
            max_concurrency: table.count("max_concurrency"),
            requests_per_minute: table.count("requests_per_minute"),
            tokens_per_minute: table.count("tokens_per_minute"),
            max_queue_wait: table.duration("max_queue_wait"),
            max_wait: table.duration("max_wait"),
        }
    }
}

fn price(table: &mut Table<'_>) -> Price {
    let input = table.require("input").unwrap_or_default();
    let output = table.require("output").unwrap_or_default();
    let cached_input = table.get("cached_input").unwrap_or(input);
    let cache_write = table.get("cache_write").unwrap_or(input);
    Price::new(input, output).with_cache(cached_input, cache_write)
}

#[derive(Clone, PartialEq)]
pub(super) struct EndpointTable {
    pub(super) base_url: Option<String>,
    pub(super) region: Option<String>,
    pub(super) project: Option<String>,
    pub(super) auth: Option<Auth>,
    pub(super) api_key_env: Option<String>,
    pub(super) api_key_command: Option<Vec<String>>,
    pub(super) api_key_ttl: Option<Duration>,
    pub(super) weight: u32,
}

impl EndpointTable {
    pub(super) fn has_key(&self) -> bool {
        self.api_key_env.is_some() || self.api_key_command.is_some()
    }

    fn read(table: &mut Table<'_>) -> Self {
        let words = |words: Vec<String>| {
            if words.is_empty() {
                Err("it must name a program".to_owned())
            } else {
                Ok(words)
            }
        };
        if table.has("api_key_command") {
            table.forbid("api_key_env", "api_key_command takes its place");
        } else {
            table.forbid("api_key_ttl", "it needs an api_key_command");
        }
        Self {
            base_url: table.get("base_url"),
            region: table.get("region"),
            project: table.get("project"),
            auth: table.choice("auth"),
            api_key_env: table.get("api_key_env"),
            api_key_command: table.convert("api_key_command", words),
            api_key_ttl: table.duration("api_key_ttl"),
            weight: table.count("weight").unwrap_or(1),
        }
    }
}

#[derive(Default)]
pub(super) struct AgentTable {
    pub(super) offset: usize,
    id: Option<String>,
    pub(super) prompt: String,
    pub(super) max_steps: Option<u32>,
    pub(super) max_tool_calls: Option<usize>,
    pub(super) max_repeats: Option<u32>,
    pub(super) max_tokens: Option<u64>,
    pub(super) max_cost: Option<f64>,
    pub(super) turn_timeout: Option<Duration>,
    pub(super) lease: Option<Duration>,
    pub(super) recover_within: Option<Duration>,
    pub(super) when_full: Option<WhenFull>,
    pub(super) compact_at_tokens: Option<u64>,
}

impl AgentTable {
    fn read(table: &mut Table<'_>) -> Self {
        Self {
            offset: table.offset(),
            id: table.get("id"),
            prompt: table.get("prompt").unwrap_or_default(),
            max_steps: table.count("max_steps"),
            max_tool_calls: table.get("max_tool_calls"),
            max_repeats: table.count("max_repeats"),
            max_tokens: table.get("max_tokens"),
            max_cost: table.get("max_cost"),
            turn_timeout: table.time_limit("turn_timeout"),
            lease: table.time_limit("lease"),
            recover_within: table.time_limit("recover_within"),
            when_full: table.choice("when_full"),
            compact_at_tokens: table.count("compact_at_tokens"),
        }
    }

    pub(super) fn id(&self) -> &str {
        self.id.as_deref().unwrap_or("assistant")
    }
}

pub(super) struct ToolTable {
    pub(super) offset: usize,
    pub(super) id: Option<String>,
    pub(super) description: String,
    pub(super) effect: Option<Effect>,
    pub(super) input: Value,
    pub(super) is_supplied: bool,
    pub(super) command: Option<Vec<String>>,
    pub(super) output: OutputKind,
    pub(super) gates: Gates,
}

/// What a tool gives.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum OutputKind {
    #[default]
    Text,
    /// Text, images and PDFs.
    Content,
}

/// The keys that are about running or approving a call.
const NOT_FOR_SUPPLIED: [&str; 6] = [
    "command",
    "output",
    "timeout",
    "idempotent",
    "approval",
    "approval_expires_after",
];

impl ToolTable {
    fn read(table: &mut Table<'_>) -> Self {
        let is_supplied = table.get("supplied").unwrap_or(false);
        if is_supplied {
            for key in NOT_FOR_SUPPLIED {
                table.forbid(key, "a supplied tool does not take this key");
            }
        } else {
            table.insist_on("command");
        }
        Self {
            offset: table.offset(),
            id: table.require("id"),
            description: table.get("description").unwrap_or_default(),
            effect: table.insist_on("effect").choice("effect"),
            input: table.get("input").unwrap_or_else(any_object),
            is_supplied,
            command: table.get("command"),
            output: table.get("output").unwrap_or_default(),
            gates: Gates::read(table),
        }
    }
}

#[cfg_attr(not(feature = "mcp"), expect(dead_code))]
pub(super) struct McpTable {
    pub(super) offset: usize,
    pub(super) id: Option<String>,
    pub(super) command: Option<Vec<String>>,
    pub(super) url: Option<String>,
    pub(super) api_key_env: Option<String>,
    pub(super) start_timeout: Option<Duration>,
    pub(super) output: OutputKind,
    pub(super) prefix: String,
    pub(super) only: Option<Vec<String>>,
    pub(super) for_all_tools: McpToolTable,
    pub(super) tools: BTreeMap<String, McpToolTable>,
}

impl McpTable {
    fn read(table: &mut Table<'_>) -> Self {
        if !table.has("url") {
            table.insist_on("command");
        }
        Self {
            offset: table.offset(),
            id: table.require("id"),
            command: table.get("command"),
            url: table.get("url"),
            api_key_env: table.get("api_key_env"),
            start_timeout: table.time_limit("start_timeout"),
            output: table.get("output").unwrap_or_default(),
            prefix: table.get("prefix").unwrap_or_default(),
            only: table.get("only"),
            for_all_tools: McpToolTable::read(table),
            tools: table.map("tool", |tools, name| tools.table(name, McpToolTable::read)),
        }
    }
}

#[cfg_attr(not(feature = "mcp"), expect(dead_code))]
pub(super) struct McpToolTable {
    pub(super) offset: usize,
    pub(super) effect: Option<Effect>,
    pub(super) gates: Gates,
}

impl McpToolTable {
    fn read(table: &mut Table<'_>) -> Self {
        Self {
            offset: table.offset(),
            effect: table.choice("effect"),
            gates: Gates::read(table),
        }
    }
}

/// The keys that every kind of tool takes.
pub(super) struct Gates {
    timeout: Option<Duration>,
    grant: Option<String>,
    scope: Option<String>,
    failure_mode: Option<String>,
    approval: Option<Approval>,
    approval_expires_after: Option<Duration>,
    idempotent: Option<bool>,
}

impl Gates {
    fn read(table: &mut Table<'_>) -> Self {
        Self {
            timeout: table.time_limit("timeout"),
            grant: table.get("grant"),
            scope: table.get("scope"),
            failure_mode: table.get("failure_mode"),
            approval: table.choice("approval"),
            approval_expires_after: table.duration("approval_expires_after"),
            idempotent: table.get("idempotent"),
        }
    }

    /// Sets the gates that the table has keys for, and leaves the others as they are.
    pub(super) fn apply(&self, mut tool: Tool) -> Tool {
        tool.info.idempotent = self.idempotent.unwrap_or(tool.info.idempotent);
        tool.maybe(self.timeout, Tool::timeout)
            .maybe(self.grant.clone(), Tool::grant)
            .maybe(self.scope.clone(), Tool::scope)
            .maybe(self.failure_mode.clone(), Tool::failure_mode)
            .maybe(self.approval, Tool::approval)
            .maybe(self.approval_expires_after, Tool::approval_expires_after)
    }
}

pub(super) struct DeliverableTable {
    pub(super) offset: usize,
    pub(super) id: Option<String>,
    pub(super) description: String,
    pub(super) input: Value,
    pub(super) recovery_rounds: Option<u32>,
}

impl DeliverableTable {
    fn read(table: &mut Table<'_>) -> Self {
        Self {
            offset: table.offset(),
            id: table.require("id"),
            description: table.get("description").unwrap_or_default(),
            input: table.require("input").unwrap_or_else(any_object),
            recovery_rounds: table.get("recovery_rounds"),
        }
    }
}

fn any_object() -> Value {
    json!({"type": "object"})
}
