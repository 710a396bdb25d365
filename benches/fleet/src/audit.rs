//! Holding the records to the tools' ledger.

use std::collections::{BTreeSet, HashMap};

use tierline::record::{Action, CallOutcome, Status};
use tierline::{Effect, ErrorKind, Record};

use crate::ledger::Line;

/// What a soak left behind.
#[derive(Debug, Default)]
pub(crate) struct Audit {
    /// Each write whose outcome is `unknown`, with what the ledger says of it.
    pub(crate) unknown: Vec<String>,
    /// Each broken promise.
    pub(crate) faults: Vec<String>,
}

impl Audit {
    /// `listed` are the turns that the store finds when it is asked for `unknown` writes.
    pub(crate) fn of(records: &[Record], ledger: &[Line], listed: &BTreeSet<String>) -> Self {
        let mut effects: HashMap<(String, String), Vec<u32>> = HashMap::new();
        for Line { turn, tool, cents } in ledger.iter().cloned() {
            effects.entry((turn, tool)).or_default().push(cents);
        }
        let mut audit = Self::default();
        for record in records {
            let turn = record.turn();
            let unknown_before = audit.unknown.len();
            for action in record.actions() {
                if action.effect() != Some(Effect::Read) {
                    let key = (turn.to_owned(), action.tool().to_owned());
                    audit.check_write(record, &action, &effects.remove(&key).unwrap_or_default());
                }
            }
            if (audit.unknown.len() > unknown_before) != listed.contains(turn) {
                audit.fault(turn, "its record and the list of `unknown` writes disagree");
            }
            match (record.status(), record.failure()) {
                (Status::Completed, _) => {}
                // Every tier failed at once, or five of its workers in a row were killed.
                (_, Some((ErrorKind::Exhausted | ErrorKind::Limit, _))) => {}
                (_, Some((_, why))) => audit.fault(turn, &format!("it failed: {why}")),
                (status, None) => audit.fault(turn, &format!("it never ended, and is {status}")),
            }
        }
        for (turn, tool) in effects.into_keys() {
            audit.fault(&turn, &format!("`{tool}` took effect, and is in no record"));
        }
        audit
    }

    /// `effects` has the amount of each time that the write took effect.
    fn check_write(&mut self, record: &Record, action: &Action, effects: &[u32]) {
        let (turn, tool, outcome) = (record.turn(), action.tool(), action.outcome());
        let times = effects.len();
        let fits = match outcome {
            CallOutcome::Ran => times == 1,
            CallOutcome::Unknown => times <= 1,
            _ => times == 0,
        };
        if !fits {
            self.fault(
                turn,
                &format!("`{tool}` is `{outcome}`, and took effect {times} times"),
            );
        }
        if outcome == CallOutcome::Unknown {
            let truth = if times == 0 { "had no" } else { "took" };
            self.unknown.push(format!("{turn} `{tool}` {truth} effect"));
        }

        let is_approved = action.decision().is_some_and(|decision| decision.approved);
        let has_started = matches!(outcome, CallOutcome::Ran | CallOutcome::Unknown);
        if action.effect() == Some(Effect::Consequential) && has_started && !is_approved {
            self.fault(turn, &format!("`{tool}` ran without an approval"));
        }
        if is_approved && !has_started && record.status() == Status::Completed {
            self.fault(turn, &format!("`{tool}` was approved, and never ran"));
        }
        let recorded = action.arguments().unwrap_or_default();
        if effects.iter().any(|cents| recorded["cents"] != *cents) {
            self.fault(
                turn,
                &format!("`{tool}` ran with other arguments than {recorded}"),
            );
        }
    }

    fn fault(&mut self, turn: &str, what: &str) {
        self.faults.push(format!("{turn}: {what}"));
    }
}

#[cfg(test)]
mod tests {
    use tierline::{Decision, Event, store};

    use super::*;
    use crate::desk::{Desk, REFUND};
    use crate::ledger;

    /// A turn whose refund was approved, and the ledger that it wrote.
    async fn refunded() -> (Record, Vec<Line>) {
        let folder = tempfile::tempdir().unwrap();
        let desk = Desk::new(folder.path());
        let agent = desk.agent_on(store::memory()).unwrap();
        let paused = agent.turn((), REFUND).id("turn").await.unwrap();
        let held = paused.record().pending().remove(0);
        let done = agent.decide((), "turn", held.call(), Decision::approve("supervisor"));
        let record = done.await.unwrap().record().clone();
        (record, ledger::read(&desk.ledger).unwrap())
    }

    fn faults(record: &Record, ledger: &[Line], listed: &[&str]) -> Vec<String> {
        let listed = listed.iter().map(|turn| (*turn).to_owned()).collect();
        Audit::of(std::slice::from_ref(record), ledger, &listed).faults
    }

    #[tokio::test]
    async fn a_ledger_that_differs_from_the_record_is_a_fault() {
        let (record, ledger) = refunded().await;
        assert_eq!(faults(&record, &ledger, &[]), [""; 0]);

        let (note, refund) = (ledger[0].clone(), ledger[1].clone());
        let larger = Line {
            cents: 900,
            ..refund.clone()
        };
        let stray = Line {
            turn: "other".to_owned(),
            ..refund.clone()
        };
        for (refunds, fault) in [
            (vec![], "turn: `refund` is `ran`, and took effect 0 times"),
            (
                vec![refund.clone(); 2],
                "turn: `refund` is `ran`, and took effect 2 times",
            ),
            (
                vec![larger],
                r#"turn: `refund` ran with other arguments than {"cents":100}"#,
            ),
            (
                vec![refund, stray],
                "other: `refund` took effect, and is in no record",
            ),
        ] {
            let ledger = [vec![note.clone()], refunds].concat();
            assert_eq!(faults(&record, &ledger, &[]), [fault]);
        }
    }

    #[tokio::test]
    async fn an_open_turn_and_an_unlisted_unknown_write_are_faults() {
        let (whole, ledger) = refunded().await;
        let entries = whole.entries();
        let intent = entries
            .iter()
            .rposition(|entry| matches!(entry.event, Event::Running { .. }));
        let cut = Record::from_entries("turn", entries[..=intent.unwrap()].to_vec());

        let open = "turn: it never ended, and is running";
        assert_eq!(faults(&cut, &ledger, &["turn"]), [open]);
        let unlisted = "turn: its record and the list of `unknown` writes disagree";
        assert_eq!(faults(&cut, &ledger, &[]), [unlisted, open]);
    }
}
