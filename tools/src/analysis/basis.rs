//! What a figure is counted over: how many requests or runs, and how long they took.

use prof_profile::heap::HeapFacts;
use prof_profile::{Metric, Mode, Run};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Analysis;
use crate::text;
use crate::view::{View, add, sum};

pub struct Basis {
    /// Requests, or runs of a command. The processes of one run count as one.
    pub count: u64,
    /// `request` or `run`.
    pub noun: &'static str,
    /// The sum of their durations. A run lasts from its first process's start to its last one's end.
    pub elapsed_ns: u64,
    /// The sums over all processes, which exceed `elapsed_ns` if some ran side by side.
    pub wall_ns: u64,
    pub cpu_ns: u64,
    /// The number of profiles, if some run has several processes.
    pub processes: Option<usize>,
    /// How many of `count` have recorded each metric.
    counts: [u64; Metric::ALL.len()],
}

impl Basis {
    pub fn new(view: &View) -> Self {
        let units = units(&view.runs);
        let (mut count, mut elapsed_ns, mut counts) = (0, 0, [0; Metric::ALL.len()]);
        for unit in &units {
            let start = unit.iter().map(|run| run.summary.started_ns).min().unwrap_or(0);
            let end = |run: &&Run| (run.summary.started_ns - start).saturating_add(wall_ns(run));
            add(&mut elapsed_ns, unit.iter().map(end).max().unwrap_or(0));
            let requests = unit.iter().map(|run| run.summary.requests()).max().unwrap_or(1);
            add(&mut count, requests);
            for metric in Metric::ALL.into_iter().filter(|&metric| unit.iter().any(|run| records(run, metric))) {
                add(&mut counts[metric as usize], requests);
            }
        }
        Self {
            count,
            noun: if view.summaries().any(|summary| summary.url.is_empty() && !summary.is_rolled_up()) {
                "run"
            } else {
                "request"
            },
            elapsed_ns,
            wall_ns: sum(view.runs.iter().map(wall_ns)),
            cpu_ns: sum(view.runs.iter().map(|run| run.summary.cpu_ns.saturating_sub(run.correction_ns))),
            processes: (units.len() < view.runs.len()).then_some(view.runs.len()),
            counts,
        }
    }

    /// What a sum of this metric is divided by to give a mean. Never 0.
    pub fn count_of(&self, metric: Metric) -> u64 {
        Some(self.counts[metric as usize]).filter(|&count| count > 0).unwrap_or(self.count).max(1)
    }

    /// ` per request`, or nothing if there is only one.
    pub fn per(&self) -> String {
        if self.count > 1 { format!(" per {}", self.noun) } else { String::new() }
    }

    /// A sum as a mean that says so: `12.5 ms per request`.
    pub fn mean(&self, metric: Metric, sum: u64) -> String {
        format!("{}{}", text::amount(metric, sum / self.count_of(metric)), self.per())
    }

    /// A sentence on what the sums of a metric cover. `None` for one whole process.
    pub fn describe_sums(&self, metric: Metric) -> Option<String> {
        let (count, processes) = (self.count_of(metric), self.processes);
        let units = match count < self.count {
            true => format!("the {count} of {} that recorded them", text::plural(self.count as usize, self.noun)),
            false => text::plural(count as usize, self.noun),
        };
        match (self.count, processes) {
            (0 | 1, None) => None,
            (0 | 1, Some(processes)) => Some(format!("Amounts are summed over the {processes} processes of one run.")),
            (_, None) => Some(format!("Amounts are summed over {units}.")),
            (_, Some(processes)) => Some(format!("Amounts are summed over {units}, in {processes} processes.")),
        }
    }
}

/// The stacks' times are without the tracer's own cost, and a duration should agree with them.
fn wall_ns(run: &Run) -> u64 {
    run.summary.duration_ns.saturating_sub(run.correction_ns)
}

fn records(run: &Run, metric: Metric) -> bool {
    match metric {
        Metric::Calls => run.summary.mode() == Mode::Trace,
        Metric::Waits | Metric::Waited => run.summary.mode() != Mode::Trace,
        Metric::Retained | Metric::Values => run.summary.heap.is_some(),
        _ if run.summary.mode() == Mode::Heap => false,
        Metric::Ops => run.summary.mode() == Mode::Opcode,
        Metric::Alloc | Metric::Allocs | Metric::Live | Metric::Peak => run.summary.mode() == Mode::Alloc,
        _ => true,
    }
}

/// Groups the processes of each run. A process that has left several profiles, such as a worker that profiles each
/// job, did several pieces of work, and so did a server: those profiles count one by one.
fn units(runs: &[Run]) -> Vec<Vec<&Run>> {
    let mut units = Vec::new();
    let mut families: FxHashMap<&str, Vec<&Run>> = FxHashMap::default();
    for run in runs {
        match run.summary.url.is_empty() && !run.summary.run.is_empty() {
            true => families.entry(&run.summary.run).or_default().push(run),
            false => units.push(vec![run]),
        }
    }
    for family in families.into_values() {
        match FxHashSet::from_iter(family.iter().map(|run| run.summary.pid)).len() == family.len() {
            true => units.push(family),
            false => units.extend(family.into_iter().map(|run| vec![run])),
        }
    }
    units
}

impl Analysis<'_> {
    /// Phrases on the runs as a whole, by their own clocks: wall time, CPU time, and what else there is to say.
    pub fn totals(&self) -> Vec<String> {
        let (view, basis) = (self.view, &self.basis);
        if view.mode() == Some(prof_profile::Mode::Heap) {
            let mean = |of: fn(HeapFacts) -> u64| {
                sum(view.summaries().filter_map(|it| it.heap).map(of)) / view.runs.len() as u64
            };
            let (used, pause) = (text::bytes(mean(|facts| facts.used)), text::duration(mean(|facts| facts.pause_ns)));
            return vec![format!("{used} in use"), format!("a pause of {pause}")];
        }
        let [wall, cpu] = [basis.elapsed_ns, basis.cpu_ns].map(text::duration);
        let mut phrases = vec![format!("{wall} wall"), format!("{cpu} CPU")];
        if basis.count > 1 {
            phrases[0] += &format!(" in all ({})", basis.mean(Metric::Wall, basis.elapsed_ns));
        }
        if let Some(processes) = basis.processes {
            phrases[1] += &format!(" in {processes} processes");
        }
        let peak = view.summaries().map(|summary| summary.peak_memory).max().unwrap_or(0);
        let highest = if view.runs.len() > 1 { "highest " } else { "" };
        phrases.extend((peak > 0).then(|| format!("{highest}peak memory {}", text::bytes(peak))));
        let gc_runs = sum(view.summaries().map(|summary| summary.gc_runs));
        phrases.extend((gc_runs > 0).then(|| text::plural(gc_runs as usize, "GC run")));
        if !view.filtered_by.is_empty() {
            phrases[0].insert_str(0, "before the filters, ");
        }
        phrases
    }
}
