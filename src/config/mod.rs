//! A chain and an agent from a `tierline.toml`.

mod ambient;
mod command;
mod content;
mod descriptors;
mod exit;
mod file;
mod key_command;
#[cfg(feature = "mcp")]
mod mcp;
mod source;
mod table;
mod tiers;
mod tools;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use self::command::Workplace;
use self::file::{AgentTable, File};
use self::source::Source;
use self::table::Table;
use self::tools::Offered;
use crate::agent::{AgentBuilder, WhenFull};
use crate::providers::{Capability, Dynamic};
use crate::{Agent, Budget, Chain, Deliverable, Error, Tool};

/// What a table without its `id` is called while its other keys are checked.
const UNNAMED: &str = "unnamed";

/// A configuration file that has been read and checked. Nothing has been sent or started.
pub struct Config {
    chain: Chain,
    agent: AgentTable,
    /// Whether the chain can carry the agent. One that cannot is still good for direct calls.
    agent_fits: Result<(), Error>,
    offered: Offered,
    #[cfg(feature = "mcp")]
    servers: mcp::Servers,
}

impl Config {
    /// Reads a file. An error lists every mistake with its line and key. It never quotes a line,
    /// which might hold a key.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::parse(&source::read(path.as_ref())?, path)
    }

    /// Reads `text` as if it were the file at `path`, in whose folder the tools run.
    pub fn parse(text: &str, path: impl AsRef<Path>) -> Result<Self, Error> {
        // A prompt that spans lines must read the same wherever the file was saved.
        let text = text.replace("\r\n", "\n");
        let source = Source::new(path.as_ref(), &text);
        let file = Table::top(&source, source.parse()?, File::read);
        let workplace = Arc::new(Workplace {
            folder: source.folder()?,
            hidden: tiers::key_variables(&file),
        });
        let chain = tiers::chain(&file, &workplace, &source);
        let offered = tools::offered(&file, &chain, &workplace, &source);

        #[cfg(feature = "mcp")]
        let servers = mcp::Servers::read(file.servers, &source, &workplace);
        #[cfg(not(feature = "mcp"))]
        for table in file.servers {
            let mistake = "`[[mcp]]` needs tierline's `mcp` feature, which is off";
            source.report(table.offset, mistake);
        }

        let is_sound = !source.has_mistakes();
        check_agent(&file.agent, !file.tools.is_empty(), &chain, &source);
        let agent_fits = match source.verdict() {
            Err(mistakes) if !is_sound => return Err(mistakes),
            verdict => verdict,
        };
        Ok(Self {
            chain,
            agent: file.agent,
            agent_fits,
            offered,
            #[cfg(feature = "mcp")]
            servers,
        })
    }

    /// A chain of one default model for each provider whose usual key variable is set, and no
    /// tools.
    pub fn from_env() -> Result<Self, Error> {
        Self::parse(&ambient::file()?, "the environment")
    }

    /// The chain.
    pub fn chain(&self) -> &Chain {
        &self.chain
    }

    /// The agent's prompt.
    pub fn prompt(&self) -> &str {
        &self.agent.prompt
    }

    /// The agent's [lease](AgentBuilder::lease), if the file sets one.
    pub fn lease(&self) -> Option<Duration> {
        self.agent.lease
    }

    /// The file's tools. This starts its MCP servers, which stop when their tools are dropped.
    pub async fn tools(&self) -> Result<Vec<Tool>, Error> {
        let tools = self.offered.tools.clone();
        #[cfg(feature = "mcp")]
        let tools = self.servers.add_tools(tools).await?;
        Ok(tools)
    }

    /// The file's agent, to add a store to and build. A turn's output is its deliverable, or else
    /// its text as a JSON string.
    pub async fn agent(&self) -> Result<AgentBuilder<Dynamic, (), Value>, Error> {
        self.agent_with_context().await
    }

    /// The same [agent](Self::agent), to which tools and hooks with a context can be added.
    pub async fn agent_with_context<Ctx: Send + Sync + 'static>(
        &self,
    ) -> Result<AgentBuilder<Dynamic, Ctx, Value>, Error> {
        self.agent_fits.clone()?;
        let agent = &self.agent;
        Ok(Agent::builder(agent.id(), self.chain.clone())
            .prompt(self.prompt())
            .maybe(agent.max_steps, AgentBuilder::max_steps)
            .maybe(agent.max_tool_calls, AgentBuilder::max_tool_calls)
            .maybe(agent.max_repeats, AgentBuilder::max_repeats)
            .maybe(agent.max_tokens, AgentBuilder::max_tokens)
            .maybe(agent.max_cost, AgentBuilder::max_cost)
            .maybe(agent.turn_timeout, AgentBuilder::turn_timeout)
            .maybe(agent.lease, AgentBuilder::lease)
            .maybe(agent.recover_within, AgentBuilder::recover_within)
            .maybe(agent.when_full, AgentBuilder::when_full)
            .maybe(agent.compact_at_tokens, AgentBuilder::compact_at_tokens)
            .dynamic_tools(self.tools().await?.into_iter().map(Tool::with_context))
            .guarded_deliverable(
                self.offered
                    .deliverable
                    .clone()
                    .map(Deliverable::with_context),
            ))
    }
}

/// Reports what the agent needs and the chain lacks.
fn check_agent(agent: &AgentTable, has_tools: bool, chain: &Chain, source: &Source<'_>) {
    if has_tools && let Some(tiers) = chain.below(Capability::UnforcedTools) {
        let (id, chain) = (agent.id(), chain.id());
        let mistake =
            format!("the agent `{id}` declares tools, but its chain `{chain}` has {tiers}");
        source.report(agent.offset, mistake);
    }
    if agent.compact_at_tokens.is_some() && agent.when_full == Some(WhenFull::Fail) {
        let mistake = r#"`compact_at_tokens` is set, but `when_full = "fail"` makes no room"#;
        source.report(agent.offset, mistake);
    }
    if let Err(error) = chain.check_budget(&Budget::new().maybe(agent.max_cost, Budget::max_cost)) {
        source.report(agent.offset, error);
    }
}

/// Calls a builder's method only for a key that the file has.
trait Maybe: Sized {
    fn maybe<T>(self, value: Option<T>, set: impl FnOnce(Self, T) -> Self) -> Self {
        match value {
            Some(value) => set(self, value),
            None => self,
        }
    }
}

impl<T> Maybe for T {}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config")
            .field("chain", &self.chain)
            .field("tools", &self.offered.tools)
            .finish_non_exhaustive()
    }
}
