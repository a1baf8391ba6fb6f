//! Which lines of source a report holds: those of the functions that ran, and never a whole file.

use std::collections::BTreeSet;

use prof_profile::{FunctionId, Kind, Metric};
use rustc_hash::FxHashMap;

use crate::view::{View, function_end, read_source};

/// Lines shown on each side of one that ran at a file's top level.
const CONTEXT: usize = 2;

#[derive(serde::Serialize)]
#[serde(untagged)]
pub enum Excerpt {
    Lines(Vec<(usize, String)>),
    /// A sentence that says why.
    Missing(String),
}

/// An excerpt for each of these functions that has a file.
pub fn excerpts(view: &View, functions: &[FunctionId]) -> FxHashMap<FunctionId, Excerpt> {
    let mut seen = vec![BTreeSet::new(); view.stacks.functions().len()];
    for frame in view.stacks.nodes().iter().map(|node| view.stacks[node.frame]).filter(|frame| frame.line > 0) {
        seen[frame.function.index()].insert(frame.line as usize);
    }
    let mut by_file: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for &function in functions {
        if let Some(file) = view.stacks[function].file {
            by_file.entry(file).or_default().push(function);
        }
    }
    let (mut excerpts, calls) = (FxHashMap::default(), calls_of_top_levels(view));
    for (file, functions) in by_file {
        let source = read_source(&view.stacks[file]);
        excerpts.extend(functions.into_iter().map(|id| {
            let (function, seen) = (&view.stacks[id], &seen[id.index()]);
            let excerpt = match &source {
                Ok(source) if function.kind == Kind::User => pick(source, body(source, function.line, seen)),
                Ok(source) if seen.is_empty() => {
                    pick(source, around(&calls.get(&id).map(|words| lines_with(source, words)).unwrap_or_default()))
                }
                Ok(source) => pick(source, around(seen)),
                Err(why) => Excerpt::Missing(format!("There is no source: the file {why}.")),
            };
            (id, excerpt)
        }));
    }
    excerpts
}

fn pick(source: &[String], numbers: BTreeSet<usize>) -> Excerpt {
    let numbered = |number: usize| Some((number, source.get(number.checked_sub(1)?)?.clone()));
    let lines: Vec<_> = numbers.into_iter().filter_map(numbered).collect();
    if lines.is_empty() {
        Excerpt::Missing("No line of this code is known to have run.".into())
    } else {
        Excerpt::Lines(lines)
    }
}

fn around(seen: &BTreeSet<usize>) -> BTreeSet<usize> {
    seen.iter().flat_map(|&line| line.saturating_sub(CONTEXT)..=line + CONTEXT).collect()
}

fn body(source: &[String], first: u32, seen: &BTreeSet<usize>) -> BTreeSet<usize> {
    let last = function_end(source, first).unwrap_or(first);
    (first as usize..=last as usize).chain(seen.iter().copied()).collect()
}

/// For each top level of a trace, which has no lines: the words that stand in the calls which took some of its time.
fn calls_of_top_levels(view: &View) -> FxHashMap<FunctionId, BTreeSet<&str>> {
    let mut calls: FxHashMap<_, BTreeSet<&str>> = FxHashMap::default();
    let Some(wall) = view.values(Metric::Wall).filter(|_| view.values(Metric::Calls).is_some()) else { return calls };
    // Quick calls are left out, as those of `define` are where a file of settings has its passwords.
    let (totals, least) = (view.inclusive(wall), view.total(Metric::Wall) / 100);
    for node in view.node_ids().filter(|node| totals[node.index()] > least) {
        let Some(caller) = view.stacks[node].parent.filter(|&at| view.stacks.function_of(at).kind == Kind::Script)
        else {
            continue;
        };
        let name = view.name(view.function_at(node));
        let mut parts = name.rsplit(['\\', ':', '/']).filter(|part| !part.is_empty() && *part != "__construct");
        calls.entry(view.function_at(caller)).or_default().extend(parts.next());
    }
    calls
}

/// The lines outside any function that hold one of these words.
fn lines_with(source: &[String], words: &BTreeSet<&str>) -> BTreeSet<usize> {
    let (mut found, mut skipped_until) = (BTreeSet::new(), 0);
    for (line, number) in source.iter().zip(1..) {
        let parts = Vec::from_iter(line.split(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | '-' | '.')));
        if number <= skipped_until {
            continue;
        } else if parts.iter().any(|part| words.contains(part.trim_matches(['-', '.'])))
            && !line.trim_start().starts_with("function ")
        {
            found.insert(number as usize);
        }
        if parts.contains(&"function") {
            skipped_until = function_end(source, number).unwrap_or(number);
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_top_level_shows_its_calls_but_neither_other_lines_nor_functions() {
        let source = "<?php\ndefine('PASSWORD', 'x');\nfunction load() {\n    return save();\n}\n\
                      require __DIR__ . '/wp-settings.php';\n$shop->save(load());\nreload();";
        let source = Vec::from_iter(source.lines().map(str::to_owned));
        let found = lines_with(&source, &BTreeSet::from(["load", "save", "wp-settings.php"]));
        assert_eq!(found, BTreeSet::from([6, 7]));
    }
}
