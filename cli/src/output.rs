//! Standard output and standard error, each written by a thread of its own.
//!
//! A reader that stalls then blocks only that thread, while signals are still heard and leases
//! renewed. Code that can print without end waits for the [backlog](Stream::backlog) to shrink.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::sync::{Condvar, LazyLock, Mutex, OnceLock, PoisonError};
use std::time::Duration;
use std::{mem, thread};

use indicatif::MultiProgress;
use tokio::sync::watch;

/// Small enough that the backlog shows whether a slow reader is reading at all.
const CHUNK_BYTES: usize = 16 << 10;
const RECHECK: Duration = Duration::from_millis(2);

pub(crate) static STDOUT: LazyLock<Stream> = LazyLock::new(Stream::default);
static STDERR: LazyLock<Stream> = LazyLock::new(Stream::default);

/// Where both streams lead to one place, one thread writes them, which keeps their lines in order.
static ARE_ONE: OnceLock<bool> = OnceLock::new();

/// All progress bars, so that a line can be written without tearing one.
pub(crate) static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

pub(crate) fn start() -> io::Result<()> {
    let (stdout, stderr) = (system::own(io::stdout())?, system::own(io::stderr())?);
    let are_one = *ARE_ONE.get_or_init(|| system::are_one(&stdout, &stderr));
    thread::Builder::new().spawn(|| STDOUT.pump(stdout))?;
    if !are_one {
        thread::Builder::new().spawn(|| STDERR.pump(stderr))?;
    }
    Ok(())
}

pub(crate) fn stderr() -> &'static Stream {
    match ARE_ONE.get() {
        Some(true) => &STDOUT,
        _ => &STDERR,
    }
}

#[derive(Default)]
pub(crate) struct Stream {
    queue: Mutex<Vec<u8>>,
    queued: Condvar,
    /// The bytes that were sent, and have been neither written nor given up on.
    backlog: watch::Sender<usize>,
    /// The error after which nothing more is written.
    ended: OnceLock<io::Error>,
}

impl Stream {
    /// Never blocks.
    pub(crate) fn send(&self, bytes: &[u8]) {
        self.backlog.send_modify(|backlog| *backlog += bytes.len());
        let mut queue = self.queue.lock().unwrap_or_else(PoisonError::into_inner);
        queue.extend_from_slice(bytes);
        self.queued.notify_one();
    }

    pub(crate) fn backlog(&self) -> usize {
        *self.backlog.borrow()
    }

    pub(crate) async fn backlog_at_most(&self, bytes: usize) {
        let mut backlog = self.backlog.subscribe();
        // The sender is `self`, so it is not dropped.
        let _ = backlog.wait_for(|backlog| *backlog <= bytes).await;
    }

    pub(crate) async fn caught_up(&self) {
        self.backlog_at_most(0).await;
    }

    /// Whether what is sent is lost, through a failure or because the reader has left.
    pub(crate) fn has_ended(&self) -> bool {
        self.ended.get().is_some()
    }

    /// Why output was lost, unless it is only that its reader has left.
    pub(crate) fn failure(&self) -> Option<&io::Error> {
        let reader_left = [ErrorKind::BrokenPipe, ErrorKind::ConnectionReset];
        self.ended
            .get()
            .filter(|error| !reader_left.contains(&error.kind()))
    }

    fn pump(&self, mut target: impl Write + IsTerminal) {
        let shares_screen = target.is_terminal();
        loop {
            let bytes = self.take_queue();
            let mut write = || self.write(&mut target, &bytes);
            if shares_screen {
                BARS.suspend(write);
            } else {
                write();
            }
        }
    }

    fn take_queue(&self) -> Vec<u8> {
        let queue = self.queue.lock().unwrap_or_else(PoisonError::into_inner);
        let filled = self.queued.wait_while(queue, |queue| queue.is_empty());
        mem::take(&mut filled.unwrap_or_else(PoisonError::into_inner))
    }

    fn write(&self, target: &mut impl Write, bytes: &[u8]) {
        for chunk in bytes.chunks(CHUNK_BYTES) {
            if !self.has_ended()
                && let Err(error) = write_all(target, chunk)
            {
                self.ended.get_or_init(|| error);
            }
            self.backlog.send_modify(|backlog| *backlog -= chunk.len());
        }
    }
}

/// Like [`Write::write_all`], but a full pipe that was inherited as non-blocking is waited for.
fn write_all(target: &mut impl Write, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match target.write(bytes) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(written) => bytes = &bytes[written..],
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => thread::sleep(RECHECK),
            Err(error) => return Err(error),
        }
    }
    target.flush()
}

#[cfg(unix)]
mod system {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsFd;
    use std::os::unix::fs::MetadataExt as _;

    /// The standard library's own handles report a write to a read-only descriptor as a success.
    pub(super) fn own(stream: impl AsFd) -> io::Result<File> {
        Ok(stream.as_fd().try_clone_to_owned()?.into())
    }

    pub(super) fn are_one(first: &File, second: &File) -> bool {
        match (first.metadata(), second.metadata()) {
            (Ok(first), Ok(second)) => first.dev() == second.dev() && first.ino() == second.ino(),
            _ => false,
        }
    }
}

#[cfg(not(unix))]
mod system {
    use std::io::{self, IsTerminal};

    pub(super) fn own<S>(stream: S) -> io::Result<S> {
        Ok(stream)
    }

    pub(super) fn are_one(first: &impl IsTerminal, second: &impl IsTerminal) -> bool {
        first.is_terminal() && second.is_terminal()
    }
}
