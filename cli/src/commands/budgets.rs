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
        || budgets.iter().map(as_json).collect(),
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

fn as_json(budget: &Budget) -> Value {
    json!({
        "id": budget.id(),
        "period": budget.period(),
        "max_cost": budget.cost_limit(),
        "max_tokens": budget.token_limit(),
        "spent_cost": budget.spent_cost(),
        "spent_tokens": budget.spent_tokens(),
    })
}

fn describe(budget: &Budget) -> String {
    let cost = match budget.cost_limit() {
        Some(limit) => format!("${:.4} of ${limit}", budget.spent_cost()),
        None => format!("${:.4}", budget.spent_cost()),
    };
    let tokens = match budget.token_limit() {
        Some(limit) => format!("{} of {limit}", budget.spent_tokens()),
        None => budget.spent_tokens().to_string(),
    };
    let when = match budget.period() {
        Period::Day => "today",
        Period::Month => "this month",
        _ => "in all",
    };
    let id = budget.id().unwrap_or_default();
    format!("{id}: {cost} and {tokens} tokens spent {when}")
}
