//! Imports run one way, as `docs/architecture.md` says.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

/// The library's modules, lowest first. Each may import only those before it.
const LIBRARY: &str = "clock providers facts record store error telemetry budget run chain tool \
    hook gate relay room agent child mcp probe testing measure config";

/// The same for the providers crate. `wire` does no I/O, so it comes before `http`.
const PROVIDERS: &str = "api capability media usage failure settings rules offers words model \
    catalog repair reply message original encodings request adapter secrets wire host http internal";

#[test]
fn the_providers_imports_run_one_way() {
    assert_eq!(wrong_way_imports("providers/src", PROVIDERS), [""; 0]);
}

#[test]
fn the_librarys_imports_run_one_way() {
    assert_eq!(wrong_way_imports("src", LIBRARY), [""; 0]);
}

#[test]
fn every_form_of_import_is_seen() {
    let source =
        "use crate::{Agent, chain::{Tier, guard}};\n/// [crate::Tool]\ncrate::run::new_id()";
    assert_eq!(imported_names(source), ["Agent", "chain", "run"]);
}

/// Describes each import, in the crate at `folder`, of a module that is later in `order`.
fn wrong_way_imports(folder: &str, order: &str) -> Vec<String> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    let rank = |module: &str| order.split_whitespace().position(|known| known == module);
    let homes = reexports(&fs::read_to_string(folder.join("lib.rs")).unwrap());

    let mut wrong = Vec::new();
    for file in files(&folder) {
        let path = file.strip_prefix(&folder).unwrap().with_extension("");
        let module = path.iter().next().unwrap().to_str().unwrap();
        if module == "lib" || path.ends_with("tests") {
            continue;
        }
        assert!(
            rank(module).is_some(),
            "`{module}` has no place in the order"
        );
        for name in imported_names(&fs::read_to_string(&file).unwrap()) {
            let imported = homes.get(&name).unwrap_or(&name);
            if rank(imported) > rank(module) {
                wrong.push(format!("{} imports `{imported}`", path.display()));
            }
        }
    }
    wrong
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            found.extend(files(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            found.push(path);
        }
    }
    found
}

/// The module that each name at a crate's root comes from.
fn reexports(root: &str) -> HashMap<String, String> {
    let mut homes = HashMap::new();
    for statement in root.split("pub use ").skip(1) {
        let statement = statement.split(';').next().unwrap();
        if let Some((module, names)) = statement.split_once("::") {
            for name in first_segments(names) {
                homes.insert(name, module.to_owned());
            }
        }
    }
    homes
}

/// What follows `crate::` in the code of a file, its unit tests aside.
fn imported_names(source: &str) -> Vec<String> {
    let source = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let is_code = |line: &&str| !line.trim_start().starts_with("//");
    let code = source.lines().filter(is_code).collect::<Vec<_>>().join(" ");
    code.split("crate::")
        .skip(1)
        .flat_map(first_segments)
        .collect()
}

/// `a` for `a::b`, and `a` and `c` for `{a::b, c::{d, e}}`.
fn first_segments(tree: &str) -> Vec<String> {
    let word = |text: &str| -> String {
        let is_in_word = |c: &char| c.is_alphanumeric() || *c == '_';
        text.trim_start().chars().take_while(is_in_word).collect()
    };
    if !tree.starts_with('{') {
        return vec![word(tree)];
    }
    let mut names = Vec::new();
    let mut depth = 0;
    for (at, c) in tree.char_indices() {
        match c {
            '{' => depth += 1,
            '}' => depth -= 1,
            _ => {}
        }
        if depth == 0 {
            break;
        }
        if depth == 1 && matches!(c, '{' | ',') {
            names.push(word(&tree[at + 1..]));
        }
    }
    names
}
