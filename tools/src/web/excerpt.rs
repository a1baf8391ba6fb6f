//! Which lines of source a report holds: those of the functions that ran, and never a whole file.

use std::collections::BTreeSet;

use prof_profile::{FunctionId, Kind};
use rustc_hash::FxHashMap;

use crate::view::{View, read_source};

/// Lines shown on each side of one that ran at a file's top level.
const CONTEXT: usize = 2;
/// How far past its last known line the end of a function is looked for.
const MAX_TAIL: usize = 200;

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
    let mut excerpts = FxHashMap::default();
    for (file, functions) in by_file {
        let source = read_source(&view.stacks[file]);
        excerpts.extend(functions.into_iter().map(|id| {
            let (function, seen) = (&view.stacks[id], &seen[id.index()]);
            let excerpt = match &source {
                Ok(source) if function.kind == Kind::Script => pick(source, around(seen)),
                Ok(source) => pick(source, body(source, function.line as usize, seen)),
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

/// A profile has a function's first line but not its last, so the end is told by indentation.
fn body(source: &[String], first: usize, seen: &BTreeSet<usize>) -> BTreeSet<usize> {
    let Some(head) = first.checked_sub(1).and_then(|index| source.get(index)) else { return around(seen) };
    let indent = |line: &str| line.len() - line.trim_start().len();
    let known = seen.last().map_or(first, |&last| last.clamp(first, source.len()));
    let ends_it = |number: &usize| {
        let line = &source[number - 1];
        let code = line.trim();
        let is_closing = code.starts_with('}') || code.ends_with(['}', ';']);
        is_closing && indent(line) <= indent(head) || *number == first && code.ends_with(',') && code.contains("=>")
    };
    let last = (known..=source.len().min(known + MAX_TAIL)).find(ends_it).unwrap_or(known);
    (first..=last).chain(seen.iter().copied()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_ends_where_its_function_does() {
        let source = "class A {
    function long(
        int $a,
    ): array {
        if ($a) {
            return 1;
        }
        return array_map(
            fn ($b) => $b + 1,
            $a,
        );
    }
    function short() { return 2; }
    const SECRET = 1;
}";
        let source: Vec<String> = source.lines().map(str::to_owned).collect();
        let last = |first, seen: &[usize]| body(&source, first, &seen.iter().copied().collect()).pop_last();
        assert_eq!([last(2, &[6]), last(2, &[]), last(9, &[9]), last(13, &[13])], [12, 12, 9, 13].map(Some));
        assert_eq!(last(99, &[]), None);
    }
}
