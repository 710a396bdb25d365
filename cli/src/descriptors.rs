//! The limit on open files, which by default is far too low for many turns at once.

/// Enough for all but the largest batches. Tools inherit the limit, and some programs take time in
/// proportion to it, so it is not simply raised as far as it goes.
pub(crate) const PLENTY: u64 = 1 << 16;

/// Raises the soft limit to `wanted`, or as near as is allowed, and gives the limit that then
/// holds.
#[cfg(unix)]
pub(crate) fn raise_limit(wanted: u64) -> u64 {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    let limits = getrlimit(Resource::Nofile);
    let soft = limits.current.unwrap_or(u64::MAX);
    let mut target = wanted.min(limits.maximum.unwrap_or(u64::MAX));
    while target > soft {
        let raised = Rlimit {
            current: Some(target),
            ..limits
        };
        if setrlimit(Resource::Nofile, raised).is_ok() {
            return target;
        }
        // macOS has a ceiling that its hard limit does not show.
        target /= 2;
    }
    soft
}

#[cfg(not(unix))]
pub(crate) fn raise_limit(_wanted: u64) -> u64 {
    u64::MAX
}
