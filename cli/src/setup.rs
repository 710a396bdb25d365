//! Finding the configuration and the store.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use tierline::config::Config;
use tierline::store::{self, Store, StoreError};
use tierline::{Agent, Chain, Error};
use tokio::sync::Mutex;

use crate::args::Places;
use crate::terminal::{self, quoted};

const DEFAULT_CONFIG: &str = "tierline.toml";
const DEFAULT_STORE: &str = ".tierline/record.db";

/// The agent that a file describes.
pub(crate) type FileAgent = Agent<(), Value>;

/// The store that was opened last, to be closed however the command ends.
static OPEN_STORE: Mutex<Option<Arc<dyn Store>>> = Mutex::const_new(None);

/// The chain that uses that store, and may still have something to tell it.
static OPEN_CHAIN: Mutex<Option<Chain>> = Mutex::const_new(None);

pub(crate) async fn close_store() -> Result<(), StoreError> {
    if let Some(chain) = OPEN_CHAIN.lock().await.take() {
        chain.flush_health().await;
    }
    match OPEN_STORE.lock().await.take() {
        Some(store) => store.close().await,
        None => Ok(()),
    }
}

/// Gives `config` the command's store.
pub(crate) async fn connect(config: Config, store: Arc<dyn Store>) -> Result<Config, Error> {
    let config = config.with_store(store).await?;
    *OPEN_CHAIN.lock().await = Some(config.chain().clone());
    Ok(config)
}

impl Places {
    pub(crate) fn config_path(&self) -> &Path {
        self.config.as_deref().unwrap_or(Path::new(DEFAULT_CONFIG))
    }

    pub(crate) fn load_config(&self) -> Result<Config, Error> {
        if self.config.is_some() || self.config_path().exists() {
            return Config::load(self.config_path());
        }
        let config = Config::from_env().map_err(|error| {
            Error::bad_input(format!(
                "there is no {DEFAULT_CONFIG}, and {error}. Set one, write a file with \
                 `tierline init`, or try `tierline demo`"
            ))
        })?;
        let tiers: Vec<String> = config
            .chain()
            .tiers()
            .iter()
            .map(|tier| format!("{} ({})", tier.id, tier.model.name()))
            .collect();
        terminal::note(format_args!(
            "there is no {DEFAULT_CONFIG}, so the keys that are set make the chain: {}",
            tiers.join(", then ")
        ));
        Ok(config)
    }

    /// The file, with the store that its turns run on.
    pub(crate) async fn open(&self) -> Result<(Config, Arc<dyn Store>), Error> {
        let config = self.load_config()?;
        let store = self.open_store().await?;
        Ok((connect(config, store.clone()).await?, store))
    }

    /// The file, for a command that must neither use nor change what replicas share.
    pub(crate) async fn load_config_apart(&self) -> Result<Config, Error> {
        self.load_config()?.with_store(store::memory()).await
    }

    pub(crate) async fn open_store(&self) -> Result<Arc<dyn Store>, Error> {
        let store = match self.sqlite_path()? {
            Some(path) => store::sqlite(path).await?,
            None => store::postgres(self.store_location()).await?,
        };
        *OPEN_STORE.lock().await = Some(store.clone());
        Ok(store)
    }

    /// The store, or `None` if it is a file that does not exist. Looking must not create one.
    pub(crate) async fn existing_store(&self) -> Result<Option<Arc<dyn Store>>, Error> {
        if self.sqlite_path()?.is_some_and(|path| !path.exists()) {
            Ok(None)
        } else {
            self.open_store().await.map(Some)
        }
    }

    pub(crate) fn absence(&self) -> String {
        format!("there is no store at {}", self.store_name())
    }

    /// The flags that a later command needs to reach the same file and store. A URL may hold a
    /// password.
    pub(crate) fn flags(&self) -> String {
        let mut flags = String::new();
        if let Some(path) = &self.config {
            flags += &format!(" --config {}", quoted(&path.to_string_lossy()));
        }
        if self.store.is_some() {
            flags += &match self.sqlite_path() {
                Ok(Some(path)) => format!(" --store {}", quoted(&path.to_string_lossy())),
                _ => r#" --store "$TIERLINE_STORE""#.to_owned(),
            };
        }
        flags
    }

    /// Where the store is, without any password.
    pub(crate) fn store_name(&self) -> String {
        self.sqlite_path()
            .ok()
            .flatten()
            .map_or("Postgres".to_owned(), |path| path.display().to_string())
    }

    fn store_location(&self) -> &str {
        self.store
            .as_deref()
            .filter(|location| !location.is_empty())
            .unwrap_or(DEFAULT_STORE)
    }

    pub(crate) fn sqlite_path(&self) -> Result<Option<&Path>, Error> {
        match self.store_location().split_once("://") {
            None => Ok(Some(Path::new(self.store_location()))),
            Some(("postgres" | "postgresql", _)) => Ok(None),
            Some((scheme, _)) => Err(Error::bad_input(format!(
                "the store must be a SQLite path or a postgres:// URL, not {scheme}://"
            ))),
        }
    }
}
