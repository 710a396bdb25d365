//! A tool that is a program: arguments on its standard input, and its result on its standard
//! output.

use std::hash::Hasher as _;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use fnv::FnvHasher;
use futures_util::future::try_join3;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt as _, AsyncWriteExt as _};
use tokio::process;

use crate::child::Child;
use crate::tool::MAX_RESULT_BYTES;
use crate::{Context, ToolError, facts};

const MAX_STDERR_BYTES: u64 = 64 << 10;

/// Where a file's programs run, and what they must not see.
pub(super) struct Workplace {
    pub(super) folder: PathBuf,
    pub(super) hidden: Vec<String>,
}

pub(super) struct Command {
    workplace: Arc<Workplace>,
    program: PathBuf,
    arguments: Vec<String>,
    /// A hash of the words, which may hold a secret. It is stored, so its recipe must not change.
    pub(super) revision: String,
}

impl Workplace {
    pub(super) fn command(
        self: &Arc<Self>,
        words: &[String],
    ) -> Result<Arc<Command>, &'static str> {
        let (program, arguments) = words.split_first().ok_or("command is empty")?;
        // A bare name is looked up on PATH, and any other is relative to the file.
        let is_bare = Path::new(program).components().count() == 1;
        let program: PathBuf = if is_bare {
            program.into()
        } else {
            self.folder.join(program)
        };
        if !is_bare && !program.exists() {
            tracing::warn!("the program {} does not exist", program.display());
        }
        let mut hasher = FnvHasher::default();
        hasher.write(words.join("\0").as_bytes());
        let revision = format!("{:016x}", hasher.finish());
        Ok(Arc::new(Command {
            workplace: self.clone(),
            program,
            arguments: arguments.to_vec(),
            revision,
        }))
    }
}

impl Command {
    /// The process, without a shell and without the tiers' keys or the store's password.
    pub(super) fn process(&self) -> process::Command {
        let mut process = process::Command::new(&self.program);
        process
            .args(&self.arguments)
            .current_dir(&self.workplace.folder)
            .env_remove("TIERLINE_STORE");
        for variable in &self.workplace.hidden {
            process.env_remove(variable);
        }
        process
    }

    pub(super) async fn run(
        self: Arc<Self>,
        context: Context,
        arguments: Value,
    ) -> Result<String, ToolError> {
        let mut process = self.process();
        process.env("TIERLINE_IDEMPOTENCY_KEY", context.idempotency_key());
        process.env("TIERLINE_ACTOR", context.actor().unwrap_or_default());
        process.stderr(Stdio::piped());
        let child = Child::spawn(process)
            .map_err(|error| format!("`{}` could not start: {error}", self.program.display()))?;
        converse(child, arguments.to_string())
            .await
            .map_err(|error| ToolError::unknown(error.to_string()))?
    }
}

async fn converse(mut child: Child, input: String) -> io::Result<Result<String, ToolError>> {
    let (stdout, mut stdin) = child.pipes()?;
    let mut stderr = child.0.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?;
    let send = async move {
        // A program need not read its input.
        let _ = stdin.write_all(input.as_bytes()).await;
        Ok(())
    };
    let output = async {
        let output = read(stdout, MAX_RESULT_BYTES as u64 + 1).await?;
        if output.len() > MAX_RESULT_BYTES {
            Err(io::Error::other(facts::oversized_result(MAX_RESULT_BYTES)))
        } else {
            Ok(output)
        }
    };
    let complaint = async {
        let complaint = read(&mut stderr, MAX_STDERR_BYTES).await?;
        tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await?;
        Ok(complaint)
    };
    let ((), output, complaint) = try_join3(send, output, complaint).await?;
    let status = child.0.wait().await?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_end().to_owned();
    let reason = || {
        format!("{} ({status})", text(&complaint))
            .trim_start()
            .to_owned()
    };
    Ok(match status.code() {
        Some(0) => Ok(text(&output)),
        Some(_) => Err(reason().into()),
        // A signal may have come at any point in its work.
        None => Err(ToolError::unknown(reason())),
    })
}

async fn read(pipe: impl AsyncRead + Unpin, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.take(limit).read_to_end(&mut bytes).await?;
    Ok(bytes)
}
