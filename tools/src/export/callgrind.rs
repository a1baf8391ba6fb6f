//! Valgrind's callgrind format, for KCachegrind, PhpStorm and `callgrind_annotate`.

use std::io::{self, Write};

use prof_profile::{FunctionId, Metric, NodeId};
use rustc_hash::FxHashMap;

use crate::text::{self, Unit};
use crate::view::{View, add};

/// A function, one of its lines, and the function that it calls there, or none for the line's own cost.
type Place = (FunctionId, u32, Option<FunctionId>);

#[derive(Default)]
struct Costs {
    calls: u64,
    amounts: [u64; Metric::ALL.len()],
}

pub fn write(view: &View, metrics: &[Metric], out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "# callgrind format\nversion: 1\ncreator: prof {}", env!("CARGO_PKG_VERSION"))?;
    writeln!(out, "cmd: {}\npositions: line", view.title())?;
    for &metric in metrics {
        writeln!(out, "event: {} : {} ({})", metric.name(), text::metric(metric), Unit::of(metric).name())?;
    }
    let each =
        |word: &dyn Fn(Metric) -> String| metrics.iter().map(|&metric| word(metric)).collect::<Vec<_>>().join(" ");
    writeln!(out, "events: {}", each(&|metric| metric.name().to_owned()))?;
    writeln!(out, "summary: {}", each(&|metric| view.total(metric).to_string()))?;

    let mut names = Names { view, files: vec![false; view.stacks.files().len() + 1], functions: Vec::new() };
    names.functions.resize(view.stacks.functions().len(), false);
    let mut current = None;
    for ((function, line, callee), costs) in places(view, metrics) {
        if current.replace(function) != Some(function) {
            writeln!(out)?;
            names.write(["fl", "fn"], function, out)?;
        }
        if let Some(callee) = callee {
            names.write(["cfl", "cfn"], callee, out)?;
            // Sampling counts no calls, and readers take the cost of zero calls for the caller's own.
            writeln!(out, "calls={} {}", costs.calls.max(1), view.stacks[callee].line)?;
        }
        write!(out, "{line}")?;
        costs.amounts[..metrics.len()].iter().try_for_each(|amount| write!(out, " {amount}"))?;
        writeln!(out)?;
    }
    Ok(())
}

/// Sorted by function.
fn places(view: &View, metrics: &[Metric]) -> Vec<(Place, Costs)> {
    let mut ids: FxHashMap<Place, u32> = FxHashMap::default();
    let mut places: Vec<(Place, Costs)> = Vec::new();
    let mut place_at = |node: NodeId, callee| {
        let frame = view.stacks[view.stacks[node].frame];
        let line = if frame.line == 0 { view.stacks[frame.function].line } else { frame.line };
        *ids.entry((frame.function, line, callee)).or_insert_with(|| {
            places.push(((frame.function, line, callee), Costs::default()));
            places.len() as u32 - 1
        })
    };
    let own: Vec<u32> = view.node_ids().map(|node| place_at(node, None)).collect();
    let call: Vec<Option<u32>> =
        view.node_ids().map(|node| Some(place_at(view.stacks[node].parent?, Some(view.function_at(node))))).collect();

    // Readers add up a function's calls for its total, so a call from inside itself must bring nothing.
    let mut is_outermost = vec![false; own.len()];
    let functions = view.stacks.functions().len();
    view.each_in_group(functions, |node| Some(view.function_at(node).index()), |node, _, is| is_outermost[node] = is);

    for (column, &metric) in metrics.iter().enumerate() {
        let values = view.values(metric).unwrap_or_default();
        for (node, (&value, total)) in values.iter().zip(view.inclusive(values)).enumerate() {
            add(&mut places[own[node] as usize].1.amounts[column], value);
            if let Some(call) = call[node].filter(|_| is_outermost[node]) {
                add(&mut places[call as usize].1.amounts[column], total);
            }
        }
    }
    for (call, &count) in call.iter().zip(view.values(Metric::Calls).unwrap_or_default()) {
        if let Some(call) = call {
            add(&mut places[*call as usize].1.calls, count);
        }
    }
    places.sort_unstable_by_key(|(place, _)| *place);
    places
}

/// Spells out each name once, and gives its number from then on.
struct Names<'a> {
    view: &'a View,
    files: Vec<bool>,
    functions: Vec<bool>,
}

impl Names<'_> {
    fn write(&mut self, [file_key, function_key]: [&str; 2], id: FunctionId, out: &mut dyn Write) -> io::Result<()> {
        let file = self.view.stacks[id].file.map_or(0, |file| file.index() + 1);
        write!(out, "{file_key}=({})", file + 1)?;
        if !std::mem::replace(&mut self.files[file], true) {
            // The format's word for no file.
            write!(out, " {}", self.view.path(id).as_deref().unwrap_or("???"))?;
        }
        write!(out, "\n{function_key}=({})", id.0 + 1)?;
        if !std::mem::replace(&mut self.functions[id.index()], true) {
            write!(out, " {}", self.view.name(id))?;
        }
        writeln!(out)
    }
}
