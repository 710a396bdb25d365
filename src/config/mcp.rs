//! The file's `[[mcp]]` tables, and the tools that their servers give.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use toml::Spanned;

use super::Maybe as _;
use super::command::{Command, Workplace};
use super::file::McpTable;
use super::source::Source;
use crate::chain::check_specs;
use crate::mcp::Server;
use crate::tool::Approval;
use crate::{Effect, Error, Tool};

/// Long enough for a launcher such as `npx` to fetch the server first.
const START_TIMEOUT: Duration = Duration::from_mins(1);

pub(super) struct Servers(Vec<Declared>);

/// A server that has not been started.
struct Declared {
    table: McpTable,
    command: Arc<Command>,
    /// The table's file and line, for errors that only the running server reveals.
    place: String,
}

impl Servers {
    pub(super) fn read(
        tables: &[Spanned<McpTable>],
        source: &Source<'_>,
        workplace: &Arc<Workplace>,
    ) -> Result<Self, Error> {
        let mut servers: Vec<Declared> = Vec::new();
        for spanned in tables {
            let table = spanned.get_ref().clone();
            let fault =
                |what: &str| source.locate(spanned, &format_args!("mcp `{}`: {what}", table.id));
            if servers.iter().any(|earlier| earlier.table.id == table.id) {
                return Err(fault("two servers have this id"));
            }
            if let Some(name) = table.tool.keys().find(|name| !takes(&table, name)) {
                return Err(fault(&format!(
                    "the tool {name:?} has settings, and `only` leaves it out"
                )));
            }
            let command = workplace.command(&table.command).map_err(fault)?;
            servers.push(Declared {
                table,
                command,
                place: source.place(spanned.span().start),
            });
        }
        Ok(Self(servers))
    }

    /// Starts the servers side by side, and adds their tools to `tools`.
    pub(super) async fn add_tools(&self, mut tools: Vec<Tool>) -> Result<Vec<Tool>, Error> {
        let started = try_join_all(self.0.iter().map(Declared::start)).await?;
        for (server, added) in self.0.iter().zip(started) {
            tools.extend(added);
            let specs: Vec<_> = tools.iter().map(|tool| tool.info.spec.clone()).collect();
            check_specs(&specs)
                .and_then(|()| {
                    tools
                        .iter()
                        .try_for_each(|tool| tool.input.compile().map(drop))
                })
                .map_err(|error| {
                    let (place, id) = (&server.place, &server.table.id);
                    Error::setup(format!(
                        "{place}: mcp `{id}`: {error} (see the keys `only` and `prefix`)"
                    ))
                })?;
        }
        Ok(tools)
    }
}

impl Declared {
    async fn start(&self) -> Result<Vec<Tool>, Error> {
        let Self {
            table,
            command,
            place,
        } = self;
        let limit = table.start_timeout.unwrap_or(START_TIMEOUT);
        let server = Server::start(&table.id, command.process().into_std(), limit).await;
        server
            .and_then(|server| choose(table, &server.prefix(&table.prefix)))
            .map(|tools| {
                tools
                    .into_iter()
                    .map(|tool| tool.revision(&command.revision))
                    .collect()
            })
            .map_err(|error| Error::setup(format!("{place}: {error}")))
    }
}

fn takes(table: &McpTable, name: &str) -> bool {
    table
        .only
        .as_ref()
        .is_none_or(|only| only.iter().any(|wanted| wanted == name))
}

fn choose(table: &McpTable, server: &Server) -> Result<Vec<Tool>, Error> {
    let tool = |name: &str| {
        let own = table.tool.get(name);
        let effect = own
            .and_then(|own| own.effect)
            .or(table.effect)
            .unwrap_or(Effect::Consequential);
        let inherited = table.gate(server.tool(name, effect)?);
        // The server's `approval` is meant for its writes.
        let inherited = if effect == Effect::Read {
            inherited.approval(Approval::Auto)
        } else {
            inherited
        };
        Ok(inherited.maybe(own, |tool, own| own.gate(tool)))
    };
    // A misspelt name would leave the real tool without the gate that was meant for it.
    table
        .tool
        .keys()
        .chain(table.only.iter().flatten())
        .try_for_each(|name| tool(name).map(drop))?;
    server
        .names()
        .filter(|name| takes(table, name))
        .map(tool)
        .collect()
}
