//! An agent whose store and ledger are files in one folder, so that processes can share them.

use std::fs::{self, File};
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tierline::providers::Reason;
use tierline::testing::{Say, Script};
use tierline::tool::Approval;
use tierline::{Agent, Chain, Context, Effect, Tool, ToolError, store};
use tierline_temporal::Worker;
use tokio::time::sleep;

/// A turn's context.
pub(crate) struct Tenant(pub(crate) String);

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Order {
    order: String,
}

#[derive(Clone)]
pub(crate) struct Desk {
    pub(crate) folder: PathBuf,
    pub(crate) model: Script,
}

impl Desk {
    /// Its model calls the tools that the input's first line names, in order, and then repeats their
    /// results. `stall` and `break` are no tools: it hangs there, or fails once.
    pub(crate) fn new(folder: &Path) -> Self {
        let mut has_broken = false;
        let model = Script::from_fn(move |seen| {
            let plan = seen.user[0].lines().next().unwrap();
            match plan.split(' ').nth(seen.results.len()) {
                Some("stall") => Say::text("").then_stall(),
                Some("break") if !has_broken => {
                    has_broken = true;
                    Say::fail(Reason::BadRequest)
                }
                Some("break") | None => Say::text(format!("Done. {}", seen.results.join(" "))),
                Some(tool) => Say::call(tool, json!({"order": "A"})),
            }
        });
        Self {
            folder: folder.to_owned(),
            model,
        }
    }

    pub(crate) async fn agent(&self) -> Agent<Tenant> {
        let consequential = |name| self.tool(name, Effect::Consequential);
        Agent::builder("support", Chain::new("chain", self.model.forced("model")))
            .tool(consequential("refund"))
            .tool(consequential("email").approval(Approval::Draft))
            .tool(consequential("waive").approval_expires_after(Duration::from_secs(2)))
            .tool(self.tool("note", Effect::Write).grant("notes"))
            .tool(Tool::<Tenant, Order>::supplied("ask", "", Effect::Read))
            .store(store::sqlite(self.folder.join("turns.db")).await.unwrap())
            .lease(Duration::from_secs(3))
            .build()
            .unwrap()
    }

    pub(crate) async fn worker(&self) -> Worker<Tenant> {
        Worker::new(self.agent().await, async |job| {
            Ok(Tenant(job.actor.ok_or("it has no actor")?.to_string()))
        })
    }

    /// It takes effect at once, and does not return while writes are [held](Self::hold_writes).
    pub(crate) fn tool(&self, name: &'static str, effect: Effect) -> Tool<Tenant, Order> {
        let folder = self.folder.clone();
        Tool::new(
            name,
            "",
            effect,
            move |tenant: Context<Tenant>, Order { order }| {
                let folder = folder.clone();
                async move {
                    let mut ledger = File::options()
                        .append(true)
                        .create(true)
                        .open(folder.join("ledger"))?;
                    ledger.write_all(format!("{name} {order} for {}\n", tenant.0).as_bytes())?;
                    while folder.join("hold").exists() {
                        sleep(Duration::from_millis(20)).await;
                    }
                    Ok::<_, ToolError>(format!("Did {name}."))
                }
            },
        )
    }

    pub(crate) fn hold_writes(&self) {
        fs::write(self.folder.join("hold"), "").unwrap();
    }

    pub(crate) fn release_writes(&self) {
        fs::remove_file(self.folder.join("hold")).unwrap();
    }

    pub(crate) fn ledger(&self) -> Vec<String> {
        let text = fs::read_to_string(self.folder.join("ledger")).unwrap_or_default();
        text.lines().map(str::to_owned).collect()
    }
}
