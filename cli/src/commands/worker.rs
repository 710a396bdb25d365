//! `worker`: finishing the turns that lost their owner.

use std::future::pending;
use std::num::NonZeroUsize;
use std::pin::pin;

use serde_json::json;
use tierline::Error;
use tierline::agent::{Orphan, Recovered};

use crate::args::Places;
use crate::interrupt;
use crate::terminal::{self, Exit, Format};

pub(super) async fn worker(
    places: &Places,
    once: bool,
    concurrency: NonZeroUsize,
    format: Format,
) -> Result<Exit, Error> {
    let (config, _) = places.open().await?;
    let agent = config.agent().await?.build()?;
    let worker = agent.worker(async |orphan: Orphan<_, _>| Ok(orphan.resume(())));
    let worker = worker.concurrency(concurrency.get());
    let mut work = pin!(async {
        if once {
            worker.run_until_idle().await
        } else {
            worker.run().await
        }
    });
    let recovered = tokio::select! {
        recovered = &mut work => recovered?,
        () = interrupt::take_on(&agent) => {
            // Even Ctrl-C is meant for the worker, and not for the turns that it happens to have.
            agent.shut_down();
            let keep_polling = async {
                let _ = work.await;
                pending().await
            };
            return tokio::select! {
                exit = interrupt::wind_down(&agent) => Ok(exit),
                never = keep_polling => never,
            };
        }
    };
    let Recovered {
        turns,
        given_up,
        left,
        ..
    } = recovered;
    format.result(
        || json!({"recovered": turns, "given_up": given_up, "left": left}),
        || {
            terminal::line(format_args!(
                "{turns} recovered, {given_up} given up on, {left} left"
            ))
        },
    );
    Ok(Exit::Completed)
}
