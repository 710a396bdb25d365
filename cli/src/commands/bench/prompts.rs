//! The file of prompts to replay. It has a batch's lines, and a bad one stops the bench before it
//! spends anything.

use std::fs;
use std::path::Path;
use std::pin::pin;

use futures_util::StreamExt as _;
use tierline::Error;
use tierline::providers::Content;

use crate::commands::batch::jobs;
use crate::input::unusable;

pub(super) async fn read(path: &Path) -> Result<Vec<Vec<Content>>, Error> {
    let bytes = fs::read(path).map_err(|error| unusable(path, error))?;
    let mut jobs = pin!(jobs::read(&bytes[..]));
    let mut prompts = Vec::new();
    while let Some(job) = jobs.next().await {
        prompts.push(job.input().await.map_err(|error| unusable(path, error))?);
    }
    if prompts.is_empty() {
        let fault = r#"it has no prompts: write one {"prompt": "…"} on each line"#;
        return Err(unusable(path, fault));
    }
    Ok(prompts)
}
