//! A program that tierline started, and that must not outlive its use.

use std::io;
use std::process::Stdio;

use tokio::process::{self, ChildStdin, ChildStdout, Command};

/// A process that takes its own children with it if it is dropped before it has been waited for.
pub(crate) struct Child(pub(crate) process::Child);

impl Child {
    pub(crate) fn spawn(mut command: Command) -> io::Result<Self> {
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true);
        // In a group of its own, Ctrl-C does not cut it off in the middle of a write.
        #[cfg(unix)]
        command.process_group(0);
        command.spawn().map(Self)
    }

    pub(crate) fn pipes(&mut self) -> io::Result<(ChildStdout, ChildStdin)> {
        Ok(self
            .0
            .stdout
            .take()
            .zip(self.0.stdin.take())
            .ok_or(io::ErrorKind::BrokenPipe)?)
    }
}

#[cfg(unix)]
impl Drop for Child {
    fn drop(&mut self) {
        use rustix::process::{Pid, Signal, kill_process_group};

        if let Some(group) = self.0.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}
