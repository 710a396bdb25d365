//! Telling this machine's own lack of descriptors, ports or memory from an endpoint's fault.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::iter;

use crate::{Failure, Reason};

/// `ENFILE`, `EMFILE` and `ENOBUFS`, for which `ErrorKind` has no names.
const SHORTAGE_CODES: &[i32] = cfg_select! {
    windows => { &[4, 10024, 10055] }
    any(target_os = "linux", target_os = "android") => { &[23, 24, 105] }
    _ => { &[23, 24, 55] }
};

/// A failure that another try may cure, and that says nothing about the endpoint.
pub(super) fn failure(cause: &str) -> Failure {
    let message = format!("this machine is short of descriptors, ports or memory: {cause}");
    Failure::new(Reason::Unavailable, message).blameless()
}

/// Whether `error` or one of its causes is a shortage.
pub(super) fn caused(error: &(dyn Error + 'static)) -> bool {
    let mut outer = error;
    for cause in iter::successors(Some(error), |&error| source(error)) {
        if let Some(cause) = cause.downcast_ref::<io::Error>() {
            let lacks_ports = cause.kind() == ErrorKind::AddrNotAvailable && !names_ipv6(outer);
            if lacks_ports || is_shortage(cause) {
                return true;
            }
        }
        outer = cause;
    }
    false
}

/// Whether the process is out of descriptors now. The system's resolver and the loading of
/// certificates report that as an unknown name and as an empty store.
pub(super) fn is_present() -> bool {
    // Either of them holds a few at a time, and has given them back by now.
    let pipes: io::Result<Vec<_>> = (0..2).map(|_| io::pipe()).collect();
    pipes.is_err_and(|error| is_shortage(&error))
}

fn is_shortage(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::OutOfMemory | ErrorKind::AddrInUse)
        || error
            .raw_os_error()
            .is_some_and(|code| SHORTAGE_CODES.contains(&code))
}

/// `source`, except that an `io::Error` does not skip the error that it wraps.
fn source<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref().and_then(io::Error::get_ref) {
        Some(wrapped) => Some(wrapped),
        None => error.source(),
    }
}

/// A machine without IPv6 gives the error of one without free ports, and that error hides a dead
/// server's refusal over IPv4. hyper shows the address only in its `Debug`.
fn names_ipv6(connect_error: &dyn Error) -> bool {
    format!("{connect_error:?}").contains("]:")
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use super::*;

    #[derive(Debug, thiserror::Error)]
    #[error("cannot connect to {0}")]
    struct ConnectError(SocketAddr, #[source] io::Error);

    #[test]
    fn only_this_machines_own_limits_are_shortages() {
        let at = |address: &str, cause| caused(&ConnectError(address.parse().unwrap(), cause));
        let descriptors = || io::Error::from_raw_os_error(SHORTAGE_CODES[1]);
        assert!(at("127.0.0.1:1", descriptors()));
        assert!(at("127.0.0.1:1", io::Error::other(descriptors())));
        assert!(at("127.0.0.1:1", ErrorKind::OutOfMemory.into()));
        assert!(at("127.0.0.1:1", ErrorKind::AddrNotAvailable.into()));
        assert!(!at("[::1]:1", ErrorKind::AddrNotAvailable.into()));
        assert!(!at("127.0.0.1:1", ErrorKind::ConnectionRefused.into()));
    }
}
