//! Brendan Gregg's folded stacks: `main;load;strlen 1200`.

use std::io::{self, Write};

use rustc_hash::FxHashMap;

use crate::view::{Detail, View, folded_name};

pub fn write(view: &View, values: &[u64], detail: Detail, out: &mut dyn Write) -> io::Result<()> {
    let tree = view.call_tree(detail);
    let own = tree.gather(values);
    let mut names = FxHashMap::default();
    let mut stack = String::new();
    // By depth, where each frame of `stack` ends.
    let mut ends = Vec::new();
    for visit in tree.walk() {
        ends.truncate(visit.depth as usize);
        stack.truncate(ends.last().copied().unwrap_or(0));
        if visit.depth > 0 {
            stack.push(';');
        }
        let label = tree.labels[visit.node as usize];
        stack.push_str(names.entry(label).or_insert_with(|| folded_name(&view.label(label)).into_owned()));
        ends.push(stack.len());
        if own[visit.node as usize] != 0 {
            writeln!(out, "{stack} {}", own[visit.node as usize])?;
        }
    }
    Ok(())
}
