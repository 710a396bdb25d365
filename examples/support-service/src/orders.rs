//! The tools that read a customer's own orders.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::Row as _;
use sqlx::postgres::PgRow;
use tierline::providers::Content;
use tierline::{Context, Effect, Tool, ToolError};

use crate::desk::Desk;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Lookup {
    order_id: String,
}

#[derive(Serialize)]
pub(crate) struct Balance {
    pub(crate) cents: i64,
    pub(crate) refunded_cents: i64,
}

pub(crate) fn lookup() -> Tool<Desk, Lookup> {
    let run = async |desk: Context<Desk>, Lookup { order_id }| balance(&desk, &order_id).await;
    let description = "Look up an order's price and what was refunded.";
    Tool::new("lookup_order", description, Effect::Read, run)
}

pub(crate) fn receipt() -> Tool<Desk, Lookup> {
    let run = async |desk: Context<Desk>, Lookup { order_id }| {
        let png: Vec<u8> = own_order(&desk, &order_id).await?.try_get("receipt")?;
        Ok(Content::image("image/png", png))
    };
    Tool::new("receipt", "See an order's receipt.", Effect::Read, run)
}

pub(crate) async fn balance(desk: &Desk, id: &str) -> Result<Balance, ToolError> {
    let order = own_order(desk, id).await?;
    Ok(Balance {
        cents: order.try_get("cents")?,
        refunded_cents: order.try_get("refunded")?,
    })
}

/// Another customer's order looks like one that does not exist.
async fn own_order(desk: &Desk, id: &str) -> Result<PgRow, ToolError> {
    let query = sqlx::query("SELECT * FROM orders WHERE id = $1 AND customer = $2");
    let query = query.bind(id).bind(&desk.customer);
    let order = query.fetch_optional(&desk.shop).await?;
    Ok(order.ok_or("this customer has no such order")?)
}
