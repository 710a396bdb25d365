//! The store that Studio reads, which may appear, vanish or be replaced while it runs.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use tierline::Error;
use tierline::store::Store;
use tokio::sync::Mutex;

use crate::args::Places;

pub(super) struct Source {
    places: Places,
    /// `None` for Postgres.
    file: Option<PathBuf>,
    open: Mutex<Option<Open>>,
}

struct Open {
    store: Arc<dyn Store>,
    /// A connection goes on reading a deleted file, so this tells the file from its replacement.
    created: Option<SystemTime>,
}

impl Source {
    pub(super) fn new(places: Places) -> Result<Self, Error> {
        let file = places.sqlite_path()?.map(PathBuf::from);
        Ok(Self {
            places,
            file,
            open: Mutex::default(),
        })
    }

    pub(super) fn name(&self) -> String {
        self.places.store_name()
    }

    /// The store, or `None` while its file does not exist.
    pub(super) async fn store(&self) -> Result<Option<Arc<dyn Store>>, Error> {
        let mut open = self.open.lock().await;
        let metadata = self.file.as_ref().map(|file| file.metadata());
        let is_gone = matches!(metadata, Some(Err(_)));
        let created = metadata.and_then(|metadata| metadata.ok()?.created().ok());
        open.take_if(|open| is_gone || open.created != created);
        if open.is_none() {
            *open = self
                .places
                .existing_store()
                .await?
                .map(|store| Open { store, created });
        }
        Ok(open.as_ref().map(|open| open.store.clone()))
    }
}
