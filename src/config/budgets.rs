//! The file's `[[budget]]` tables.

use std::collections::HashSet;
use std::sync::Arc;

use super::source::Source;
use super::table::Table;
use super::{Maybe as _, UNNAMED};
use crate::store::Store;
use crate::{Budget, Chain, Error, Period};

pub(super) struct BudgetTable {
    offset: usize,
    id: Option<String>,
    has_limit: bool,
    max_tokens: Option<u64>,
    max_cost: Option<f64>,
    period: Period,
}

impl BudgetTable {
    pub(super) fn read(table: &mut Table<'_>) -> Self {
        Self {
            offset: table.offset(),
            id: table.insist_on("id").name("id"),
            has_limit: table.has("max_tokens") || table.has("max_cost"),
            max_tokens: table.get("max_tokens"),
            max_cost: table.get("max_cost"),
            period: table.choice("period").unwrap_or(Period::Forever),
        }
    }

    pub(super) fn id(&self) -> &str {
        self.id.as_deref().unwrap_or(UNNAMED)
    }

    pub(super) fn kept_in(&self, store: &Arc<dyn Store>) -> Result<Budget, Error> {
        Ok(self.limit(Budget::named(self.id(), self.period, store)?))
    }

    fn limit(&self, budget: Budget) -> Budget {
        budget
            .maybe(self.max_tokens, Budget::max_tokens)
            .maybe(self.max_cost, Budget::max_cost)
    }
}

/// Reports each budget that could not be kept on `chain`.
pub(super) fn check(tables: &[BudgetTable], chain: &Chain, source: &Source<'_>) {
    let mut ids = HashSet::new();
    for table in tables {
        let id = table.id();
        let report =
            |fault: &str| source.report(table.offset, format_args!("budget `{id}`: {fault}"));
        if table.id.is_some() && !ids.insert(id) {
            report("another budget has this id");
        }
        if !table.has_limit {
            report("it needs a max_cost, a max_tokens or both");
        }
        if let Err(error) = chain.check_budget(&table.limit(Budget::new())) {
            report(&error.to_string());
        }
    }
}
