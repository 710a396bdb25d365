//! Extracts a typed value from thousands of documents under one budget.
//!
//! The provider is simulated and fails now and then. For a real one, make the tier from
//! `Provider::new(OpenAi).model(Gpt6Luna)`.

use std::collections::BTreeMap;
use std::error::Error;
use std::time::Duration;

use futures_util::{StreamExt as _, stream};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tierline::providers::catalog::Gpt6Luna;
use tierline::providers::host::OpenAi;
use tierline::providers::{Provider, Reason};
use tierline::testing::{Say, Script};
use tierline::{Agent, Budget, Chain, Deliverable, Outcome, Tier};

const DOCUMENTS: u64 = 5000;

#[derive(Deserialize, JsonSchema)]
struct Invoice {
    /// The amount due, in cents.
    cents: u64,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let server = simulated_provider().serve().await?;
    // A batch would rather wait out a rate limit than fail.
    let tier = Tier::new(
        "luna",
        Provider::new(OpenAi).base_url(server.url()).model(Gpt6Luna),
    )
    .max_concurrency(64)
    .max_wait(Duration::from_mins(2));
    let agent = Agent::builder("invoices", Chain::new("extraction", tier))
        .prompt("Extract the invoice.")
        .forced_deliverable::<Invoice>(Deliverable::new("submit_invoice", "Submit the invoice."))
        .build()?;

    // This is enough for most of the documents, not all. The rest fail as `limit` and cost nothing.
    let budget = Budget::new().max_cost(0.25);
    let documents = (1..=DOCUMENTS)
        .map(|number| format!("Invoice {number}. Amount due in cents: {}", number * 7));
    let turns = documents.map(|document| agent.turn((), document).budget(&budget).into_future());
    let mut results = stream::iter(turns).buffer_unordered(128);

    let (mut extracted, mut cents, mut failures) = (0, 0, BTreeMap::<String, u32>::new());
    while let Some(result) = results.next().await {
        match result.and_then(Outcome::completed) {
            Ok(done) => (extracted, cents) = (extracted + 1, cents + done.output.cents),
            Err(error) => *failures.entry(error.kind().to_string()).or_default() += 1,
        }
    }
    println!(
        "{extracted} of {DOCUMENTS} invoices came to {cents} cents, and cost ${:.4}",
        budget.spent_cost()
    );
    println!("failed: {failures:?}");
    Ok(())
}

fn simulated_provider() -> Script {
    Script::from_fn(|seen| {
        let cents = seen.user[0]
            .rsplit(' ')
            .next()
            .and_then(|cents| cents.parse::<u64>().ok());
        match fastrand::u8(..200) {
            0 => Say::fail(Reason::RateLimited).retry_after(Duration::from_millis(20)),
            1 => Say::call("submit_invoice", json!({"cents": "unclear"})).usage(450, 20),
            _ => Say::call("submit_invoice", json!({"cents": cents})).usage(450, 20),
        }
    })
}
