//! A chain and an agent from a `tierline.toml`.

mod ambient;
mod budgets;
mod clients;
mod command;
mod content;
mod descriptors;
mod endpoints;
mod exit;
mod file;
mod key_command;
#[cfg(feature = "mcp")]
mod mcp;
mod serving;
mod source;
mod table;
mod tiers;
mod tools;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use self::budgets::BudgetTable;
pub use self::clients::Client;
use self::clients::ClientTable;
use self::command::Workplace;
use self::endpoints::Destination;
use self::file::{AgentTable, File};
pub use self::serving::{ANY_MODEL, Recording};
use self::source::Source;
use self::table::Table;
use self::tools::Offered;
use crate::agent::{AgentBuilder, WhenFull};
use crate::providers::{Capability, Dynamic};
use crate::relay::Route;
use crate::store::Store;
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
    is_shared: bool,
    budget_tables: Vec<BudgetTable>,
    /// Empty until there is a store.
    budgets: Vec<Budget>,
    store: Option<Arc<dyn Store>>,
    destinations: BTreeMap<String, Destination>,
    routes: Vec<Route>,
    clients: Vec<ClientTable>,
    recording: Recording,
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
            key_variables: endpoints::key_variables(&file),
            cloud_variables: endpoints::cloud_variables(&file),
        });
        let mut chain = tiers::chain(&file, file.chain.connect_timeout, &workplace, &source);
        let offered = tools::offered(&file, &chain, &workplace, &source);
        budgets::check(&file.budgets, &chain, &source);
        let routes = serving::routes(&file, &chain, &workplace, &source);
        clients::check(&file, &source);
        let destinations = endpoints::destinations(&file);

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
        if file.chain.is_shared {
            chain = chain.wanting_to_share();
        }
        Ok(Self {
            chain,
            agent: file.agent,
            agent_fits,
            offered,
            is_shared: file.chain.is_shared,
            budget_tables: file.budgets,
            budgets: Vec::new(),
            store: None,
            destinations,
            routes,
            clients: file.clients,
            recording: file.serve.record,
            #[cfg(feature = "mcp")]
            servers,
        })
    }

    /// A chain of one default model for each provider whose usual key variable is set, and no
    /// tools.
    pub fn from_env() -> Result<Self, Error> {
        Self::parse(&ambient::file()?, "the environment")
    }

    /// Gives the file a store: for its [agent](Self::agent)'s turns, for its budgets, and for its
    /// chain's health if that is `shared`.
    pub async fn with_store(mut self, store: Arc<dyn Store>) -> Result<Self, Error> {
        let tables = self.budget_tables.iter();
        self.budgets = tables
            .map(|table| table.kept_in(&store))
            .collect::<Result<_, _>>()?;
        if self.is_shared {
            self.chain = self.chain.share(&store).await?;
        }
        self.store = Some(store);
        Ok(self)
    }

    /// Takes over the breakers and rates of `earlier`'s tiers, for a file that was read again. A
    /// tier whose model, address or key has changed starts afresh. Call this before
    /// [`with_store`](Self::with_store).
    #[must_use]
    pub fn with_health_of(mut self, earlier: &Self) -> Self {
        let is_same = |id: &str| self.destinations.get(id) == earlier.destinations.get(id);
        self.chain.inherit_health(&earlier.chain, is_same);
        for route in &mut self.routes {
            route.chain.inherit_health(&self.chain, |_| true);
        }
        self
    }

    /// The file's routes. If it has none, there is one for [any model](ANY_MODEL), with the whole
    /// chain.
    pub fn routes(&self) -> &[Route] {
        &self.routes
    }

    /// The file's clients. This reads their keys from the environment.
    pub fn clients(&self) -> Result<Vec<Client>, Error> {
        clients::with_keys(&self.clients)
    }

    /// What a server should store of each model request: `record` under `[serve]`.
    pub fn recording(&self) -> Recording {
        self.recording
    }

    /// Whether the file says `shared = true`. Its chain then needs a [store](Self::with_store).
    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    /// The file's budgets. They need a [store](Self::with_store).
    pub fn budgets(&self) -> Result<&[Budget], Error> {
        if self.budgets.len() < self.budget_tables.len() {
            return Err(Error::setup(
                "a `[[budget]]` needs a store: give it one with `Config::with_store`",
            ));
        }
        Ok(&self.budgets)
    }

    /// The file's budget with this id.
    pub fn budget(&self, id: &str) -> Result<&Budget, Error> {
        let mut budgets = self.budgets()?.iter();
        budgets
            .find(|budget| budget.id() == Some(id))
            .ok_or_else(|| Error::setup(format!("the file has no `[[budget]]` with the id `{id}`")))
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

    /// The file's agent, to add to and build. A turn's output is its deliverable, or else
    /// its text as a JSON string.
    pub async fn agent(&self) -> Result<AgentBuilder<Dynamic, (), Value>, Error> {
        self.agent_with_context().await
    }

    /// As [`agent`](Self::agent), but with a context of type `Ctx` for the tools and hooks that you
    /// add.
    pub async fn agent_with_context<Ctx: Send + Sync + 'static>(
        &self,
    ) -> Result<AgentBuilder<Dynamic, Ctx, Value>, Error> {
        self.agent_fits.clone()?;
        let agent = &self.agent;
        Ok(Agent::builder(agent.id(), self.chain.clone())
            .prompt(self.prompt())
            .maybe(self.store.clone(), AgentBuilder::store)
            .known_budgets(self.budgets.iter().cloned())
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
