//! A key that a program prints.

use std::error::Error;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use super::command::Command;
use super::exit::{Exit, Overflow};
use crate::child::Child;
use crate::providers::Key;

const DEFAULT_TTL: Duration = Duration::from_mins(5);

pub(super) fn key(command: Command, ttl: Option<Duration>) -> Key {
    let command = Arc::new(command);
    Key::cached(ttl.unwrap_or(DEFAULT_TTL), move || run(command.clone()))
}

/// An error quotes nothing that the program printed, since any of that may be a key.
async fn run(command: Arc<Command>) -> Result<String, Box<dyn Error + Send + Sync>> {
    let mut process = command.process_with_cloud_credentials();
    process
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let child = Child::spawn(&mut process).map_err(|source| CannotStart {
        program: process.as_std().get_program().into(),
        source,
    })?;
    let exit = Exit::of(child, Overflow::Kill).await?;
    let key = exit.stdout.trim();
    if !exit.status.success() {
        Err(format!("api_key_command failed ({})", exit.status).into())
    } else if key.lines().count() != 1 {
        Err("api_key_command must print one line".into())
    } else {
        Ok(key.to_owned())
    }
}

/// It keeps its cause, by which a shortage of descriptors is known.
#[derive(Debug, thiserror::Error)]
#[error("api_key_command could not start {program}: {source}")]
struct CannotStart {
    program: PathBuf,
    source: std::io::Error,
}
