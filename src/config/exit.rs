//! Waiting for a program to exit, and keeping what it prints until then.

use std::future::pending;
use std::io;
use std::pin::pin;
use std::process::ExitStatus;

use futures_util::future::{Either, select, try_join};
use tokio::io::{AsyncRead, AsyncReadExt as _, copy, sink};

use crate::child::Child;
use crate::facts;
use crate::tool::MAX_RESULT_BYTES;

const MAX_STDERR_BYTES: usize = 64 << 10;

pub(super) struct Exit {
    pub(super) status: ExitStatus,
    /// If it is not whole, it is longer than [`MAX_RESULT_BYTES`], and so no result.
    pub(super) stdout: String,
    pub(super) stderr: String,
}

/// What becomes of a program that prints more than is kept.
#[derive(Clone, Copy)]
pub(super) enum Overflow {
    Kill,
    /// It goes on, as a write must.
    Discard,
}

impl Exit {
    /// The exit ends the wait, and the pipes' closing does not: the program may have left a child
    /// behind that holds them open.
    pub(super) async fn of(mut child: Child, overflow: Overflow) -> io::Result<Self> {
        let mut stdout = Capture::new(child.0.stdout.take(), MAX_RESULT_BYTES)?;
        let mut stderr = Capture::new(child.0.stderr.take(), MAX_STDERR_BYTES)?;
        let status = {
            let reading = async {
                try_join(stdout.read(overflow), stderr.read(Overflow::Discard)).await?;
                pending().await
            };
            match select(pin!(child.0.wait()), pin!(reading)).await {
                Either::Left((status, _)) | Either::Right((status, _)) => status?,
            }
        };
        Ok(Self {
            status,
            stdout: stdout.finish().await?,
            stderr: stderr.finish().await?,
        })
    }
}

/// A pipe, and what has come through it: up to `limit` bytes, and one more if there were more.
struct Capture<P> {
    pipe: P,
    kept: Vec<u8>,
    limit: usize,
}

impl<P: Pipe> Capture<P> {
    fn new(pipe: Option<P>, limit: usize) -> io::Result<Self> {
        Ok(Self {
            pipe: pipe.ok_or(io::ErrorKind::BrokenPipe)?,
            kept: Vec::new(),
            limit,
        })
    }

    /// Reads until the pipe closes. Cancelling this loses nothing.
    async fn read(&mut self, overflow: Overflow) -> io::Result<()> {
        self.keep(u64::MAX).await?;
        match overflow {
            Overflow::Kill if self.kept.len() > self.limit => {
                Err(io::Error::other(facts::oversized_result(self.limit)))
            }
            _ => copy(&mut self.pipe, &mut sink()).await.map(drop),
        }
    }

    /// Adds what is waiting in the pipe, and gives the text.
    async fn finish(mut self) -> io::Result<String> {
        self.keep(self.pipe.waiting_bytes()?).await?;
        let text = String::from_utf8_lossy(&self.kept);
        let is_whole = self.kept.len() <= self.limit;
        Ok(if is_whole { text.trim_end() } else { &text }.to_owned())
    }

    async fn keep(&mut self, most: u64) -> io::Result<()> {
        let room = self.limit + 1 - self.kept.len();
        let mut pipe = (&mut self.pipe).take(most.min(room as u64));
        while pipe.read_buf(&mut self.kept).await? > 0 {}
        Ok(())
    }
}

trait Pipe: AsyncRead + Unpin {
    /// How much can be read without waiting for a writer.
    fn waiting_bytes(&self) -> io::Result<u64>;
}

#[cfg(unix)]
impl<P: AsyncRead + Unpin + std::os::fd::AsFd> Pipe for P {
    fn waiting_bytes(&self) -> io::Result<u64> {
        Ok(rustix::io::ioctl_fionread(self)?)
    }
}

/// There is no telling, so the pipe is read to its end.
#[cfg(not(unix))]
impl<P: AsyncRead + Unpin> Pipe for P {
    fn waiting_bytes(&self) -> io::Result<u64> {
        Ok(u64::MAX)
    }
}
