//! The file's budgets, with what the store says they have spent.

use std::sync::Arc;
use std::time::SystemTime;

use serde_json::{Value, json};
use tierline::store::Store;
use tierline::{Budget, Error};
use tokio::sync::Mutex;

use crate::args::Places;

/// The limits are in the file, which is read again whenever it has changed.
#[derive(Default)]
pub(super) struct Budgets(Mutex<Option<Terms>>);

struct Terms {
    modified: SystemTime,
    budgets: Vec<Budget>,
}

impl Budgets {
    /// `rows` is null if there is no file.
    pub(super) async fn view(
        &self,
        places: &Places,
        store: &Arc<dyn Store>,
    ) -> Result<Value, Error> {
        let file = places.config_path().display().to_string();
        if !places.config_path().exists() {
            return Ok(json!({"file": file, "rows": null}));
        }
        let mut rows = Vec::new();
        for terms in self.terms(places).await? {
            let account = Budget::named(terms.id().unwrap_or_default(), terms.period(), store)?;
            account.refresh().await?;
            rows.push(json!({
                "id": terms.id(),
                "period": terms.period(),
                "max_cost": terms.cost_limit(),
                "max_tokens": terms.token_limit(),
                "spent_cost": account.spent_cost(),
                "spent_tokens": account.spent_tokens(),
            }));
        }
        Ok(json!({"file": file, "rows": rows}))
    }

    async fn terms(&self, places: &Places) -> Result<Vec<Budget>, Error> {
        let metadata = places.config_path().metadata();
        let modified = metadata.and_then(|metadata| metadata.modified()).ok();
        let mut known = self.0.lock().await;
        if let Some(terms) = &*known
            && Some(terms.modified) == modified
        {
            return Ok(terms.budgets.clone());
        }
        let budgets = places.load_config_apart().await?.budgets()?.to_vec();
        *known = modified.map(|modified| Terms {
            modified,
            budgets: budgets.clone(),
        });
        Ok(budgets)
    }
}
