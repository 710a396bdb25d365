//! What a tenant's supervisor can do. A real service takes their name from its authentication.

use axum::extract::{Path, State};
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use tierline::Decision;
use tierline::store::{Condition, Filter, Search};

use crate::agents::SUPPORT;
use crate::failure::Failure;
use crate::relay::relay;
use crate::service::{Service, Stored};

#[derive(Deserialize)]
#[serde(tag = "decision", rename_all = "kebab-case", deny_unknown_fields)]
enum Verdict {
    Approve {
        by: String,
        arguments: Option<Value>,
    },
    Deny {
        by: String,
        reason: String,
    },
}

pub(crate) fn routes() -> Router<Service> {
    Router::new()
        .route("/{tenant}/approvals", get(approvals))
        .route("/{tenant}/turns/{turn}", get(audit))
        .route("/{tenant}/turns/{turn}/calls/{call}", post(decide))
}

/// Billing's turns wait too, but their calls are decided on the support turn that called them.
async fn approvals(
    State(service): State<Service>,
    Path(tenant): Path<String>,
) -> Result<Json<Vec<Value>>, Failure> {
    let prefix = format!("{tenant}/");
    let mut search = Search::newest(100)
        .only(Filter::Waiting)
        .only(Condition::Agent(SUPPORT.into()));
    let mut approvals = Vec::new();
    loop {
        let page = service.store.search(&search).await?;
        for turn in &page.turns {
            // A search matches whole actors, so the tenant's customers are picked out here.
            let record = turn.abridged();
            let actor = record.start().and_then(|start| start.actor.as_deref());
            if actor.is_some_and(|actor| actor.starts_with(&prefix)) {
                let pending = record.pending();
                let held = pending.iter().filter(|call| !call.is_supplied());
                approvals.extend(held.map(|call| json!({"turn": turn.turn(), "held": call})));
            }
        }
        let Some(next) = page.next else {
            return Ok(Json(approvals));
        };
        search = search.before(next);
    }
}

async fn decide(
    State(service): State<Service>,
    Path((tenant, turn, call)): Path<(String, String, String)>,
    Json(verdict): Json<Verdict>,
) -> Result<Response, Failure> {
    // The call runs with the authority of the customer who asked, not that of the supervisor.
    let Stored { name, .. } = tenants_turn(&service, &tenant, &turn).await?;
    let desk = service.desks.open(&tenant, &name).await?;
    let decision = match verdict {
        Verdict::Approve { by, arguments } => match arguments {
            Some(arguments) => Decision::approve_with(by, arguments),
            None => Decision::approve(by),
        },
        Verdict::Deny { by, reason } => Decision::deny(by, reason),
    };
    let turn = service.agent.decide(desk.clone(), turn, call, decision);
    relay(desk.carry_on(turn).buffered().stream()).await
}

/// What a turn cost, who asked for each write, who approved it and what ran.
async fn audit(
    State(service): State<Service>,
    Path((tenant, turn)): Path<(String, String)>,
) -> Result<Json<Value>, Failure> {
    let Stored { record, .. } = tenants_turn(&service, &tenant, &turn).await?;
    // The cost includes billing's, but each turn has a log of its own.
    let mut billing = Vec::new();
    for action in record.actions() {
        if let Some(child) = action.child() {
            billing.extend(service.load(child).await?.record.decision_log());
        }
    }
    let support = record.decision_log();
    Ok(Json(
        json!({"cost": record.cost(), "support": support, "billing": billing}),
    ))
}

async fn tenants_turn(service: &Service, tenant: &str, turn: &str) -> Result<Stored, Failure> {
    let stored = service.load(turn).await?;
    if stored.tenant == tenant {
        Ok(stored)
    } else {
        Err(Failure::NotFound)
    }
}
