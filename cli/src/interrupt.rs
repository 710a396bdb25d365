//! Stopping on request, without cutting a write in half.
//!
//! An interrupt is Ctrl-C, the SIGTERM with which a service manager stops a process, or the SIGHUP
//! of a terminal that has closed. Only a server gives SIGHUP another meaning.

use std::future::pending;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{io, process};

use tierline::Error;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::setup::FileAgent;
use crate::terminal::{self, Exit};

/// How long work that should end at once is waited for.
const GRACE: Duration = Duration::from_secs(2);

/// How many interrupts there have been.
static COUNT: LazyLock<watch::Sender<u32>> = LazyLock::new(watch::Sender::default);
static HAS_HAD_CTRL_C: AtomicBool = AtomicBool::new(false);
static COMMAND_ANSWERS: AtomicBool = AtomicBool::new(false);
static COMMAND_TAKES_HANGUPS: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(unix), expect(dead_code))]
enum Source {
    CtrlC,
    Terminate,
    Hangup,
}

/// Starts counting interrupts. It must be called on the runtime.
pub(crate) fn listen() -> io::Result<()> {
    system::listen(|source| {
        if source == Source::Hangup && COMMAND_TAKES_HANGUPS.load(Ordering::SeqCst) {
            return;
        }
        HAS_HAD_CTRL_C.fetch_or(source == Source::CtrlC, Ordering::SeqCst);
        COUNT.send_modify(|count| *count = count.saturating_add(1));
    })
}

/// Runs a command, and drops it at an interrupt unless it has [taken those on](take_on).
pub(crate) async fn unless_stopped<T>(command: impl Future<Output = T>) -> Option<T> {
    // A command that blocks its thread, as on a file that is a pipe, cannot be dropped.
    let last_resort = tokio::spawn(async {
        must_stop().await;
        sleep(GRACE).await;
        process::exit(Exit::Interrupted as i32)
    });
    let ended = tokio::select! {
        ended = command => Some(ended),
        () = must_stop() => None,
    };
    last_resort.abort();
    ended
}

/// Leaves interrupts to the command from now on, and gives the wait for the first. The command
/// answers it with [`wind_down`].
///
/// Ctrl-C is a person who stops the turns. Any other interrupt shuts `agent` down, which leaves them
/// to a worker.
pub(crate) fn take_on(agent: &FileAgent) -> impl Future<Output = ()> + use<> {
    COMMAND_ANSWERS.store(true, Ordering::SeqCst);
    let agent = agent.clone();
    async move {
        counted(1).await;
        if !HAS_HAD_CTRL_C.load(Ordering::SeqCst) {
            agent.shut_down();
        }
    }
}

/// Leaves interrupts to a server from now on, and gives the wait for the first.
pub(crate) fn take_on_serving() -> impl Future<Output = ()> {
    COMMAND_ANSWERS.store(true, Ordering::SeqCst);
    async {
        counted(1).await;
        terminal::note("stopping once the requests in flight have finished");
    }
}

/// Each SIGHUP, which is no interrupt once one of these exists.
pub(crate) struct Hangups(system::Hangups);

impl Hangups {
    pub(crate) fn take_on() -> Result<Self, Error> {
        COMMAND_TAKES_HANGUPS.store(true, Ordering::SeqCst);
        let deaf = |error| Error::bad_input(format!("cannot listen for SIGHUP: {error}"));
        system::hangups().map(Self).map_err(deaf)
    }

    pub(crate) async fn next(&mut self) {
        if self.0.recv().await.is_none() {
            pending().await
        }
    }
}

/// Lets writes that have started finish and be recorded, unless there is a second interrupt.
pub(crate) async fn wind_down(agent: &FileAgent) -> Exit {
    terminal::note("interrupted: a write that has started will finish first");
    tokio::select! {
        () = agent.drain() => {}
        () = counted(2) => {}
    }
    terminal::note("`tierline turns --running` lists what can be resumed");
    Exit::Interrupted
}

/// Waits for `work`, but only a moment once there has been an interrupt.
pub(crate) async fn briefly_if_requested<T>(work: impl Future<Output = T>) -> Option<T> {
    let out_of_patience = async {
        counted(1).await;
        sleep(GRACE).await;
    };
    tokio::select! {
        done = work => Some(done),
        () = out_of_patience => None,
    }
}

async fn must_stop() {
    counted(1).await;
    if COMMAND_ANSWERS.load(Ordering::SeqCst) {
        counted(2).await;
        sleep(GRACE).await;
    }
}

async fn counted(interrupts: u32) {
    let mut count = COUNT.subscribe();
    // The sender is a static, so it is not dropped.
    let _ = count.wait_for(|count| *count >= interrupts).await;
}

#[cfg(unix)]
mod system {
    use std::fs;
    use std::io::{self, IsTerminal as _};
    use std::time::{Duration, Instant};

    pub(super) use tokio::signal::unix::Signal as Hangups;
    use tokio::signal::unix::{SignalKind, signal};

    use super::Source;

    /// A terminal that closes sends SIGHUP twice, and systemd may send one right after SIGTERM.
    /// Neither is a person who insists.
    const ECHO: Duration = Duration::from_millis(250);

    pub(super) fn listen(count: fn(Source)) -> io::Result<()> {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let mut hangup = if is_under_nohup() {
            None
        } else {
            Some(signal(SignalKind::hangup())?)
        };
        tokio::spawn(async move {
            let mut latest: Option<Instant> = None;
            loop {
                let source = tokio::select! {
                    biased;
                    Some(()) = interrupt.recv() => Source::CtrlC,
                    Some(()) = terminate.recv() => Source::Terminate,
                    Some(()) = async { hangup.as_mut()?.recv().await } => Source::Hangup,
                    else => return,
                };
                let is_echo = source == Source::Hangup
                    && latest.is_some_and(|latest| latest.elapsed() < ECHO);
                if !is_echo {
                    latest = Some(Instant::now());
                    count(source);
                }
            }
        });
        Ok(())
    }

    pub(super) fn hangups() -> io::Result<Hangups> {
        signal(SignalKind::hangup())
    }

    /// Whether SIGHUP was inherited as ignored. A system that does not say is taken to be so
    /// whenever it could be: `nohup` leaves no output on a terminal.
    fn is_under_nohup() -> bool {
        match ignored_signals() {
            Some(mask) => mask & (1 << (SignalKind::hangup().as_raw_value() - 1)) != 0,
            None => !io::stdout().is_terminal() && !io::stderr().is_terminal(),
        }
    }

    fn ignored_signals() -> Option<u128> {
        let status = fs::read_to_string("/proc/self/status").ok()?;
        let mask = status
            .lines()
            .find_map(|line| line.strip_prefix("SigIgn:"))?;
        u128::from_str_radix(mask.trim(), 16).ok()
    }
}

#[cfg(not(unix))]
mod system {
    use super::Source;

    /// There are none here.
    pub(super) type Hangups = tokio::sync::mpsc::Receiver<()>;

    pub(super) fn hangups() -> std::io::Result<Hangups> {
        Ok(tokio::sync::mpsc::channel(1).1)
    }

    pub(super) fn listen(count: fn(Source)) -> std::io::Result<()> {
        tokio::spawn(async move {
            while tokio::signal::ctrl_c().await.is_ok() {
                count(Source::CtrlC);
            }
        });
        Ok(())
    }
}
