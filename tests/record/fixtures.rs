//! What the tests of stored formats share.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use tempfile::TempDir;
use tierline::store::{self, Store};

pub(crate) fn folder_of(fixture: &str) -> PathBuf {
    let tests = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests");
    tests.join("fixtures").join(fixture)
}

/// Opening a store may change its file, so this opens a copy.
pub(crate) async fn open(fixture: &str) -> (TempDir, Arc<dyn Store>) {
    let folder = TempDir::new().unwrap();
    let copy = folder.path().join("record.db");
    fs::copy(folder_of(fixture).join("record.db"), &copy).unwrap();
    (folder, store::sqlite(copy).await.unwrap())
}

/// Whether `now` has all that `then` has. A later release may add fields.
pub(crate) fn keeps(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(_), Value::Object(then)) => {
            then.iter().all(|(name, then)| keeps(&now[name], then))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| keeps(now, then))
        }
        _ => now == then,
    }
}
