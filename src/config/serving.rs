//! The file's `[serve]` and `[[route]]` tables.

use std::collections::HashSet;
use std::sync::Arc;

use serde::Deserialize;

use super::command::Workplace;
use super::file::{ChainTable, File};
use super::source::Source;
use super::table::Table;
use super::{UNNAMED, tiers};
use crate::Chain;
use crate::relay::{Release, Route};

/// The model's name of the route that takes any name which no other route has.
pub const ANY_MODEL: &str = "*";

/// The fields that a translation cannot do without, or that are always refused.
const NEVER_OMITTED: [&str; 13] = [
    "background",
    "conversation",
    "input",
    "instructions",
    "max_completion_tokens",
    "max_output_tokens",
    "max_tokens",
    "messages",
    "model",
    "previous_response_id",
    "system",
    "thread",
    "tools",
];

/// What is stored of each model request that a server relays.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Recording {
    /// Its attempts and fallbacks, with nothing that anyone said.
    #[default]
    Attempts,
    /// Those, and its prompt and replies.
    Full,
    /// Nothing.
    Off,
}

#[derive(Default)]
pub(super) struct ServeTable {
    pub(super) record: Recording,
    release: Release,
}

impl ServeTable {
    pub(super) fn read(table: &mut Table<'_>) -> Self {
        Self {
            record: table.choice("record").unwrap_or_default(),
            release: table.choice("release").unwrap_or_default(),
        }
    }
}

pub(super) struct RouteTable {
    pub(super) model: Option<String>,
    tiers: Option<Vec<String>>,
    release: Option<Release>,
    may_omit: Vec<String>,
    chain: ChainTable,
}

impl RouteTable {
    pub(super) fn read(table: &mut Table<'_>) -> Self {
        for key in ["id", "shared"] {
            table.forbid(key, "all routes have the `[chain]` table's");
        }
        Self {
            model: table.insist_on("model").name("model"),
            tiers: table.get("tiers"),
            release: table.choice("release"),
            may_omit: table.get("may_omit").unwrap_or_default(),
            chain: ChainTable::read(table),
        }
    }
}

/// The routes that are sound. With no table, there is one for any name.
pub(super) fn routes(
    file: &File,
    chain: &Chain,
    workplace: &Arc<Workplace>,
    source: &Source<'_>,
) -> Vec<Route> {
    if file.routes.is_empty() {
        // The chain's own faults have been reported.
        let whole = Route::new(ANY_MODEL, chain.clone());
        return Vec::from_iter(whole.map(|route| route.release(file.serve.release)));
    }
    let mut models = HashSet::new();
    let mut routes = Vec::new();
    for table in &file.routes {
        let model = table.model.as_deref().unwrap_or(UNNAMED);
        let report = |fault: &str| {
            source.report(table.chain.offset, format_args!("route `{model}`: {fault}"));
        };
        if table.model.is_some() && !models.insert(model) {
            report("another route has this model");
        }
        if model != ANY_MODEL && model.contains(ANY_MODEL) {
            report("a model's name is not a pattern: `*` stands only by itself");
        }
        for name in &table.may_omit {
            if NEVER_OMITTED.contains(&name.as_str()) {
                report(&format!("may_omit has `{name}`, which is never left out"));
            }
        }
        let ids = tier_ids(table, file, report);
        let reconnected = table.chain.connect_timeout.map(|timeout| {
            // That limit belongs to a tier's connections, so the route needs its own.
            let mut own = tiers::chain(file, Some(timeout), workplace, source);
            own.inherit_health(chain, |_| true);
            own
        });
        let Some(own) = reconnected.as_ref().unwrap_or(chain).with_tiers(&ids) else {
            continue;
        };
        let own = tiers::with_settings(own, &table.chain);
        tiers::check_needs(&own, &table.chain, source);
        match Route::new(model, own) {
            Err(error) => report(&error.to_string()),
            Ok(route) => {
                let release = table.release.unwrap_or(file.serve.release);
                routes.push(route.release(release).may_omit(&table.may_omit));
            }
        }
    }
    routes
}

fn tier_ids(table: &RouteTable, file: &File, report: impl Fn(&str)) -> Vec<String> {
    let known: Vec<String> = file.tiers.iter().filter_map(|it| it.id.clone()).collect();
    let Some(ids) = &table.tiers else {
        return known;
    };
    if ids.is_empty() {
        report("tiers is empty: leave the key out for the whole chain");
    }
    for id in ids.iter().filter(|id| !known.contains(id)) {
        let known = known.join(", ");
        report(&format!("there is no tier `{id}` (the tiers: {known})"));
    }
    ids.clone()
}
