//! Within the chain, imports run one way, and routing stays pure.

use std::fs;
use std::path::Path;

/// The modules that carry a request, lowest first. Each may import only those before it.
const ORDER: [&str; 10] = [
    "routing",
    "breaker",
    "tier",
    "guard",
    "request",
    "estimate",
    "attempt",
    "runner",
    "exhausted",
    "drive",
];

/// The code of a module's files, without comments or the folder of its tests.
fn code(module: &str) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("src/chain")
        .join(module);
    let files = match fs::read_dir(&path) {
        Ok(folder) => folder.map(|entry| entry.unwrap().path()).collect(),
        Err(_) => vec![path.with_extension("rs")],
    };
    let mut code = String::new();
    for file in files.iter().filter(|file| !file.is_dir()) {
        let source = fs::read_to_string(file).unwrap();
        for line in source.lines().map(str::trim_start) {
            if !line.starts_with("//") {
                code.extend(["\n", line]);
            }
        }
    }
    code
}

fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|c: char| !c.is_alphanumeric() && c != '_')
}

#[test]
fn the_chains_imports_run_one_way() {
    for (at, module) in ORDER.iter().enumerate() {
        for import in code(module).split("\nuse ").skip(1) {
            let import = import.split(';').next().unwrap();
            let later = words(import).find(|word| ORDER[at + 1..].contains(word));
            assert_eq!(later, None, "`{module}` imports {import}");
        }
    }
}

#[test]
fn routing_has_no_runtime_clock_or_randomness() {
    let impure = [
        "tokio",
        "async",
        "Instant",
        "SystemTime",
        "clock",
        "fastrand",
        "telemetry",
    ];
    assert_eq!(
        words(&code("routing")).find(|word| impure.contains(word)),
        None
    );
}
