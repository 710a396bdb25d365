//! The manual's links, and the recipes that are not Rust. Its Rust blocks are doc tests.

use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::{env, fs, io};

use serde_json::json;
use tierline::testing::{Say, Script};
use tokio::process::Command;

use crate::desk::{Desk, Ran};
use crate::serve;

/// Names a Python that has the packages in `cli/tests/requirements.txt`.
const PYTHON_VARIABLE: &str = "TIERLINE_TEST_OPENAI_PYTHON";

/// The variables that the recipes' files take keys from.
const KEYS: [(&str, &str); 3] = [
    ("OPENAI_API_KEY", "a-dummy-key-for-openai"),
    ("ANTHROPIC_API_KEY", "a-dummy-key-for-anthropic"),
    ("SHOP_KEY", "a-dummy-key-for-the-shop"),
];

#[test]
fn every_relative_link_resolves() {
    let mut broken = Vec::new();
    for page in pages() {
        let targets = links(&read(&page)).into_iter();
        let dead = targets.filter(|target| !resolves(&page, target));
        broken.extend(dead.map(|target| format!("{}: {target}", page.display())));
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn a_missing_file_or_heading_is_a_broken_link() {
    let text = "[a](#limits) [b](docs/gone.md) [c](docs/tools.md#gone) [d](https://example.com)\n\
                ```rust\nlet e = list[0](gone);\n```\n![f](docs/studio.png)";
    let readme = Path::new("README.md");
    let verdicts: Vec<_> = links(text).iter().map(|it| resolves(readme, it)).collect();
    assert_eq!(verdicts, [true, false, false, true]);
}

#[test]
fn every_page_with_rust_is_a_doc_test() {
    let included = read("src/lib.rs") + &read("temporal/src/lib.rs");
    let mut untested = pages();
    untested.retain(|page| {
        read(page).contains("```rust") && !included.contains(&format!("../{}\"", page.display()))
    });
    assert!(untested.is_empty(), "not in `pages!`: {untested:?}");
}

#[tokio::test]
async fn the_recipes_files_pass_check() {
    for page in ["guide-scans", "guide-python", "guide-production", "file"] {
        let desk = Desk::empty();
        desk.write("tierline.toml", blocks(page, "toml"));
        let checked = Ran::of(desk.command(&["check"]).envs(KEYS), b"").await;
        assert_eq!(checked.code, 0, "{page}: {}", checked.stderr);
    }
}

#[tokio::test]
async fn the_batch_of_scans_delivers_and_costs_nothing_the_second_time() {
    let model = Script::new([Say::call("submit_invoice", json!({"total": 700}))]);
    let server = model.serve().await.unwrap();
    let desk = Desk::empty();
    let simulated = format!("[[tier]]\nbase_url = '{}'", server.url());
    let file = blocks("guide-scans", "toml").replace("[[tier]]", &simulated);
    desk.write("tierline.toml", file);
    desk.write("scan-0001.png", b"\x89PNG\r\n\x1a\n");
    let shell = blocks("guide-scans", "sh");
    let (command, _redirections) = shell.split_once('<').unwrap();
    let arguments: Vec<_> = command.split_whitespace().skip(1).collect();
    let jobs = blocks("guide-scans", "json");

    for _ in 0..2 {
        let ran = Ran::of(&mut desk.command(&arguments), jobs.as_bytes()).await;
        assert_eq!(ran.code, 0, "{}{}", ran.stdout, ran.stderr);
        assert_eq!(ran.json()["deliverable"], json!({"total": 700}));
        assert_eq!(model.requests().len(), 1);
    }
}

#[tokio::test]
async fn the_python_recipe_prints_what_its_page_says() {
    let Some(python) = python() else { return };
    let desk = Desk::empty();
    let (_server, url) = serve::start(&desk, &["demo", "--serve", "--port", "0"]).await;
    let program = blocks("guide-python", "python").replace("http://127.0.0.1:8787", &url);
    assert!(program.contains(&url), "the recipe has another address");

    let mut command = Command::new(python);
    command.arg("-").env_clear().kill_on_drop(true);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let ran = Ran::of(&mut command, program.as_bytes()).await;
    assert_eq!(ran.code, 0, "{}", ran.stderr);
    assert_eq!(ran.stdout, blocks("guide-python", "text"));
}

/// `None`, with a word on standard error, where there is no SDK. In CI that is a failure.
fn python() -> Option<String> {
    let python = env::var(PYTHON_VARIABLE).ok().filter(|it| !it.is_empty());
    if python.is_none() {
        let unset = format!("{PYTHON_VARIABLE} is not set");
        assert!(env::var_os("CI").is_none(), "{unset}");
        let notice = format!("the Python recipe is skipped, because {unset}\n");
        // The test harness would swallow `eprintln!`.
        io::stderr().write_all(notice.as_bytes()).unwrap();
    }
    python
}

fn in_repository(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(in_repository(path)).unwrap()
}

/// The manual's pages, as paths from the repository's root.
fn pages() -> Vec<PathBuf> {
    let mut pages = vec!["README.md".into(), "CONTRIBUTING.md".into()];
    for entry in fs::read_dir(in_repository("docs")).unwrap() {
        let page = Path::new("docs").join(entry.unwrap().file_name());
        if page.extension().is_some_and(|extension| extension == "md") {
            pages.push(page);
        }
    }
    pages
}

/// The code blocks in one language of a page under `docs`, joined.
fn blocks(page: &str, language: &str) -> String {
    let text = read(format!("docs/{page}.md"));
    let fenced = text.split("```").skip(1).step_by(2);
    let code: String = fenced
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect();
    assert!(!code.is_empty(), "{page} has no {language}");
    code
}

/// A page without its code blocks.
fn prose(text: &str) -> String {
    text.split("```").step_by(2).collect()
}

/// The targets of a page's relative links and images.
fn links(text: &str) -> Vec<String> {
    let prose = prose(text);
    let targets = prose.split("](").skip(1);
    targets
        .map(|rest| rest.split_once(')').unwrap().0.to_owned())
        .filter(|target| !target.contains("://"))
        .collect()
}

fn resolves(page: &Path, target: &str) -> bool {
    let (file, heading) = target.split_once('#').unwrap_or((target, ""));
    let file = match file {
        "" => page.to_owned(),
        file => page.with_file_name(file),
    };
    in_repository(&file).exists() && (heading.is_empty() || has_anchor(&read(&file), heading))
}

fn has_anchor(text: &str, wanted: &str) -> bool {
    let prose = prose(text);
    let mut headings = prose.lines().filter(|line| line.starts_with('#'));
    headings.any(|heading| anchor(heading) == wanted)
}

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let title = heading.trim_start_matches('#').trim().to_lowercase();
    let is_kept = |c: &char| c.is_alphanumeric() || matches!(c, '-' | '_');
    title.replace(' ', "-").chars().filter(is_kept).collect()
}
