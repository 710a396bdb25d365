//! A chain and an agent from a `tierline.toml`.

mod ambient;
mod command;
mod file;
#[cfg(feature = "mcp")]
mod mcp;
mod source;
mod tiers;

use std::path::Path;
use std::sync::Arc;
use std::{fmt, fs};

use serde_json::Value;

use self::command::Workplace;
use self::file::{AgentTable, DeliverableTable, ToolTable};
use self::source::Source;
use crate::agent::AgentBuilder;
use crate::providers::{Dynamic, ToolSpec};
use crate::{Agent, Chain, Deliverable, Error, Tool};

const MAX_FILE_BYTES: u64 = 4 << 20;

/// A configuration file that has been read and checked. Nothing has been sent or started.
pub struct Config {
    chain: Chain,
    agent: AgentTable,
    tools: Vec<Tool>,
    #[cfg(feature = "mcp")]
    servers: mcp::Servers,
    deliverable: Option<Deliverable>,
}

impl Config {
    /// Reads a file. An error gives the line and the key, and never quotes the line, which might
    /// hold a key.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let unreadable =
            |cause: &dyn fmt::Display| Error::setup(format!("{}: {cause}", path.display()));
        if fs::metadata(path)
            .map_err(|error| unreadable(&error))?
            .len()
            > MAX_FILE_BYTES
        {
            return Err(unreadable(&format_args!(
                "the file is larger than {} MiB",
                MAX_FILE_BYTES >> 20
            )));
        }
        Self::parse(
            &fs::read_to_string(path).map_err(|error| unreadable(&error))?,
            path,
        )
    }

    /// Reads `text` as if it were the file at `path`, in whose folder the tools run.
    pub fn parse(text: &str, path: impl AsRef<Path>) -> Result<Self, Error> {
        // A prompt that spans lines must read the same wherever the file was saved.
        let text = text.replace("\r\n", "\n");
        let source = Source {
            path: path.as_ref(),
            text: &text,
        };
        let file = source.read()?;
        let chain = tiers::chain(&file, &source)?;
        let workplace = Arc::new(Workplace {
            folder: source.folder()?,
            hidden: tiers::key_variables(&file),
        });

        #[cfg(not(feature = "mcp"))]
        if let Some(table) = file.mcp.first() {
            return Err(source.locate(
                table,
                &"`[[mcp]]` needs tierline's `mcp` feature, which is off",
            ));
        }

        let mut specs = Vec::new();
        let mut tools = Vec::new();
        for table in &file.tool {
            let tool =
                tool(table.get_ref(), &workplace).map_err(|error| source.locate(table, &error))?;
            specs.push(tool.input.spec.clone());
            chain
                .check(&specs)
                .and(tool.input.compile())
                .map_err(|error| source.locate(table, &error))?;
            tools.push(tool);
        }
        let deliverable = file.deliverable.as_ref().map(|table| {
            let DeliverableTable {
                id,
                description,
                input,
                recovery_rounds,
            } = table.get_ref();
            let deliverable = Deliverable::from_spec(ToolSpec::new(id, description, input.clone()));
            specs.push(deliverable.input.spec.clone());
            chain
                .check(&specs)
                .and(deliverable.input.compile())
                .map_err(|error| source.locate(table, &error))?;
            Ok::<_, Error>(deliverable.maybe(*recovery_rounds, Deliverable::recovery_rounds))
        });
        Ok(Self {
            deliverable: deliverable.transpose()?,
            #[cfg(feature = "mcp")]
            servers: mcp::Servers::read(&file.mcp, &source, &workplace)?,
            chain,
            agent: file.agent,
            tools,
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

    /// The file's tools. This starts its MCP servers, which stop when their tools are dropped.
    pub async fn tools(&self) -> Result<Vec<Tool>, Error> {
        let tools = self.tools.clone();
        #[cfg(feature = "mcp")]
        let tools = self.servers.add_tools(tools).await?;
        Ok(tools)
    }

    /// The file's agent, to add a store to and build. A turn's output is its deliverable, or else
    /// its text as a JSON string.
    pub async fn agent(&self) -> Result<AgentBuilder<Dynamic, (), Value>, Error> {
        let agent = &self.agent;
        Ok(Agent::builder(
            agent.id.as_deref().unwrap_or("assistant"),
            self.chain.clone(),
        )
        .prompt(self.prompt())
        .maybe(agent.max_steps, AgentBuilder::max_steps)
        .maybe(agent.max_tool_calls, AgentBuilder::max_tool_calls)
        .maybe(agent.max_tokens, AgentBuilder::max_tokens)
        .maybe(agent.max_cost, AgentBuilder::max_cost)
        .maybe(agent.turn_timeout, AgentBuilder::turn_timeout)
        .dynamic_tools(self.tools().await?)
        .guarded_deliverable(self.deliverable.clone()))
    }
}

fn tool(table: &ToolTable, workplace: &Arc<Workplace>) -> Result<Tool, Error> {
    let command = workplace
        .command(&table.command)
        .map_err(|fault| Error::setup(format!("tool `{}`: {fault}", table.id)))?;
    let spec = ToolSpec::new(&table.id, &table.description, table.input.clone());
    let revision = command.revision.clone();
    let run = move |context, arguments| command.clone().run(context, arguments);
    Ok(table
        .gate(Tool::from_spec(spec, table.effect, run))
        .revision(revision))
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
            .field("tools", &self.tools)
            .finish_non_exhaustive()
    }
}
