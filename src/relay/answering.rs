//! Getting a reply that may be sent: the chain's, once the gate has passed it.

use std::sync::Arc;
use std::time::Duration;

use tierline_providers::internal::{self, Original, Written};

use super::recording::PendingRecord;
use super::response::Response;
use super::{Relay, RelayError, Release, Route, Trace};
use crate::chain::{
    Answered, ChainRequest, Outlet, Place, Showing, Speaker, check_request, check_specs,
};
use crate::gate::{Demand, RECOVERY_ROUNDS, Recovery, Rounds, Shortfall};
use crate::providers::{Message, Reason, Reply, Request, Setting, Usage};
use crate::record::{ErrorKind, Event, Fallback, Record, Timestamp};
use crate::run::{Audience, Listener, Log};
use crate::{Budget, Error};

/// All that one request is answered with.
pub(super) struct Job {
    task: Task,
    /// What is wrong with the request's schemas, if anything is.
    fault: Option<Error>,
    budgets: Vec<Budget>,
    trace: Trace,
    recording: PendingRecord,
}

struct Task {
    route: Route,
    request: Request,
    original: Arc<Original>,
    demand: Option<Demand>,
    outlet: Arc<Outlet>,
}

/// A reply that may be sent.
pub(super) struct Answer {
    pub(super) speaker: Box<Speaker>,
    pub(super) reply: Arc<Reply>,
    /// The reply as its provider wrote it, if the request was passed through.
    pub(super) written: Option<Written>,
    pub(super) usage: Usage,
    pub(super) fallbacks: Vec<Fallback>,
}

impl Job {
    pub(super) fn prepare(relay: Relay, has_reader: bool) -> (Self, Response) {
        let Relay { route, request, .. } = relay;
        let mut received = request.received;
        let view = internal::view(&received.request);
        let (demand, fault) = match Demand::of(view, received.demand.take()) {
            Ok(demand) => (demand, None),
            Err(error) => (None, Some(Error::bad_input(error.to_string()))),
        };
        let original = &mut received.original;
        original.demand_notice = demand.as_ref().and_then(Demand::notice);
        original.is_live =
            has_reader && original.streams && route.release == Release::Live && demand.is_none();
        // A provider of the client's own protocol may take what another would not.
        let specs = check_specs(view.tools).map_err(|error| error.to_string());
        if let Err(why) = check_request(view).and(specs) {
            original
                .untranslatable
                .push(format!("this request ({why})"));
        }

        let items = received.is_remembered.then_some(request.items);
        let (request, original) = received.into_request(&route.may_omit);
        let response = Response::new(original.clone(), items);
        let job = Self {
            task: Task {
                route,
                request,
                original,
                demand,
                outlet: Arc::default(),
            },
            fault,
            budgets: relay.budgets,
            trace: relay.trace,
            recording: relay.recording,
        };
        (job, response)
    }

    pub(super) fn outlet(&self) -> Arc<Outlet> {
        self.task.outlet.clone()
    }

    pub(super) async fn run(self, listener: Option<Arc<Listener>>) -> Result<Answer, RelayError> {
        let Self { task, budgets, .. } = self;
        let fault = self.fault.or_else(|| {
            let chain = &task.route.chain;
            chain.check_use(None, &budgets).err()
        });
        let record = Record::new(self.recording.id.clone());
        let log = Log::new(record, None, listener.map(Audience::Reader), budgets);
        let open = self.recording.begin(log, &task.route, &task.request);
        let log = open.log();

        let answered = match fault {
            Some(fault) => Err(fault),
            None => self.trace.scope(task.answer(log)).await,
        };
        log.note(match &answered {
            Ok(_) => Event::Completed { submission: None },
            Err(error) => Event::Failed {
                kind: error.kind(),
                message: error.to_string(),
            },
        });
        // So that the client's next request finds this one charged.
        log.settled().await;
        answered.map_err(|error| RelayError::of(&error, &fallbacks(log), renewal(log.budgets())))
    }
}

impl Task {
    async fn answer(&self, log: &Log) -> Result<Answer, Error> {
        match &self.demand {
            None => Ok(note_reply(self.ask(&self.request, log).run().await?, log)?.0),
            // Boxed so that a request with no demand does not carry this future in its own.
            Some(demand) => Box::pin(self.deliver(demand, log)).await,
        }
    }

    fn ask<'a>(&'a self, request: &'a Request, log: &'a Log) -> ChainRequest<'a> {
        let view = internal::view(request);
        let can_stop_at_once = view
            .settings
            .iter()
            .any(|it| matches!(it, Setting::Stop(_)));
        let follows_the_user = matches!(view.messages.last(), Some(Message::User(_)));
        ChainRequest {
            chain: &self.route.chain,
            request,
            log,
            submission: None,
            force: view.forced,
            start: None,
            given_up: &[],
            pinned: None,
            may_hedge: true,
            may_be_silent: can_stop_at_once || !follows_the_user,
            showing: if self.original.is_live {
                Showing::Live
            } else {
                Showing::Nothing
            },
            for_summary: false,
            outlet: Some(&self.outlet),
        }
    }

    /// Goes along the chain until a tier delivers. Each starts from the client's own request.
    async fn deliver(&self, demand: &Demand, log: &Log) -> Result<Answer, Error> {
        let mut has_fallen_short = false;
        loop {
            // A tier that was only outrun has not had its chance.
            let mut left = fallbacks(log);
            left.retain(|fallback| fallback.reason != Reason::Outrun);
            let given_up: Vec<Arc<str>> = left.into_iter().map(|left| left.tier).collect();
            let asked = ChainRequest {
                given_up: &given_up,
                ..self.ask(&self.request, log)
            };
            let first = match asked.run().await {
                Err(error) if has_fallen_short && error.kind() == ErrorKind::Exhausted => {
                    return Err(undelivered(&fallbacks(log)));
                }
                first => first?,
            };
            if let Some(answer) = self.recover(first, demand, log).await? {
                return Ok(answer);
            }
            has_fallen_short = true;
        }
    }

    /// Judges a tier's reply, and gives that tier its recovery rounds. `None` if the tier is left.
    async fn recover(
        &self,
        mut answered: Answered,
        demand: &Demand,
        log: &Log,
    ) -> Result<Option<Answer>, Error> {
        let place: Place = answered.place.clone();
        let mut rounds = Rounds::default();
        let mut amended = None;
        loop {
            let verdict = demand.judge(&answered.reply, &self.original);
            let (answer, replied) = note_reply(answered, log)?;
            let Err(shortfall) = verdict else {
                return Ok(Some(answer));
            };
            rounds.apply(&replied);
            log.note_all(shortfall.settlements());
            let Recovery::Begin { round } = rounds.next(&place.tier, RECOVERY_ROUNDS, 1) else {
                log.note(give_up(&place, &shortfall));
                return Ok(None);
            };
            let notice = shortfall.notice();
            let recovery = Event::Recovery { round, notice };
            rounds.apply(&recovery);
            log.note(recovery);

            let request = amended.get_or_insert_with(|| self.request.clone());
            request.extend([Message::Assistant(answer.reply), shortfall.into_message()]);
            let asked = ChainRequest {
                start: Some(&place),
                pinned: Some(&place.tier),
                ..self.ask(request, log)
            };
            answered = match asked.run().await {
                Err(error) if is_passed_over(&error, &place, log) => return Ok(None),
                answered => answered?,
            };
        }
    }
}

/// Records a reply, and gives it with its event.
fn note_reply(mut answered: Answered, log: &Log) -> Result<(Answer, Event), Error> {
    let written = internal::take_written(&mut answered.reply);
    let speaker = answered.speaker.take();
    let event = answered.into_event();
    log.note(event.clone());
    let (Some(speaker), Event::Replied { reply, .. }) = (speaker, &event) else {
        return Err(Error::setup("the chain did not say who answered"));
    };
    let answer = Answer {
        speaker,
        reply: reply.clone(),
        written,
        usage: log.read(usage_of_last_reply),
        fallbacks: fallbacks(log),
    };
    Ok((answer, event))
}

fn usage_of_last_reply(record: &Record) -> Usage {
    let answered = record.attempts().filter(|it| it.reason.is_none()).last();
    answered.map_or_else(Usage::default, |attempt| {
        attempt.estimate.map_or(attempt.usage, |it| it.usage)
    })
}

fn fallbacks(log: &Log) -> Vec<Fallback> {
    log.read(|record| record.fallbacks_taken().cloned().collect())
}

/// Whether the chain has moved past the tier, as it does unless a filter or a budget stopped it.
fn is_passed_over(error: &Error, place: &Place, log: &Log) -> bool {
    let is_listed = |it: &Fallback| it.tier == place.tier && it.reason != Reason::Outrun;
    error.kind() != ErrorKind::Limit && fallbacks(log).iter().any(is_listed)
}

fn give_up(place: &Place, shortfall: &Shortfall) -> Event {
    let message = format!(
        "no reply delivered in {RECOVERY_ROUNDS} recovery rounds. Of the last: {}",
        shortfall.gist()
    );
    Event::Fallback(Fallback::undelivered(place.tier.clone(), message))
}

fn undelivered(fallbacks: &[Fallback]) -> Error {
    let cause = |it: &Fallback| format!("`{}` ({}: {})", it.tier, it.reason, it.message);
    let causes = Vec::from_iter(fallbacks.iter().map(cause)).join("; ");
    let message = format!("no tier gave what the request demands: {causes}");
    Error::of(ErrorKind::Undelivered, message)
}

/// How long until each budget that is used up starts again.
fn renewal(budgets: &[Budget]) -> Option<Duration> {
    let used_up = budgets.iter().filter(|budget| !budget.has_any_left());
    let waits = used_up.map(|budget| budget.period().time_left(Timestamp::now().into()));
    waits.collect::<Option<Vec<_>>>()?.into_iter().max()
}
