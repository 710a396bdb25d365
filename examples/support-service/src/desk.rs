//! Whom a turn serves, and on which tenant's terms.

use std::sync::Arc;

use sqlx::{PgPool, Row as _};
use tierline::agent::{Resumed, Turn};
use tierline::store::Store;
use tierline::{Agent, Budget, Period};

use crate::agents::PRIMARY;
use crate::failure::Failure;

/// The context of every tool and hook. The model can neither see nor set it.
#[derive(Clone)]
pub(crate) struct Desk {
    pub(crate) shop: PgPool,
    pub(crate) tenant: Tenant,
    /// `TENANT/NAME`, since two tenants can each have a customer of one name. It is the actor.
    pub(crate) customer: String,
}

#[derive(Clone)]
pub(crate) struct Tenant {
    pub(crate) budget: Budget,
    pub(crate) banned_word: Option<String>,
    pub(crate) is_suspended: bool,
    pub(crate) instructions: String,
    provider_key: Option<String>,
}

#[derive(Clone)]
pub(crate) struct Desks {
    shop: PgPool,
    store: Arc<dyn Store>,
}

impl Desk {
    /// A turn with the tenant's instructions and key.
    pub(crate) fn begin(&self, agent: &Agent<Self>, input: String) -> Turn<Self> {
        let turn = agent.turn(self.clone(), input);
        let turn = turn.instructions(&*self.tenant.instructions);
        match &self.tenant.provider_key {
            // Without the pin, a key that fails would move the bill to our backup account.
            Some(key) => turn.key(PRIMARY, key.clone()).pin(PRIMARY),
            None => turn,
        }
    }

    /// Gives a turn that goes on what the record does not keep: the budget and the key.
    pub(crate) fn carry_on(
        &self,
        turn: Turn<Self, String, Resumed>,
    ) -> Turn<Self, String, Resumed> {
        let turn = turn.budget(&self.tenant.budget);
        match &self.tenant.provider_key {
            Some(key) => turn.key(PRIMARY, key.clone()),
            None => turn,
        }
    }
}

impl Desks {
    pub(crate) fn new(shop: PgPool, store: Arc<dyn Store>) -> Self {
        Self { shop, store }
    }

    pub(crate) async fn open(&self, tenant: &str, name: &str) -> Result<Desk, Failure> {
        let query = sqlx::query("SELECT * FROM tenants WHERE id = $1").bind(tenant);
        let row = query.fetch_optional(&self.shop).await?;
        let row = row.ok_or(Failure::NotFound)?;
        let budget = Budget::named(tenant, Period::Month, &self.store)?;
        Ok(Desk {
            shop: self.shop.clone(),
            customer: format!("{tenant}/{name}"),
            tenant: Tenant {
                budget: budget.max_cost(row.try_get("budget_dollars")?),
                banned_word: row.try_get("banned_word")?,
                is_suspended: row.try_get("is_suspended")?,
                instructions: row.try_get("instructions")?,
                provider_key: row.try_get("provider_key")?,
            },
        })
    }
}
