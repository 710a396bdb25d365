//! An account's connections, and what becomes of them when one turns out to be dead.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use reqwest::{Client, Request, Response};

use super::causes::connection_failure;
use crate::Failure;

/// Clones share their connections.
#[derive(Clone, Default)]
pub(super) struct Connections(Arc<Mutex<Option<Arc<Pool>>>>);

pub(super) struct Pool {
    client: Client,
    /// Until it has, it holds no idle connection.
    has_answered: AtomicBool,
}

impl Connections {
    /// The pool in use, made if there is none. A failure to make it is not kept, since it may pass.
    pub(super) fn pool(
        &self,
        new_client: impl FnOnce() -> Result<Client, Failure>,
    ) -> Result<Arc<Pool>, Failure> {
        let mut current = self.current();
        if let Some(pool) = &*current {
            return Ok(pool.clone());
        }
        let pool = Pool {
            client: new_client()?,
            has_answered: AtomicBool::new(false),
        };
        Ok(current.insert(Arc::new(pool)).clone())
    }

    /// A NAT or a balancer forgets idle connections without closing them, and all at once. So when
    /// one that may have been idle breaks, the whole pool is given up.
    pub(super) async fn send(
        &self,
        pool: &Arc<Pool>,
        request: Request,
    ) -> Result<Response, Failure> {
        let may_reuse = pool.has_answered.load(Ordering::Relaxed);
        match pool.client.execute(request).await {
            Ok(response) => {
                pool.has_answered.store(true, Ordering::Relaxed);
                Ok(response)
            }
            Err(error) if may_reuse && error.is_request() && !error.is_connect() => {
                self.current().take_if(|current| Arc::ptr_eq(current, pool));
                Err(connection_failure(error).on_an_old_connection())
            }
            Err(error) => Err(connection_failure(error)),
        }
    }

    fn current(&self) -> MutexGuard<'_, Option<Arc<Pool>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
