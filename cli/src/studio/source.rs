//! The store that Studio reads, which may appear, vanish or be replaced while it runs.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use tierline::store::Store;
use tierline::{Error, Record};
use tokio::sync::Mutex;

use super::problem::Problem;
use crate::args::Places;

pub(super) struct Source {
    pub(super) places: Places,
    /// The file to follow. `None` for Postgres, and for a store that was given.
    file: Option<PathBuf>,
    open: Mutex<Option<Open>>,
}

struct Open {
    store: Arc<dyn Store>,
    /// A connection goes on reading a deleted file, so this tells the file from its replacement.
    created: Option<SystemTime>,
}

impl Source {
    /// A store that is `given` is kept to the end, so that the page shows the one it decides in.
    pub(super) fn new(places: Places, given: Option<Arc<dyn Store>>) -> Result<Self, Error> {
        let file = places.sqlite_path()?.filter(|_| given.is_none());
        let open = given.map(|store| Open {
            store,
            created: None,
        });
        Ok(Self {
            file: file.map(PathBuf::from),
            open: Mutex::new(open),
            places,
        })
    }

    pub(super) fn name(&self) -> String {
        self.places.store_name()
    }

    pub(super) async fn store(&self) -> Result<Arc<dyn Store>, Problem> {
        let mut open = self.open.lock().await;
        let metadata = self.file.as_ref().map(|file| file.metadata());
        let is_gone = matches!(metadata, Some(Err(_)));
        let created = metadata.and_then(|metadata| metadata.ok()?.created().ok());
        open.take_if(|open| is_gone || open.created != created);
        if open.is_none() {
            let store = self.places.existing_store().await?;
            *open = store.map(|store| Open { store, created });
        }
        match &*open {
            Some(open) => Ok(open.store.clone()),
            None => Err(Problem::NoStore(format!(
                "{} does not exist yet.",
                self.name()
            ))),
        }
    }

    pub(super) async fn load(&self, turn: &str) -> Result<Record, Problem> {
        let record = self.store().await?.load(turn).await?;
        record.ok_or_else(|| Problem::NotFound(format!("{} has no turn `{turn}`.", self.name())))
    }
}
