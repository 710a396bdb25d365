//! The file's `[[client]]` tables: the services that may use a server.

use std::collections::HashSet;
use std::num::NonZeroU32;
use std::{env, fmt};

use super::UNNAMED;
use super::file::File;
use super::serving::ANY_MODEL;
use super::source::Source;
use super::table::Table;
use crate::Error;

/// A `[[client]]` of the file: a service that has a key to the server, and what it may do.
#[derive(Clone)]
#[non_exhaustive]
pub struct Client {
    /// Its name in records.
    pub id: String,
    /// The routes that it may use, by model name. With `None` it may use all.
    pub routes: Option<Vec<String>>,
    /// The id of the budget that it draws on.
    pub budget: Option<String>,
    /// Its limit on requests.
    pub requests_per_minute: Option<NonZeroU32>,
    /// The grants of the turns that it starts.
    pub grants: Vec<String>,
    /// Whether it sees every client's turns, and may approve and deny their calls.
    pub may_decide: bool,
    key: String,
}

impl Client {
    /// The secret key that it sends to the server.
    pub fn key(&self) -> &str {
        &self.key
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("id", &self.id)
            .finish_non_exhaustive()
    }
}

pub(super) struct ClientTable {
    offset: usize,
    has_id: bool,
    pub(super) key_env: String,
    /// Without its key, which only a server needs to have.
    client: Client,
}

impl ClientTable {
    pub(super) fn read(table: &mut Table<'_>) -> Self {
        let id = table.insist_on("id").name("id");
        Self {
            offset: table.offset(),
            has_id: id.is_some(),
            key_env: (table.insist_on("key_env"))
                .convert("key_env", variable_name)
                .unwrap_or_default(),
            client: Client {
                id: id.unwrap_or(UNNAMED.to_owned()),
                routes: table.get("routes"),
                budget: table.get("budget"),
                requests_per_minute: table.count("requests_per_minute").and_then(NonZeroU32::new),
                grants: table.get("grants").unwrap_or_default(),
                may_decide: table.get("may_decide").unwrap_or(false),
                key: String::new(),
            },
        }
    }
}

/// The message does not quote the value, since someone may have put the key itself there.
fn variable_name(name: String) -> Result<String, String> {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || c == '_';
    if name.is_empty() || !name.chars().all(is_legal) {
        return Err("it must be the name of an environment variable, and not a key".to_owned());
    }
    Ok(name)
}

/// Reports what a client names and the file lacks.
pub(super) fn check(file: &File, source: &Source<'_>) {
    let mut models: Vec<&str> = file
        .routes
        .iter()
        .flat_map(|it| it.model.as_deref())
        .collect();
    if file.routes.is_empty() {
        models.push(ANY_MODEL);
    }
    let mut ids = HashSet::new();
    for table in &file.clients {
        let Client { id, budget, .. } = &table.client;
        let report =
            |fault: &str| source.report(table.offset, format_args!("client `{id}`: {fault}"));
        if table.has_id && !ids.insert(id) {
            report("another client has this id");
        }
        for route in table.client.routes.iter().flatten() {
            if !models.contains(&route.as_str()) {
                report(&format!("no route has the model `{route}`"));
            }
        }
        if let Some(budget) = budget
            && file.budgets.iter().all(|known| known.id() != budget)
        {
            report(&format!("there is no budget `{budget}`"));
        }
    }
}

/// The clients with their keys. The error names each whose key cannot be used.
pub(super) fn with_keys(tables: &[ClientTable]) -> Result<Vec<Client>, Error> {
    let mut clients: Vec<Client> = Vec::new();
    let mut faults = Vec::new();
    for ClientTable {
        key_env, client, ..
    } in tables
    {
        let key = env::var(key_env).unwrap_or_default().trim().to_owned();
        let id = &client.id;
        if key.is_empty() {
            faults.push(format!(
                "client `{id}`: its key_env names no variable that is set"
            ));
        } else if !key.chars().all(|c| c.is_ascii_graphic()) {
            faults.push(format!(
                "client `{id}`: its key has a space, or is not ASCII"
            ));
        } else if let Some(twin) = clients.iter().find(|other| other.key == key) {
            faults.push(format!(
                "client `{id}`: it has the same key as `{}`",
                twin.id
            ));
        }
        clients.push(Client {
            key,
            ..client.clone()
        });
    }
    if faults.is_empty() {
        Ok(clients)
    } else {
        Err(Error::setup(faults.join("\n")))
    }
}
