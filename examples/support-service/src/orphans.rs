//! Carries on the turns whose replica has died, or whose client has gone away.

use std::time::Duration;

use futures_util::future::join_all;
use tierline::ErrorKind;
use tierline::store::{Condition, Search};

use crate::agents::SUPPORT;
use crate::failure::Failure;
use crate::service::Service;

pub(crate) async fn watch(service: Service) {
    // Billing's turns go on with the support turns that called them.
    let orphaned = Search::newest(100)
        .only(Condition::Orphaned)
        .only(Condition::Agent(SUPPORT.into()));
    loop {
        match service.store.search(&orphaned).await {
            Ok(page) => {
                join_all(page.turns.iter().map(|turn| adopt(&service, turn.turn()))).await;
            }
            Err(error) => eprintln!("cannot look for orphaned turns: {error}"),
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}

async fn adopt(service: &Service, turn: &str) {
    match resume(service, turn).await {
        Ok(()) => {}
        // Another replica was quicker.
        Err(Failure::Turn(error)) if error.kind() == ErrorKind::Conflict => {}
        Err(failure) => eprintln!("cannot carry {turn} on: {failure:?}"),
    }
}

async fn resume(service: &Service, turn: &str) -> Result<(), Failure> {
    let stored = service.load(turn).await?;
    let desk = service.desks.open(&stored.tenant, &stored.name).await?;
    let turn = service.agent.resume(desk.clone(), turn);
    desk.carry_on(turn).await?;
    Ok(())
}
