//! Carries on the turns whose replica has died or shut down.

use tierline::agent::{Orphan, Resumed, Turn};

use crate::desk::Desk;
use crate::failure::Failure;
use crate::service::{Service, Stored};

/// Billing's turns go on with the support turns that called them.
pub(crate) async fn watch(service: Service) {
    let agent = service.agent.clone();
    let worker = agent.worker(move |orphan| {
        let resumed = resume(service.clone(), orphan);
        async { Ok(resumed.await.map_err(|failure| format!("{failure:?}"))?) }
    });
    if let Err(error) = worker.run().await {
        eprintln!("turns are no longer recovered: {error}");
    }
}

async fn resume(
    service: Service,
    orphan: Orphan<Desk>,
) -> Result<Turn<Desk, String, Resumed>, Failure> {
    let stored = Stored::of(orphan.record().clone())?;
    let desk = service.desks.open(&stored.tenant, &stored.name).await?;
    Ok(desk.carry_on(orphan.resume(desk.clone())))
}
