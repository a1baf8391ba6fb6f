//! The shape that `docs/architecture.md` describes: no circle among modules, and no mode named outside its own.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use prof_tests::*;

/// Crates that lie inside `src`, and are no modules of the extension's.
const INNER_CRATES: [&str; 2] = ["vm", "zend"];

/// The modules of a folder, each with its files.
fn modules(dir: &Path) -> BTreeMap<String, Vec<PathBuf>> {
    let mut found = BTreeMap::new();
    for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        if path.is_dir() && !INNER_CRATES.contains(&&*name) {
            let inner = modules(&path).into_values().flatten();
            found.insert(name, inner.chain(Some(path.join("mod.rs")).filter(|it| it.exists())).collect());
        } else if path.extension().is_some_and(|it| it == "rs") && !["lib", "mod"].contains(&&*name) {
            found.insert(name, vec![path]);
        }
    }
    found
}

/// Without its comments and its unit tests.
fn code(path: &Path) -> String {
    let text = fs::read_to_string(path).unwrap();
    let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
    Vec::from_iter(lines.filter(|line| !line.trim_start().starts_with("//"))).join(" ")
}

/// The first names of the paths that follow a prefix such as `crate::`, also within braces.
fn names_after(code: &str, prefix: &str) -> Vec<String> {
    let first = |path: &str| String::from_iter(path.trim().chars().take_while(|&c| c.is_alphanumeric() || c == '_'));
    let paths = code.match_indices(prefix).map(|(at, _)| &code[at + prefix.len()..]);
    let names = paths.flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split('}').next().unwrap().split(',').map(first).collect(),
        None => vec![first(rest)],
    });
    names.collect()
}

/// Checks a folder, which the path `prefix` leads to, and then each folder in it.
fn assert_no_circle(dir: &Path, prefix: &str) {
    let modules = modules(dir);
    let root = ["lib.rs", "mod.rs"].map(|name| dir.join(name)).into_iter().find(|it| it.exists());
    let root = root.map(|path| code(&path)).unwrap_or_default();
    // A name that the root takes from a module stands for that module.
    let home = |name: String| {
        let exports = |module: &&String| names_after(&root, &format!("use {module}::")).contains(&name);
        modules.keys().find(|module| **module == name).or_else(|| modules.keys().find(exports)).cloned()
    };
    let uses = |file: &PathBuf| {
        let depth = file.strip_prefix(dir).unwrap().components().count() - usize::from(file.ends_with("mod.rs"));
        let code = code(file).replace("$crate::", "");
        [names_after(&code, prefix), names_after(&code, &format!(" {}", "super::".repeat(depth)))].concat()
    };
    let mut rest: BTreeMap<_, BTreeSet<_>> = (modules.iter())
        .map(|(name, files)| {
            (name.clone(), files.iter().flat_map(uses).filter_map(home).filter(|it| it != name).collect())
        })
        .collect();
    while let Some(leaf) =
        rest.iter().find(|(_, used)| used.iter().all(|it| !rest.contains_key(it))).map(|it| it.0.clone())
    {
        rest.remove(&leaf);
    }
    assert!(rest.is_empty(), "these modules of {} are in a circle, or use one: {rest:#?}", dir.display());
    for name in modules.keys().filter(|name| dir.join(name).is_dir()) {
        assert_no_circle(&dir.join(name), &format!("{prefix}{name}::"));
    }
}

#[test]
fn no_modules_use_each_other_in_a_circle() {
    for dir in ["src", "src/vm", "src/zend", "recorder/src", "profile/src"] {
        assert_no_circle(&checkout().join(dir), "crate::");
    }
}

#[test]
fn only_its_own_module_names_a_mode() {
    let files =
        ["src", "recorder/src"].into_iter().flat_map(|dir| modules(&checkout().join(dir)).into_values()).flatten();
    for path in files {
        for mode in Mode::SETTINGS {
            let is_own = path.to_str().unwrap().contains(&format!("src/modes/{}", mode.name()));
            assert!(is_own || !code(&path).contains(&format!("Mode::{mode:?}")), "{} names {mode:?}", path.display());
        }
    }
}
