//! Where an agent's turns are scheduled.

use std::fmt;

use temporalio_client::{Client, ClientOptions, ConnectionOptions, Url};

use crate::Error;

/// A task queue in a Temporal namespace. It serves one agent. Cloning is cheap.
#[derive(Clone)]
pub struct Queue {
    pub(crate) temporal: Client,
    pub(crate) name: String,
}

impl Queue {
    /// Connects without credentials to the server at `url`, such as `http://127.0.0.1:7233`.
    pub async fn connect(url: &str, namespace: &str, name: &str) -> Result<Self, Error> {
        let connection = ConnectionOptions::new(Url::parse(url).map_err(Error::temporal)?).build();
        let temporal = Client::connect(connection, ClientOptions::new(namespace).build()).await;
        Ok(Self::new(temporal.map_err(Error::temporal)?, name))
    }

    /// The queue with this name, through a client that you have set up.
    pub fn new(temporal: Client, name: impl Into<String>) -> Self {
        Self {
            temporal,
            name: name.into(),
        }
    }
}

/// Leaves the client out, since it may hold an API key.
impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Queue").field(&self.name).finish()
    }
}
