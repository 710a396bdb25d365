//! A server's process, and stopping it as MCP asks: the end of its input, SIGTERM, then SIGKILL.

use std::pin::Pin;
use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, Condvar, Mutex};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};
use std::{io, thread};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::process::{ChildStdin, ChildStdout, Command};
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use crate::child::Child;
use crate::lock;

/// How long a server gets after the end of its input, and again after SIGTERM.
const GRACE: Duration = Duration::from_secs(2);
const RECHECK: Duration = Duration::from_millis(2);

/// How many servers have been dropped and have not ended yet.
static STOPPING: Mutex<usize> = Mutex::new(0);
static ONE_STOPPED: Condvar = Condvar::new();

/// Blocks until every [`Server`](super::Server) that was dropped has ended.
///
/// Dropping a tokio runtime waits for that too. This is for a program that exits without doing so.
pub fn wait_for_dropped_servers() {
    drop(ONE_STOPPED.wait_while(lock(&STOPPING), |count| *count > 0));
}

/// A running server, which is stopped when this is dropped.
///
/// rmcp's own transport does that from a task, which a runtime that is exiting never runs.
pub(super) struct Process {
    /// `None` once it is being stopped.
    child: Option<Child>,
    stdin: Pipe<ChildStdin>,
    stdout: Pipe<ChildStdout>,
}

impl Process {
    pub(super) fn spawn(command: &mut Command) -> io::Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = Child::spawn(command)?;
        Ok(Self {
            stdin: Pipe::new(child.0.stdin.take()),
            stdout: Pipe::new(child.0.stdout.take()),
            child: Some(child),
        })
    }

    pub(super) fn pipes(&self) -> (Pipe<ChildStdout>, Pipe<ChildStdin>) {
        (self.stdout.share(), self.stdin.share())
    }

    pub(super) async fn exited(&mut self) -> Option<ExitStatus> {
        self.child.as_mut()?.0.wait().await.ok()
    }

    /// Whether it has ended in failure. Its pipes do not show that while a child of its own holds
    /// them.
    #[cfg(unix)]
    pub(super) fn has_crashed(&self) -> bool {
        use rustix::process::{WaitId, WaitIdOptions, waitid};

        let Some(leader) = self.child.as_ref().and_then(Child::group) else {
            return false;
        };
        // It is not reaped, so that its group's id cannot pass to another before it is signalled.
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        matches!(waitid(WaitId::Pid(leader), peek), Ok(Some(end)) if end.exit_status() != Some(0))
    }

    #[cfg(not(unix))]
    pub(super) fn has_crashed(&self) -> bool {
        false
    }

    /// Stops it as dropping does, and waits for its end.
    pub(super) async fn stop(mut self) {
        let stopping = self.end_input();
        let _ = spawn_blocking(|| drop(stopping)).await;
    }

    fn end_input(&mut self) -> Option<Stopping> {
        let child = self.child.take()?;
        drop(self.stdin.take());
        *lock(&STOPPING) += 1;
        Some(Stopping {
            child,
            _stdout: self.stdout.take(),
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let Some(stopping) = self.end_input() else {
            return;
        };
        // A runtime that is exiting drops the closure without calling it, which does the same.
        match Handle::try_current() {
            Ok(runtime) => drop(runtime.spawn_blocking(|| drop(stopping))),
            Err(_) => drop(stopping),
        }
    }
}

/// A server whose input has ended. Dropping this blocks until the server has ended too.
struct Stopping {
    child: Child,
    /// Stays open, so that a last message does not kill the server with SIGPIPE.
    _stdout: Option<ChildStdout>,
}

impl Drop for Stopping {
    fn drop(&mut self) {
        stop(&mut self.child);
        *lock(&STOPPING) -= 1;
        ONE_STOPPED.notify_all();
    }
}

/// The signals go to the whole group, since the server may be the child of a launcher.
#[cfg(unix)]
fn stop(child: &mut Child) {
    use rustix::process::{Signal, kill_process_group, test_kill_process_group};

    let Some(group) = child.group() else { return };
    ends_in_time(|| has_exited(child));
    let _ = kill_process_group(group, Signal::TERM);
    if !ends_in_time(|| has_exited(child) && test_kill_process_group(group).is_err()) {
        let _ = kill_process_group(group, Signal::KILL);
    }
}

#[cfg(not(unix))]
fn stop(child: &mut Child) {
    if !ends_in_time(|| has_exited(child)) {
        let _ = child.0.start_kill();
    }
}

fn has_exited(child: &mut Child) -> bool {
    !matches!(child.0.try_wait(), Ok(None))
}

fn ends_in_time(mut has_ended: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + GRACE;
    while !has_ended() {
        if Instant::now() >= deadline {
            return false;
        }
        thread::sleep(RECHECK);
    }
    true
}

/// A pipe that is lent to rmcp's task, and can be taken back without that task's help.
pub(super) struct Pipe<P>(Arc<Mutex<Option<P>>>);

impl<P: Unpin> Pipe<P> {
    fn new(pipe: Option<P>) -> Self {
        Self(Arc::new(Mutex::new(pipe)))
    }

    fn share(&self) -> Self {
        Self(self.0.clone())
    }

    fn take(&self) -> Option<P> {
        lock(&self.0).take()
    }

    fn poll<T>(
        &self,
        operation: impl FnOnce(Pin<&mut P>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        match &mut *lock(&self.0) {
            Some(pipe) => operation(Pin::new(pipe)),
            None => Poll::Ready(Err(io::ErrorKind::NotConnected.into())),
        }
    }
}

impl AsyncRead for Pipe<ChildStdout> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.poll(|pipe| pipe.poll_read(cx, buffer))
    }
}

impl AsyncWrite for Pipe<ChildStdin> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll(|pipe| pipe.poll_write(cx, bytes))
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll(|pipe| pipe.poll_flush(cx))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll(|pipe| pipe.poll_shutdown(cx))
    }
}
