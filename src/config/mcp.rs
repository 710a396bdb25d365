//! The file's `[[mcp]]` tables, and the tools that their servers give.

use std::collections::HashSet;
use std::slice;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tierline_providers::internal::Access;

use super::UNNAMED;
use super::command::{Command, Workplace, revision};
use super::file::{McpTable, OutputKind};
use super::source::Source;
use crate::chain::check_specs;
use crate::mcp::Server;
use crate::providers::Key;
use crate::{Effect, Error, Tool};

/// Long enough for a launcher such as `npx` to fetch the server first.
const START_TIMEOUT: Duration = Duration::from_mins(1);

pub(super) struct Servers(Vec<Declared>);

/// A server that has not been started.
struct Declared {
    id: String,
    table: McpTable,
    location: Location,
    /// The table's file and line, for mistakes that only the running server reveals.
    place: String,
}

enum Location {
    Command(Command),
    Address(Access),
}

impl Location {
    /// `None` if the table has neither key, which is reported already.
    fn read(table: &McpTable, workplace: &Arc<Workplace>) -> Result<Option<Self>, String> {
        let token = table.api_key_env.as_deref().map(Key::from_env);
        match (&table.command, &table.url) {
            (None, None) => Ok(None),
            (Some(_), Some(_)) => Err("it has both `command` and `url`".to_owned()),
            (Some(_), None) if token.is_some() => Err("`api_key_env` needs a `url`".to_owned()),
            (Some(words), None) => {
                let command = workplace.command(words).ok_or("command is empty")?;
                Ok(Some(Self::Command(command)))
            }
            (None, Some(url)) => {
                let access = Access::new(url, token).map_err(|error| error.to_string())?;
                Ok(Some(Self::Address(access)))
            }
        }
    }

    fn revision(&self) -> String {
        match self {
            Self::Command(command) => command.revision.clone(),
            Self::Address(access) => revision(access.url().as_str()),
        }
    }
}

impl Servers {
    pub(super) fn read(
        tables: Vec<McpTable>,
        source: &Source<'_>,
        workplace: &Arc<Workplace>,
    ) -> Self {
        let mut ids = HashSet::new();
        let mut servers = Vec::new();
        for table in tables {
            let id = table.id.as_deref().unwrap_or(UNNAMED).to_owned();
            let report = |offset, what: &str| source.report(offset, format!("mcp `{id}`: {what}"));
            if table.id.is_some() && !ids.insert(id.clone()) {
                report(table.offset, "two servers have this id");
            }
            for (name, own) in table.tools.iter().filter(|(name, _)| !takes(&table, name)) {
                let mistake = format!("the tool {name:?} has settings, and `only` leaves it out");
                report(own.offset, &mistake);
            }
            match Location::read(&table, workplace) {
                Ok(Some(location)) => servers.push(Declared {
                    id,
                    place: source.place(table.offset),
                    table,
                    location,
                }),
                Ok(None) => {}
                Err(mistake) => report(table.offset, &mistake),
            }
        }
        Self(servers)
    }

    /// Starts the servers side by side, and adds their tools to `tools`. An error has a line for
    /// each mistake.
    pub(super) async fn add_tools(&self, mut tools: Vec<Tool>) -> Result<Vec<Tool>, Error> {
        let name_of = |tool: &Tool| tool.info.spec.name().to_owned();
        let mut names: HashSet<String> = tools.iter().map(name_of).collect();
        let mut mistakes = Vec::new();
        let started = join_all(self.0.iter().map(Declared::start)).await;
        for (declared, server) in self.0.iter().zip(started) {
            let Declared { id, place, .. } = declared;
            let mut report = |mistake: String| mistakes.push(format!("{place}: {mistake}"));
            let added = match server {
                Ok(server) => declared.choose(&server, &mut report),
                Err(error) => {
                    report(error.to_string());
                    continue;
                }
            };
            for tool in added {
                if let Err(error) = check(&tool, names.insert(name_of(&tool))) {
                    report(format!(
                        "mcp `{id}`: {error} (see the keys `only` and `prefix`)"
                    ));
                }
                tools.push(tool);
            }
        }
        if mistakes.is_empty() {
            Ok(tools)
        } else {
            Err(Error::setup(mistakes.join("\n")))
        }
    }
}

impl Declared {
    async fn start(&self) -> Result<Server, Error> {
        let limit = self.table.start_timeout.unwrap_or(START_TIMEOUT);
        let server = match &self.location {
            Location::Command(command) => {
                Server::start(&self.id, command.process().into_std(), limit).await?
            }
            Location::Address(access) => {
                Server::reach(self.id.clone(), access.clone(), limit).await?
            }
        };
        let server = server.prefix(&self.table.prefix);
        Ok(match self.table.output {
            OutputKind::Text => server,
            OutputKind::Content => server.pass_files(),
        })
    }

    fn choose(&self, server: &Server, mut report: impl FnMut(String)) -> Vec<Tool> {
        let table = &self.table;
        // A misspelt name would leave the real tool without the gate that was meant for it.
        let named = match &table.only {
            Some(only) => only.clone(),
            None => table.tools.keys().cloned().collect(),
        };
        for name in named {
            if let Err(error) = self.tool(server, &name) {
                report(error.to_string());
            }
        }
        let taken = server.names().filter(|name| takes(table, name));
        taken
            .filter_map(|name| self.tool(server, name).ok())
            .collect()
    }

    fn tool(&self, server: &Server, name: &str) -> Result<Tool, Error> {
        let (shared, own) = (&self.table.for_all_tools, self.table.tools.get(name));
        let effect = own.and_then(|own| own.effect).or(shared.effect);
        let tool = server.tool(name, effect.unwrap_or(Effect::Consequential))?;
        let mut tool = shared.gates.apply(tool);
        if let Some(own) = own {
            tool = own.gates.apply(tool);
        }
        Ok(tool.revision(self.location.revision()))
    }
}

fn takes(table: &McpTable, name: &str) -> bool {
    table
        .only
        .as_ref()
        .is_none_or(|only| only.iter().any(|wanted| wanted == name))
}

fn check(tool: &Tool, has_new_name: bool) -> Result<(), Error> {
    if !has_new_name {
        let name = tool.info.spec.name();
        return Err(Error::setup(format!("two tools have the name `{name}`")));
    }
    check_specs(slice::from_ref(&tool.info.spec))?;
    tool.input.compile().map(drop)
}
