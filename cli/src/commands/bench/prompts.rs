//! The file of prompts to replay. It has a batch's lines, and a bad one stops the bench before it
//! spends anything.

use std::fmt::Display;
use std::fs;
use std::path::Path;

use futures_util::{StreamExt as _, TryStreamExt as _};
use tierline::Error;

use crate::commands::batch::jobs;

pub(super) async fn read(path: &Path) -> Result<Vec<String>, Error> {
    let unusable = |fault: &dyn Display| Error::bad_input(format!("{}: {fault}", path.display()));
    let bytes = fs::read(path).map_err(|error| unusable(&error))?;
    let prompts =
        jobs::read(&bytes[..]).map(|job| job.prompt.clone().map_err(|fault| job.error(&fault)));
    let prompts: Vec<String> = prompts
        .try_collect()
        .await
        .map_err(|error| unusable(&error))?;
    if prompts.is_empty() {
        return Err(unusable(
            &r#"it has no prompts: write one {"prompt": "…"} on each line"#,
        ));
    }
    Ok(prompts)
}
