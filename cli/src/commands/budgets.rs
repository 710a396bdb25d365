//! `budgets`: each named budget's limits and spending.

use serde_json::{Value, json};
use tierline::{Budget, Error, Period, store};

use crate::args::Places;
use crate::terminal::{self, Exit, Format, Plain};

pub(super) async fn budgets(places: &Places, format: Format) -> Result<Exit, Error> {
    let config = places.load_config()?;
    let store = places.existing_store().await?.unwrap_or_else(|| {
        terminal::note(places.absence());
        store::memory()
    });
    let config = config.with_store(store).await?;
    let budgets = config.budgets()?;
    for budget in budgets {
        budget.refresh().await?;
    }
    format.result(
        || budgets.iter().map(with_spending).collect(),
        || {
            if budgets.is_empty() {
                terminal::note("the file has no [[budget]]");
            }
            for budget in budgets {
                terminal::line(Plain(describe(budget)));
            }
        },
    );
    Ok(Exit::Completed)
}

pub(super) fn terms(budget: &Budget) -> Value {
    json!({
        "id": budget.id(),
        "period": budget.period(),
        "max_cost": budget.cost_limit(),
        "max_tokens": budget.token_limit(),
    })
}

fn with_spending(budget: &Budget) -> Value {
    let mut row = terms(budget);
    row["spent_cost"] = json!(budget.spent_cost());
    row["spent_tokens"] = json!(budget.spent_tokens());
    row
}

/// As in `acme: at most $50 a month`.
pub(super) fn describe_terms(budget: &Budget) -> String {
    let cost = budget.cost_limit().map(|limit| format!("${limit}"));
    let tokens = budget.token_limit().map(|limit| format!("{limit} tokens"));
    let limits: Vec<String> = [cost, tokens].into_iter().flatten().collect();
    let period = match budget.period() {
        Period::Day => "a day",
        Period::Month => "a month",
        _ => "in all",
    };
    let id = budget.id().unwrap_or_default();
    format!("{id}: at most {} {period}", limits.join(" and "))
}

fn describe(budget: &Budget) -> String {
    let (cost, tokens) = (budget.spent_cost(), budget.spent_tokens());
    let terms = describe_terms(budget);
    format!("{terms}; spent so far: ${cost:.4} and {tokens} tokens")
}
