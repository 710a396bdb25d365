//! What the agent can do, and for whom.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use tierline::{Context, Effect, Tool, ToolError};

/// A refund of more than this waits for a supervisor.
const FREE_CENTS: u32 = 5_000;

/// What each turn's tools get. The model can neither see nor set it.
pub(crate) struct Desk {
    pub(crate) shop: PgPool,
    pub(crate) customer: String,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Lookup {
    order_id: String,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Refund {
    order_id: String,
    #[schemars(range(min = 1))]
    cents: u32,
}

#[derive(Serialize)]
struct Order {
    cents: i64,
    refunded_cents: i64,
}

impl Desk {
    /// Another customer's order looks like one that does not exist.
    async fn order(&self, id: &str) -> Result<Order, ToolError> {
        let query =
            sqlx::query_as("SELECT cents, refunded FROM orders WHERE id = $1 AND customer = $2");
        let row = query
            .bind(id)
            .bind(&self.customer)
            .fetch_optional(&self.shop)
            .await?;
        let (cents, refunded_cents) = row.ok_or("this customer has no such order")?;
        Ok(Order {
            cents,
            refunded_cents,
        })
    }
}

pub(crate) fn lookup_order() -> Tool<Desk, Lookup> {
    let run = async |desk: Context<Desk>, Lookup { order_id }| desk.order(&order_id).await;
    Tool::new(
        "lookup_order",
        "Look up an order's price and what was refunded.",
        Effect::Read,
        run,
    )
    .scope("the customer's own orders")
}

pub(crate) fn refund() -> Tool<Desk, Refund> {
    Tool::new(
        "refund",
        "Pay some or all of an order's price back.",
        Effect::Consequential,
        pay,
    )
    .scope("the customer's own orders, up to their price")
    .failure_mode("a payment is made whole or not at all")
    .check(may_refund)
    .needs_approval_if(|_desk, refund| refund.cents > FREE_CENTS)
    .approval_expires_after(Duration::from_hours(72))
    .idempotent()
}

/// Runs before a supervisor is asked, and again after they approve.
async fn may_refund(desk: Context<Desk>, refund: Refund) -> Result<(), ToolError> {
    let Order {
        cents,
        refunded_cents,
    } = desk.order(&refund.order_id).await?;
    // After a crash this call's own payment may be among the refunds.
    let own = sqlx::query("SELECT 1 FROM payments WHERE idempotency_key = $1")
        .bind(desk.idempotency_key());
    if own.fetch_optional(&desk.shop).await?.is_some() {
        return Ok(());
    }
    let total = refunded_cents + i64::from(refund.cents);
    if total > cents {
        Err(format!(
            "only {} cents of the order were left to refund",
            cents - refunded_cents
        )
        .into())
    } else if refund.cents <= FREE_CENTS && total > FREE_CENTS.into() {
        Err("small refunds on this order would have added up to one that needs a supervisor".into())
    } else {
        Ok(())
    }
}

/// Pays at most once for each key, however often it is called.
async fn pay(desk: Context<Desk>, Refund { order_id, cents }: Refund) -> Result<String, ToolError> {
    let payment = sqlx::query(
        "WITH paid AS (INSERT INTO payments VALUES ($1, $2, $3) ON CONFLICT DO NOTHING RETURNING order_id, cents) \
        UPDATE orders SET refunded = refunded + paid.cents FROM paid WHERE id = paid.order_id",
    );
    match payment
        .bind(desk.idempotency_key())
        .bind(&order_id)
        .bind(i64::from(cents))
        .execute(&desk.shop)
        .await
    {
        Ok(_) => Ok(format!("Refunded {cents} cents on order {order_id}.")),
        Err(sqlx::Error::Database(refusal)) => Err(refusal.message().into()),
        // The connection may have dropped before or after the commit.
        Err(lost) => Err(ToolError::unknown(lost.to_string())),
    }
}
