//! Valgrind's callgrind format, for KCachegrind and `callgrind_annotate`.

use std::hash::Hash;
use std::io::{self, Write};

use prof_profile::{FileId, FunctionId, Metric, NodeId};
use rustc_hash::FxHashMap;

use crate::text::{self, Unit};
use crate::view::{View, add};

/// What readers take for a function. They know only who calls whom, and add up a function's calls for its total.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Routine {
    /// Calls the outermost frames, which may have other callers too.
    Root,
    Function(FunctionId),
    /// A file below `[compile]`. As the file itself, it would tie all scripts into one cycle.
    Compiling(FunctionId),
}

/// A routine, one of its lines, and the routine that it calls there, or none for the line's own cost.
type Place = (Routine, u32, Option<Routine>);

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

    let mut names = Names { view, files: Default::default(), routines: Default::default() };
    let mut current = None;
    for ((function, line, callee), costs) in places(view, metrics) {
        if current.replace(function) != Some(function) {
            writeln!(out)?;
            names.write(["fl", "fn"], function, out)?;
        }
        if let Some(callee) = callee {
            names.write(["cfl", "cfn"], callee, out)?;
            // Sampling counts no calls, and readers take the cost of zero calls for the caller's own.
            writeln!(out, "calls={} {}", costs.calls.max(1), callee.function().map_or(0, |id| view.stacks[id].line))?;
        }
        write!(out, "{line}")?;
        costs.amounts[..metrics.len()].iter().try_for_each(|amount| write!(out, " {amount}"))?;
        writeln!(out)?;
    }
    Ok(())
}

/// Sorted by function.
fn places(view: &View, metrics: &[Metric]) -> Vec<(Place, Costs)> {
    let mut ids: FxHashMap<Place, usize> = FxHashMap::default();
    let mut places: Vec<(Place, Costs)> = Vec::new();
    let mut place_at = |node: Option<NodeId>, callee| {
        let place = node.map_or((Routine::Root, 0, callee), |node| {
            let frame = view.stacks[view.stacks[node].frame];
            (
                Routine::at(view, node),
                if frame.line == 0 { view.stacks[frame.function].line } else { frame.line },
                callee,
            )
        });
        *ids.entry(place).or_insert_with(|| {
            places.push((place, Costs::default()));
            places.len() - 1
        })
    };
    let own: Vec<usize> = view.node_ids().map(|node| place_at(Some(node), None)).collect();
    let call = view.node_ids().map(|node| place_at(view.stacks[node].parent, Some(Routine::at(view, node))));
    let call: Vec<usize> = call.collect();

    // A call from inside the same function must bring nothing, or it would count twice.
    let mut is_outermost = vec![false; own.len()];
    let group = |node| Some(2 * view.function_at(node).index() + usize::from(view.is_being_compiled(node)));
    view.each_in_group(2 * view.stacks.functions().len(), group, |node, _, is| is_outermost[node] = is);

    for (column, &metric) in metrics.iter().enumerate() {
        let values = view.values(metric).unwrap_or_default();
        for (node, (&value, total)) in values.iter().zip(view.inclusive(values)).enumerate() {
            add(&mut places[own[node]].1.amounts[column], value);
            if is_outermost[node] {
                add(&mut places[call[node]].1.amounts[column], total);
            }
        }
    }
    for (call, &count) in call.iter().zip(view.values(Metric::Calls).unwrap_or_default()) {
        add(&mut places[*call].1.calls, count);
    }
    places.sort_unstable_by_key(|(place, _)| *place);
    places
}

impl Routine {
    fn at(view: &View, node: NodeId) -> Self {
        let function = view.function_at(node);
        if view.is_being_compiled(node) { Self::Compiling(function) } else { Self::Function(function) }
    }

    fn function(self) -> Option<FunctionId> {
        match self {
            Self::Root => None,
            Self::Function(id) | Self::Compiling(id) => Some(id),
        }
    }
}

/// Spells out each name once, and gives its number from then on.
struct Names<'a> {
    view: &'a View,
    files: FxHashMap<Option<FileId>, usize>,
    routines: FxHashMap<Routine, usize>,
}

impl Names<'_> {
    fn write(&mut self, [file_key, routine_key]: [&str; 2], routine: Routine, out: &mut dyn Write) -> io::Result<()> {
        let view = self.view;
        let file = routine.function().and_then(|id| view.stacks[id].file);
        // `???` is the format's word for no file.
        let path = || file.map_or("???".into(), |file| uncuttable(text::safe(&view.stacks[file].path)));
        let name = || match routine {
            Routine::Root => "[all]".into(),
            Routine::Function(id) => view.name(id).into(),
            Routine::Compiling(id) => format!("[compile] {}", view.name(id)),
        };
        writeln!(out, "{file_key}={}", numbered(&mut self.files, file, path))?;
        writeln!(out, "{routine_key}={}", numbered(&mut self.routines, routine, name))
    }
}

/// `callgrind_annotate` cuts its working directory off a caller's path but not off a callee's, and then takes one
/// function for two. No directory is the start of `/./app/index.php`, which is still the same file from anywhere.
fn uncuttable(path: String) -> String {
    if path.starts_with('/') { format!("/.{path}") } else { path }
}

fn numbered<K: Eq + Hash>(known: &mut FxHashMap<K, usize>, key: K, name: impl FnOnce() -> String) -> String {
    let next = known.len() + 1;
    match *known.entry(key).or_insert(next) {
        number if number == next => format!("({number}) {}", name()),
        number => format!("({number})"),
    }
}
