//! Sharing the process's file descriptors among the programs that it runs.

use std::fmt::Display;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::{LazyLock, Once};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use crate::tool::Slot;
use crate::{Error, ErrorKind};

/// The descriptors that starting a program takes: its input, both ends of two pipes, and what the
/// system needs to report its start and its exit.
const TO_START: usize = 8;
/// How many of those stay open while it runs, with one to spare.
const TO_RUN: u64 = 4;

/// How long a shortage may last with no program running, whose end would relieve it.
const PATIENCE: Duration = Duration::from_secs(5);
const RECHECK_MILLIS: Range<u64> = 20..200;

/// Programs get half of the descriptors, so that requests and the store are never left without.
static SLOT_COUNT: LazyLock<usize> = LazyLock::new(|| {
    let count = limit().unwrap_or(u64::MAX) / 2 / TO_RUN;
    count.clamp(1, u64::from(u16::MAX)) as usize
});
static SLOTS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(*SLOT_COUNT));

/// Waits until one more program can run. It is an error if that is not in sight.
pub(super) async fn reserve(program: &Path) -> Result<Slot, Error> {
    let hopeless = |cause: &dyn Display| {
        let program = program.display();
        let message = format!(
            "`{program}` cannot start, and has not run: {cause}. Raise the limit on open files \
             (`ulimit -n`), and resume the turn"
        );
        Error::of(ErrorKind::Limit, message)
    };
    let mut give_up = Instant::now() + PATIENCE;
    loop {
        let slot = SLOTS.acquire().await.map_err(|closed| hopeless(&closed))?;
        let shortage = match try_opening_enough() {
            Err(error) if is_shortage(&error) => error,
            _ => return Ok(slot),
        };
        drop(slot);
        if SLOTS.available_permits() < *SLOT_COUNT {
            give_up = Instant::now() + PATIENCE;
        } else if Instant::now() >= give_up {
            return Err(hopeless(&shortage));
        }
        pause(&shortage).await;
    }
}

/// Tries `start` again for as long as it fails for want of descriptors or processes.
pub(super) async fn outwait_shortage<T>(mut start: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match start() {
            Err(error) if is_shortage(&error) => pause(&error).await,
            started => return started,
        }
    }
}

async fn pause(shortage: &io::Error) {
    static WARNING: Once = Once::new();
    WARNING.call_once(|| {
        tracing::warn!("tools wait to start, for want of descriptors or processes: {shortage}");
    });
    sleep(Duration::from_millis(fastrand::u64(RECHECK_MILLIS))).await;
}

fn try_opening_enough() -> io::Result<()> {
    let pipes: io::Result<Vec<_>> = (0..TO_START / 2).map(|_| io::pipe()).collect();
    pipes.map(drop)
}

#[cfg(unix)]
fn limit() -> Option<u64> {
    use rustix::process::{Resource, getrlimit};

    getrlimit(Resource::Nofile).current
}

#[cfg(unix)]
fn is_shortage(error: &io::Error) -> bool {
    use rustix::io::Errno;

    matches!(
        Errno::from_io_error(error),
        Some(Errno::MFILE | Errno::NFILE | Errno::AGAIN)
    )
}

#[cfg(not(unix))]
fn limit() -> Option<u64> {
    None
}

#[cfg(not(unix))]
fn is_shortage(_: &io::Error) -> bool {
    false
}

#[cfg(all(test, unix))]
mod tests {
    use rustix::io::Errno;

    use super::outwait_shortage;

    #[tokio::test(start_paused = true)]
    async fn a_shortage_is_waited_out_and_no_other_error_is() {
        let mut errors = [Errno::MFILE, Errno::NFILE, Errno::AGAIN, Errno::NOENT].into_iter();
        let started = outwait_shortage::<()>(|| Err(errors.next().unwrap().into())).await;
        assert_eq!(started.unwrap_err().kind(), std::io::ErrorKind::NotFound);
    }
}
