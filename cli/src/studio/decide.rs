//! `--decide`: answering held calls from the page, with the file's agent.

use std::env;

use serde::Deserialize;
use serde_json::Value;
use tierline::record::Decision;
use tierline::{Error, Event, Events, Outcome};
use tokio::sync::oneshot;

use crate::args::Places;
use crate::setup::FileAgent;
use crate::terminal;

pub(super) struct Decider {
    pub(super) agent: FileAgent,
    /// Who the record says decided.
    pub(super) actor: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Answer {
    turn: String,
    call: String,
    verdict: Verdict,
}

/// A misspelt field must not turn an edit into a plain approval, so each verdict has its own name.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Verdict {
    Approve,
    /// The arguments stay text, since a browser would round large numbers.
    ApproveWith(String),
    Deny(String),
    Supply(String),
    SupplyError(String),
}

/// Tells the request whether the turn took its answer.
type Receipt = oneshot::Sender<Result<(), Error>>;

impl Decider {
    pub(super) async fn open(places: &Places, actor: Option<String>) -> Result<Self, Error> {
        let file = places.config_path();
        if !file.exists() {
            return Err(Error::bad_input(format!(
                "`--decide` runs the agent's tools, so it needs the file, and there is no {}",
                file.display()
            )));
        }
        let (config, _) = places.open().await?;
        let actor = actor.or_else(|| env::var("USER").ok());
        Ok(Self {
            agent: config.agent().await?.build()?,
            actor: actor.unwrap_or_else(|| "unnamed".to_owned()),
        })
    }

    /// Returns once the turn has taken the answer. The turn goes on in a task of its own, so that
    /// closing the page does not stop it.
    pub(super) async fn answer(&self, answer: Answer) -> Result<(), Error> {
        let Answer {
            turn,
            call,
            verdict,
        } = answer;
        let decide = |decision| self.agent.decide((), &turn, &*call, decision);
        let supply = |result| self.agent.supply((), &turn, &*call, result);
        let answering = match verdict {
            Verdict::Approve => decide(Decision::approve(&self.actor)),
            Verdict::ApproveWith(json) => decide(Decision::approve_with(&self.actor, json)),
            Verdict::Deny(reason) => decide(Decision::deny(&self.actor, reason)),
            Verdict::Supply(result) => supply(Ok(result.into())),
            Verdict::SupplyError(why) => supply(Err(why.into())),
        };
        let (receipt, taken) = oneshot::channel();
        tokio::spawn(drive(answering.stream(), turn, call, receipt));
        let cut_off = |_| Err(Error::bad_input("the turn was cut off: see how it stands"));
        taken.await.unwrap_or_else(cut_off)
    }
}

async fn drive(mut events: Events<Outcome<Value>>, turn: String, call: String, receipt: Receipt) {
    let mut receipt = Some(receipt);
    while let Some(event) = events.next().await {
        if let Some(receipt) = receipt.take_if(|_| answers(&event, &call)) {
            // The page may have been closed.
            let _ = receipt.send(Ok(()));
        }
    }
    let mut ended = events.finish().await.map(drop);
    if let Some(receipt) = receipt {
        ended = receipt.send(ended).err().unwrap_or(Ok(()));
    }
    if let Err(error) = ended
        && !error.is_earlier_failure()
    {
        terminal::warning(format_args!("turn `{turn}` stopped: {error}"));
    }
}

/// Whether the event records the answer to this call, in the turn or in a child of it.
fn answers(event: &Event, held: &str) -> bool {
    match event {
        Event::Decided { call, .. } | Event::Settled { call, .. } => **call == *held,
        Event::Child { event, .. } => answers(event, held),
        _ => false,
    }
}
