//! The one tool that moves money: its check, its approval rule and the payment.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tierline::{Context, Effect, Tool, ToolError};

use crate::desk::Desk;
use crate::orders::{self, Balance};

/// A refund of more than this waits for a supervisor.
const FREE_CENTS: u32 = 5_000;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Refund {
    order_id: String,
    #[schemars(range(min = 1))]
    cents: u32,
}

pub(crate) fn tool() -> Tool<Desk, Refund> {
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
    let Balance {
        cents,
        refunded_cents,
    } = orders::balance(&desk, &refund.order_id).await?;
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
    } else if refund.cents <= FREE_CENTS && total > FREE_CENTS.into() && desk.approval().is_none() {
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
