//! A tool that is a program: arguments on its standard input, and its result on its standard
//! output.

use std::collections::BTreeSet;
use std::fs::File;
use std::hash::Hasher as _;
use std::io::{self, Seek as _, Write as _};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use fnv::FnvHasher;
use serde_json::Value;
use tokio::process;
use tokio::task::spawn_blocking;

use super::exit::{Exit, Overflow};
use super::file::OutputKind;
use super::{content, descriptors};
use crate::child::Child;
use crate::tool::{Ending, Program, Running, Slot};
use crate::{BoxFuture, Context, Effect, Error, ToolError};

/// Where a file's programs run, and what they must not see.
pub(super) struct Workplace {
    pub(super) folder: PathBuf,
    pub(super) key_variables: BTreeSet<String>,
    pub(super) cloud_variables: BTreeSet<&'static str>,
}

pub(super) struct Command {
    workplace: Arc<Workplace>,
    program: PathBuf,
    arguments: Vec<String>,
    pub(super) revision: String,
    pub(super) output: OutputKind,
}

/// A hash of a command or an address, which may hold a secret. It is stored, so its recipe must not
/// change.
pub(super) fn revision(text: &str) -> String {
    let mut hasher = FnvHasher::default();
    hasher.write(text.as_bytes());
    format!("{:016x}", hasher.finish())
}

impl Workplace {
    /// `None` if there are no words.
    pub(super) fn command(self: &Arc<Self>, words: &[String]) -> Option<Command> {
        let (program, arguments) = words.split_first()?;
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
        Some(Command {
            workplace: self.clone(),
            program,
            arguments: arguments.to_vec(),
            revision: revision(&words.join("\0")),
            output: OutputKind::Text,
        })
    }
}

impl Command {
    /// The process, without a shell and without the file's keys, its tiers' cloud credentials or
    /// the store's password.
    pub(super) fn process(&self) -> process::Command {
        let mut process = self.process_with_cloud_credentials();
        for variable in &self.workplace.cloud_variables {
            process.env_remove(variable);
        }
        process
    }

    /// For a program that no model calls, and that may get a key from a cloud's vault.
    pub(super) fn process_with_cloud_credentials(&self) -> process::Command {
        let mut process = process::Command::new(&self.program);
        process
            .args(&self.arguments)
            .current_dir(&self.workplace.folder)
            .env_remove("TIERLINE_STORE");
        for variable in &self.workplace.key_variables {
            process.env_remove(variable);
        }
        process
    }

    fn spawn(&self, context: &Context, input: &str) -> io::Result<Child> {
        // The input is whole before the program exists. Through a pipe, a program that outlived a
        // crash of this process would act on a part of it.
        let mut file = nameless_file()?;
        file.write_all(input.as_bytes())?;
        file.rewind()?;

        let mut process = self.process();
        process
            .env("TIERLINE_IDEMPOTENCY_KEY", context.idempotency_key())
            .env("TIERLINE_ACTOR", context.actor().unwrap_or_default())
            .stdin(file)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        Child::spawn(&mut process)
    }
}

impl Program for Command {
    fn reserve(&self) -> BoxFuture<'_, Result<Slot, Error>> {
        Box::pin(descriptors::reserve(&self.program))
    }

    fn start(
        &self,
        context: Context,
        arguments: Value,
    ) -> BoxFuture<'_, Result<Running, ToolError>> {
        Box::pin(async move {
            let input = arguments.to_string();
            let child = descriptors::outwait_shortage(|| self.spawn(&context, &input))
                .await
                .map_err(|why| format!("`{}` could not start: {why}", self.program.display()))?;
            let overflow = match context.action().effect() {
                Some(Effect::Read) => Overflow::Kill,
                _ => Overflow::Discard,
            };
            let folder =
                (self.output == OutputKind::Content).then(|| self.workplace.folder.clone());
            Ok(Box::pin(ending(child, overflow, folder)) as Running)
        })
    }
}

/// With a `folder`, what the program prints is content whose files are there.
async fn ending(child: Child, overflow: Overflow, folder: Option<PathBuf>) -> Ending {
    let printed = printed(child, overflow).await?;
    let Some(folder) = folder else {
        return Ok(Ok(printed.into()));
    };
    let taken_in = spawn_blocking(move || content::take_in(&printed, &folder)).await;
    Ok(taken_in.unwrap_or_else(|error| Err(error.to_string())))
}

async fn printed(child: Child, overflow: Overflow) -> Result<String, ToolError> {
    let exit = Exit::of(child, overflow)
        .await
        .map_err(|error| ToolError::unknown(error.to_string()))?;
    let reason = || {
        let reason = format!("{} ({})", exit.stderr, exit.status);
        reason.trim_start().to_owned()
    };
    match exit.status.code() {
        Some(0) => Ok(exit.stdout),
        Some(_) => Err(reason().into()),
        // A signal may have come at any point in its work.
        None => Err(ToolError::unknown(reason())),
    }
}

/// It is in memory, so it needs no folder that can be written to.
#[cfg(target_os = "linux")]
fn nameless_file() -> io::Result<File> {
    use rustix::fs::{MemfdFlags, memfd_create};

    Ok(memfd_create("arguments", MemfdFlags::CLOEXEC)?.into())
}

#[cfg(not(target_os = "linux"))]
fn nameless_file() -> io::Result<File> {
    tempfile::tempfile()
}
