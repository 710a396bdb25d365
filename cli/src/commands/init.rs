//! `init`: a file to start from.

use std::fs::File;
use std::io::Write as _;

use serde_json::json;
use tierline::Error;

use crate::args::Places;
use crate::terminal::{self, Exit, Format};

pub(super) fn init(places: &Places, format: Format) -> Result<Exit, Error> {
    let path = places.config_path();
    let written =
        File::create_new(path).and_then(|mut file| file.write_all(include_bytes!("starter.toml")));
    written.map_err(|error| {
        Error::bad_input(format!("{} was not written: {error}", path.display()))
    })?;
    let path = path.display().to_string();
    format.result(
        || json!({"config": path}),
        || {
            terminal::line(format_args!(
                "wrote {path}: edit its tiers, then run `tierline check`"
            ))
        },
    );
    Ok(Exit::Completed)
}
