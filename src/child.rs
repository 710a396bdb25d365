//! A program that tierline started, and that must not outlive its use.

use std::io;

use tokio::process::{self, Command};

/// A process that takes its own children with it if it is dropped before it has been waited for.
pub(crate) struct Child(pub(crate) process::Child);

impl Child {
    pub(crate) fn spawn(command: &mut Command) -> io::Result<Self> {
        command.kill_on_drop(true);
        // In a group of its own, Ctrl-C does not cut it off in the middle of a write.
        #[cfg(unix)]
        command.process_group(0);
        command.spawn().map(Self)
    }

    /// Its process group, until it has been waited for.
    #[cfg(unix)]
    pub(crate) fn group(&self) -> Option<rustix::process::Pid> {
        rustix::process::Pid::from_raw(self.0.id()?.cast_signed())
    }
}

#[cfg(unix)]
impl Drop for Child {
    fn drop(&mut self) {
        use rustix::process::{Signal, kill_process_group};

        if let Some(group) = self.group() {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}
