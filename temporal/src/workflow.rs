//! The workflow of one turn: run it, and then sleep until it may have work again.
//!
//! Temporal replays this code against the histories of open workflows. A change to the order of its
//! activities and timers must therefore be guarded with `WorkflowContext::patched`.

use std::iter;
use std::time::{Duration, SystemTime};

use temporalio_common::RetryPolicy;
use temporalio_common::data_converters::RawValue;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::workflows::select;
use temporalio_sdk::{
    ActivityExecutionError, ActivityOptions, ApplicationFailure, CancellableFuture as _,
    LocalActivityOptions, SyncWorkflowContext, WaitConditionOptions, WorkflowCancellationToken,
    WorkflowContext, WorkflowResult, WorkflowTermination,
};
use tierline::ErrorKind;

use crate::activities::Activities;
use crate::messages::{Command, Decide, ID_PREFIX, Standing, Start, Supply};

/// A workflow that nobody wakes still looks this often, and so learns of a decision made elsewhere.
const LONGEST_SLEEP: Duration = Duration::from_hours(24);
/// Keeps it from spinning when Temporal's clock is ahead of the worker's.
const SHORTEST_SLEEP: Duration = Duration::from_secs(1);
/// Temporal demands a limit. Passing it only starts another attempt.
const ATTEMPT_TIMEOUT: Duration = Duration::from_hours(24);

type Context = WorkflowContext<TurnWorkflow>;
type UpdateError = Box<dyn std::error::Error + Send + Sync>;

/// Why the workflow cannot do what it was asked.
#[derive(Clone)]
struct Refusal {
    kind: String,
    message: String,
}

#[workflow]
#[derive(Default)]
pub(crate) struct TurnWorkflow {
    heartbeat_timeout: Duration,
    is_stored: bool,
    /// Whether the turn may have got work since its last run began.
    is_woken: bool,
    /// `None` while the turn runs, or is about to.
    at_rest: Option<Standing>,
    ending: Option<Result<Standing, Refusal>>,
}

#[workflow_methods]
impl TurnWorkflow {
    /// The argument is read here, since the SDK would retry for ever on one that it cannot read.
    #[run(name = "tierline.turn")]
    pub(crate) async fn run(
        context: &mut WorkflowContext<Self>,
        argument: RawValue,
    ) -> WorkflowResult<Standing> {
        let ending = see_through(context, &argument).await;
        context.state_mut(|state| state.ending = Some(ending.clone()));
        until(context, |_| context.all_handlers_finished()).await;

        let refusal = match ending {
            Err(refusal) => refusal,
            Ok(standing) => match standing.error {
                None => return Ok(standing),
                Some(ErrorKind::Cancelled) => return Err(WorkflowTermination::cancelled()),
                Some(kind) => Refusal::new(kind, "the turn failed, and its record says why"),
            },
        };
        let failure = ApplicationFailure::builder(refusal.message).type_name(refusal.kind);
        Err(failure.non_retryable(true).build().into())
    }

    /// Says that the store has news of the turn. It takes any argument, since a signal cannot be
    /// refused, and one that the SDK could not read would stop the workflow for good.
    #[signal]
    pub(crate) fn wake(&mut self, _context: &mut SyncWorkflowContext<Self>, _argument: RawValue) {
        self.look_again();
    }

    /// Waits until the turn has paused or ended.
    #[update]
    pub(crate) async fn wait(context: &mut WorkflowContext<Self>) -> Result<Standing, UpdateError> {
        if context.state(|state| state.at_rest.is_some()) {
            context.state_mut(Self::look_again);
        }
        loop {
            if let Some(answer) = context.state(Self::answer) {
                return answer.map_err(|refusal| refusal.message.into());
            }
            until(context, |state| state.answer().is_some()).await;
        }
    }

    #[update]
    pub(crate) async fn decide(
        context: &mut WorkflowContext<Self>,
        decide: Decide,
    ) -> Result<(), UpdateError> {
        pass_on(context, Command::Decide(decide)).await
    }

    #[update]
    pub(crate) async fn supply(
        context: &mut WorkflowContext<Self>,
        supply: Supply,
    ) -> Result<(), UpdateError> {
        pass_on(context, Command::Supply(supply)).await
    }
}

impl TurnWorkflow {
    pub(crate) fn with_heartbeat_timeout(heartbeat_timeout: Duration) -> Self {
        Self {
            heartbeat_timeout,
            ..Self::default()
        }
    }

    fn look_again(&mut self) {
        self.is_woken = true;
        self.at_rest = None;
    }

    /// What to tell a caller who waits, once there is something.
    fn answer(&self) -> Option<Result<Standing, Refusal>> {
        self.ending.clone().or_else(|| self.at_rest.clone().map(Ok))
    }
}

async fn see_through(context: &Context, argument: &RawValue) -> Result<Standing, Refusal> {
    let turn = turn_of(context)?;
    if let Some(start) = start_in(argument)? {
        enqueue(context, Command::Start(start)).await?;
    }
    context.state_mut(|state| state.is_stored = true);

    let attended = attend(context, &turn).await;
    if !context.cancellation_token().is_cancelled() {
        return attended;
    }
    let cancel = context.execute_local_activity(Activities::cancel, turn, local_options());
    Ok(cancel.await?)
}

/// Runs the turn whenever it may have work, until it is over or the workflow is cancelled.
async fn attend(context: &Context, turn: &str) -> Result<Standing, Refusal> {
    loop {
        context.state_mut(|state| {
            state.is_woken = false;
            state.at_rest = None;
        });
        let options = run_options(context.state(|state| state.heartbeat_timeout));
        let standing = context
            .execute_activity(Activities::run, turn.to_owned(), options)
            .await?;
        if context.state(|state| state.is_woken) {
            continue;
        }
        context.state_mut(|state| state.at_rest = Some(standing.clone()));

        if standing.is_over() {
            // An update that is under way may yet give it work.
            until(context, |state| {
                state.is_woken || context.all_handlers_finished()
            })
            .await;
            if !context.state(|state| state.is_woken) {
                return Ok(standing);
            }
        } else {
            let mut timer = context.timer(sleep_for(&standing, context.workflow_time()));
            select! {
                _ = timer => {}
                _ = context.wait_condition(|state| state.is_woken) => timer.cancel(),
            }
        }
    }
}

/// Stores a decision or a result, and has the turn run.
async fn pass_on(context: &Context, answer: Command) -> Result<(), UpdateError> {
    until(context, |state| state.is_stored || state.ending.is_some()).await;
    if let Some(Err(refusal)) = context.state(|state| state.ending.clone()) {
        return Err(refusal.message.into());
    }
    let stored = enqueue(context, answer).await;
    // A conflict may be with an attempt at this same update, whose worker then died.
    context.state_mut(TurnWorkflow::look_again);
    stored.map_err(|refusal| refusal.message.into())
}

async fn enqueue(context: &Context, command: Command) -> Result<(), Refusal> {
    let request = (turn_of(context)?, command);
    let enqueue = context.execute_local_activity(Activities::enqueue, request, local_options());
    Ok(enqueue.await?)
}

fn turn_of(context: &Context) -> Result<String, Refusal> {
    let turn = context.workflow_id().strip_prefix(ID_PREFIX);
    turn.map(str::to_owned).ok_or_else(|| {
        let why = format!("the workflow's id must be `{ID_PREFIX}` and then the turn's id");
        Refusal::new(ErrorKind::Config, &why)
    })
}

fn start_in(argument: &RawValue) -> Result<Option<Start>, Refusal> {
    let unusable = |why: &str| {
        let why = format!("the workflow's argument cannot be used: {why}");
        Refusal::new(ErrorKind::Config, &why)
    };
    match argument.payloads.as_slice() {
        [] => Ok(None),
        // This is how most SDKs send a null.
        [only] if only.data.is_empty() => Ok(None),
        [only] => serde_json::from_slice(&only.data).map_err(|error| unusable(&error.to_string())),
        _ => Err(unusable("there is more than one")),
    }
}

fn sleep_for(standing: &Standing, now: Option<SystemTime>) -> Duration {
    let (Some(expiry), Some(now)) = (standing.expires_at, now) else {
        return LONGEST_SLEEP;
    };
    let left = SystemTime::from(expiry).duration_since(now);
    left.unwrap_or_default()
        .clamp(SHORTEST_SLEEP, LONGEST_SLEEP)
}

/// Waits for a condition, even in a workflow that is being cancelled.
async fn until(context: &Context, condition: impl FnMut(&TurnWorkflow) -> bool) {
    let options = WaitConditionOptions::builder().cancellation_token(never_cancelled());
    let _ = context
        .wait_condition_with_options(condition, options.build())
        .await;
}

fn run_options(heartbeat_timeout: Duration) -> ActivityOptions {
    let retries = RetryPolicy::builder().maximum_interval(Duration::from_secs(10));
    ActivityOptions::with_start_to_close_timeout(ATTEMPT_TIMEOUT)
        .heartbeat_timeout(heartbeat_timeout)
        .retry_policy(retries.build())
        .build()
}

/// A local activity has places of its own, so a decision or a cancellation never waits behind turns.
fn local_options() -> LocalActivityOptions {
    // Each of these retries adds to the workflow's history, so they are rarer.
    let retries = RetryPolicy::builder().maximum_interval(Duration::from_mins(1));
    LocalActivityOptions::builder()
        .start_to_close_timeout(ATTEMPT_TIMEOUT)
        .retry_policy(retries.build())
        .timer_backoff_threshold(Duration::from_secs(2))
        .cancellation_token(never_cancelled())
        .build()
}

fn never_cancelled() -> WorkflowCancellationToken {
    WorkflowCancellationToken::new()
}

impl Refusal {
    fn new(kind: ErrorKind, why: &str) -> Self {
        Self {
            kind: kind.to_string(),
            message: format!("{kind}: {why}"),
        }
    }
}

impl From<ActivityExecutionError> for Refusal {
    fn from(error: ActivityExecutionError) -> Self {
        // The server wraps an activity's failure in one of its own, but not a local activity's.
        for failure in iter::successors(error.failure(), |failure| failure.cause.as_deref()) {
            if let Some(ours) = failure.maybe_application_failure() {
                return Self {
                    kind: ours.r#type.clone(),
                    message: failure.message.clone(),
                };
            }
        }
        Self::new(ErrorKind::Config, &error.to_string())
    }
}
