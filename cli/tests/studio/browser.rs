//! Headless Chromium, found on `PATH`.

use std::env;
use std::io::{self, Write as _};
use std::path::{Path, PathBuf};
use std::process::Command;

const NAMES: [&str; 3] = ["chromium", "chromium-browser", "google-chrome"];
const FLAGS: [&str; 9] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

pub(crate) struct Browser(pub(crate) PathBuf);

impl Browser {
    /// `None` if there is none, and the test is to be skipped. `TIERLINE_TEST_BROWSER` makes that a
    /// failure.
    pub(crate) fn find() -> Option<Self> {
        let path = env::var_os("PATH").unwrap_or_default();
        let mut candidates =
            env::split_paths(&path).flat_map(|folder| NAMES.map(|name| folder.join(name)));
        let found = candidates.find(|candidate| candidate.is_file());
        if found.is_none() {
            let is_required = env::var_os("TIERLINE_TEST_BROWSER").is_some();
            assert!(
                !is_required,
                "TIERLINE_TEST_BROWSER is set, and there is no Chromium on PATH"
            );
            // The test harness would hide `eprintln!`.
            io::stderr()
                .write_all(b"skipped a browser test: there is no Chromium on PATH\n")
                .unwrap();
        }
        found.map(Self)
    }

    /// The document at `url`, once its scripts have run.
    pub(crate) fn document(&self, url: &str) -> String {
        let profile = tempfile::tempdir().unwrap();
        // Virtual time stands still while a request is in flight, so a slow machine changes nothing.
        let output = Command::new(&self.0)
            .args(flags(profile.path()))
            .args(["--virtual-time-budget=1500", "--dump-dom", url])
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }
}

pub(crate) fn flags(profile: &Path) -> Vec<String> {
    let mut flags = FLAGS.map(str::to_owned).to_vec();
    flags.push(format!("--user-data-dir={}", profile.display()));
    if is_roots(profile) {
        flags.push("--no-sandbox".to_owned());
    }
    flags
}

/// Chromium will not start as root with its sandbox on.
#[cfg(unix)]
fn is_roots(own_folder: &Path) -> bool {
    std::os::unix::fs::MetadataExt::uid(&own_folder.metadata().unwrap()) == 0
}

#[cfg(not(unix))]
fn is_roots(_: &Path) -> bool {
    false
}

/// What lies between `open` and the next `close`.
pub(crate) fn between<'a>(document: &'a str, open: &str, close: &str) -> &'a str {
    assert!(document.contains(open), "there is no {open} in {document}");
    document
        .split_once(open)
        .unwrap()
        .1
        .split_once(close)
        .unwrap()
        .0
}

/// Checks that [`MARKUP`](crate::turns::MARKUP) is on the page as text, made no element, and did
/// not run.
pub(crate) fn assert_markup_is_inert(document: &str) {
    let main = between(document, "<main>", "</main>");
    assert!(
        main.contains(
            &crate::turns::MARKUP
                .replace('<', "&lt;")
                .replace('>', "&gt;")
        ),
        "{main}"
    );
    assert!(
        !main.contains("<img") && !main.contains("<script"),
        "{main}"
    );
    assert!(between(document, "<title>", "</title>").contains("tierline"));
}
