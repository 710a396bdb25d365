//! A refund that waits for a supervisor, on a Temporal server that this program starts.
//!
//! It needs `temporal` on the PATH, and no key: the model is scripted.

#[path = "../tests/support/server.rs"]
mod server;

use std::error::Error;
use std::future::pending;

use tierline::serde_json::json;
use tierline::testing::{Say, Script};
use tierline::{Agent, Chain, Context, Decision, Effect, Outcome, Tool, ToolError, store};
use tierline_temporal::{Client, Job, Worker};

type Failure = Box<dyn Error + Send + Sync>;

struct Customer {
    name: String,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Refund {
    cents: u32,
}

async fn refund(customer: Context<Customer>, refund: Refund) -> Result<String, ToolError> {
    println!("worker: pays {} cents to {}", refund.cents, customer.name);
    Ok("Paid.".to_owned())
}

async fn customer_of(job: Job) -> Result<Customer, ToolError> {
    let name = job.actor.ok_or("the turn has no actor")?.to_string();
    Ok(Customer { name })
}

#[tokio::main]
async fn main() -> Result<(), Failure> {
    let model = Script::new([
        Say::call("refund", json!({"cents": 9000})),
        Say::text("Your refund is on its way."),
    ]);
    // The client and the worker share this process. Apart, they would share SQLite or Postgres.
    let agent = Agent::builder("support", Chain::new("chain", model.forced("model")))
        .tool(Tool::new(
            "refund",
            "Pay money back.",
            Effect::Consequential,
            refund,
        ))
        .store(store::memory())
        .build()?;

    let server = server::Server::start().await?;
    let queue = server::queue(&server.address()).await?;
    let client = Client::new(agent.clone(), queue.clone());
    let worker = Worker::new(agent.clone(), customer_of);
    tokio::select! {
        worked = worker.run_until(&queue, pending::<()>()) => Ok(worked?),
        asked = ask_for_a_refund(&agent, &client) => asked,
    }
}

async fn ask_for_a_refund(
    agent: &Agent<Customer>,
    client: &Client<Customer>,
) -> Result<(), Failure> {
    let customer = || Customer {
        name: "customer-7".to_owned(),
    };
    let turn = agent
        .turn(customer(), "Refund my kettle.")
        .actor("customer-7");
    let id = client.start(turn).await?;
    println!("client: started the workflow tierline:{id}");

    while let Outcome::Paused(paused) = client.wait(&id).await? {
        for held in paused.pending {
            let asked = held.arguments().unwrap_or_default();
            println!("client: the model asks for {asked}, and a supervisor approves 4500 cents");
            let half = Decision::approve_with("supervisor", json!({"cents": 4500}));
            client.decide(customer(), &id, held.call(), half).await?;
        }
    }
    println!("client: {}", client.wait(&id).await?.completed()?.output);
    Ok(())
}
