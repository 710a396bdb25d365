//! An account's connections, and what becomes of them when one turns out to be dead.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use http::Uri;
use http::uri::Authority;

use super::transport::{Request, Response, Transport, Unanswered};
use crate::Failure;

/// A pool for each host, since an account has one in each region. Clones share them.
#[derive(Clone, Default)]
pub(super) struct Pools(Arc<Mutex<Vec<Arc<Pool>>>>);

pub(super) struct Pool {
    host: Option<Authority>,
    transport: Transport,
    /// Until it has, it holds no idle connection.
    has_answered: AtomicBool,
}

impl Pools {
    /// The pool in use for `uri`, made if there is none. A failure to make it is not kept, since
    /// it may pass.
    pub(super) fn pool(
        &self,
        uri: &Uri,
        new_transport: impl FnOnce() -> Result<Transport, Failure>,
    ) -> Result<Arc<Pool>, Failure> {
        let mut current = self.current();
        if let Some(pool) = current
            .iter()
            .find(|pool| pool.host.as_ref() == uri.authority())
        {
            return Ok(pool.clone());
        }
        let pool = Arc::new(Pool {
            host: uri.authority().cloned(),
            transport: new_transport()?,
            has_answered: AtomicBool::new(false),
        });
        current.push(pool.clone());
        Ok(pool)
    }

    /// A NAT or a balancer forgets idle connections without closing them, and all at once. So when
    /// one that may have been idle breaks, the whole pool is given up.
    pub(super) async fn send(
        &self,
        pool: &Arc<Pool>,
        request: Request,
    ) -> Result<Response, Failure> {
        let may_reuse = pool.has_answered.load(Ordering::Relaxed);
        match pool.transport.send(request).await {
            Ok(response) => {
                pool.has_answered.store(true, Ordering::Relaxed);
                Ok(response)
            }
            Err(Unanswered::Broken(failure)) if may_reuse => {
                self.current().retain(|current| !Arc::ptr_eq(current, pool));
                Err(failure.on_an_old_connection())
            }
            Err(Unanswered::Broken(failure) | Unanswered::Failed(failure)) => Err(failure),
        }
    }

    fn current(&self) -> MutexGuard<'_, Vec<Arc<Pool>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_pool_serves_only_its_own_host() {
        let pools = Pools::default();
        let pool = |address: &str| {
            let uri = address.parse().unwrap();
            let transport = || Transport::new(&uri, Duration::from_secs(1));
            pools.pool(&uri, transport).unwrap()
        };
        let first = pool("http://127.0.0.1:1/a");
        assert!(!Arc::ptr_eq(&first, &pool("http://127.0.0.1:2/a")));
        assert!(!Arc::ptr_eq(&first, &pool("http://127.0.0.2:1/a")));
        assert!(Arc::ptr_eq(&first, &pool("http://127.0.0.1:1/b")));
    }
}
