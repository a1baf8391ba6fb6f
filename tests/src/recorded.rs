//! Questions that tests ask of one profile.
//!
//! A *pattern* is one or more frame names joined by ` > `, each calling the next. In a name, a leading `*` stands for
//! any text: `*main.php > load > usleep`.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use prof_profile::{Function, Kind, Metric, Mode, NodeId, Profile, Run, State, Summary, read};

pub struct Recorded {
    pub path: PathBuf,
    pub profile: Profile,
}

impl Recorded {
    #[track_caller]
    pub fn open(path: &Path) -> Self {
        let recording = read::open(path).unwrap_or_else(|cause| panic!("{}: {cause}", path.display()));
        Self { path: path.into(), profile: recording.into() }
    }

    pub fn run(&self) -> &Run {
        &self.profile.runs[0]
    }

    pub fn summary(&self) -> &Summary {
        &self.run().summary
    }

    pub fn state(&self) -> State {
        self.run().state
    }

    pub fn mode(&self) -> Mode {
        self.summary().mode()
    }

    pub fn url(&self) -> String {
        text(&self.summary().url)
    }

    pub fn labels(&self) -> BTreeMap<String, String> {
        self.summary().labels.iter().map(|label| (text(&label.key), text(&label.value))).collect()
    }

    /// Whether a warning contains `words`, in any letter case.
    pub fn warns_of(&self, words: &str) -> bool {
        self.summary().warnings.iter().any(|warning| warning.to_lowercase().contains(&words.to_lowercase()))
    }

    /// The metric that this profile's mode is about.
    pub fn main_metric(&self) -> Metric {
        match self.mode() {
            Mode::Sample | Mode::Spans => Metric::Wall,
            Mode::Trace => Metric::Calls,
            Mode::Opcode => Metric::Ops,
            Mode::Alloc => Metric::Alloc,
            Mode::Heap => Metric::Retained,
        }
    }

    /// The nodes that have some of a metric, with their values.
    pub fn values(&self, metric: Metric) -> impl Iterator<Item = (NodeId, u64)> + '_ {
        let values = self.profile.values(metric).unwrap_or_default();
        (0..).map(NodeId).zip(values.iter().copied()).filter(|&(_, value)| value != 0)
    }

    pub fn sum(&self, metric: Metric) -> u64 {
        self.values(metric).map(|(_, value)| value).sum()
    }

    /// The sum over the stacks that end in a pattern.
    pub fn own(&self, metric: Metric, pattern: &str) -> u64 {
        let ends = self.ending_in(pattern);
        self.values(metric).filter(|(node, _)| ends[node.index()]).map(|(_, value)| value).sum()
    }

    /// The sum over the stacks that contain a pattern.
    pub fn total(&self, metric: Metric, pattern: &str) -> u64 {
        let inside = self.containing(pattern);
        self.values(metric).filter(|(node, _)| inside[node.index()]).map(|(_, value)| value).sum()
    }

    pub fn calls(&self, pattern: &str) -> u64 {
        self.own(Metric::Calls, pattern)
    }

    /// Whether any stack contains a pattern.
    pub fn has(&self, pattern: &str) -> bool {
        self.ending_in(pattern).contains(&true)
    }

    /// Asserts that a stack contains each pattern.
    #[track_caller]
    pub fn assert_has(&self, patterns: &[&str]) {
        for pattern in patterns {
            assert!(self.has(pattern), "no stack has `{pattern}`: {self:?}");
        }
    }

    /// Asserts that no stack contains any of the patterns.
    #[track_caller]
    pub fn assert_lacks(&self, patterns: &[&str]) {
        for pattern in patterns {
            assert!(!self.has(pattern), "a stack has `{pattern}`: {self:?}");
        }
    }

    /// The sum for each line of a function, with what that line called.
    pub fn by_line(&self, metric: Metric, function: &str) -> BTreeMap<u32, u64> {
        let (stacks, ends) = (&self.profile.stacks, self.ending_in(function));
        let mut lines = BTreeMap::new();
        for (node, value) in self.values(metric) {
            if let Some(found) = stacks.ancestry(node).find(|node| ends[node.index()]) {
                *lines.entry(stacks[stacks[found].frame].line).or_default() += value;
            }
        }
        lines
    }

    /// The names in a stack, outermost first.
    pub fn stack(&self, node: NodeId) -> Vec<String> {
        let stacks = &self.profile.stacks;
        let mut names: Vec<_> = stacks.ancestry(node).map(|node| text(&stacks.function_of(node).name)).collect();
        names.reverse();
        names
    }

    /// The stacks that end in a pattern.
    pub fn stacks_in(&self, pattern: &str) -> Vec<Vec<String>> {
        let ends = (0..).map(NodeId).zip(self.ending_in(pattern));
        ends.filter(|&(_, is_end)| is_end).map(|(node, _)| self.stack(node)).collect()
    }

    #[track_caller]
    pub fn function(&self, name: &str) -> &Function {
        let found = self.profile.stacks.functions().iter().find(|function| is_named(function, name));
        found.unwrap_or_else(|| panic!("no function `{name}`: {self:?}"))
    }

    /// The names of all functions of a kind, sorted.
    pub fn names(&self, kind: Kind) -> Vec<String> {
        let functions = self.profile.stacks.functions().iter().filter(|function| function.kind == kind);
        let mut names: Vec<_> = functions.map(|function| text(&function.name)).collect();
        names.sort();
        names
    }

    /// For each node, whether its stack ends in a pattern.
    pub fn ending_in(&self, pattern: &str) -> Vec<bool> {
        let stacks = &self.profile.stacks;
        let names: Vec<_> = pattern.rsplit(" > ").collect();
        let matches = |node| {
            let mut outwards = stacks.ancestry(node);
            names.iter().all(|name| outwards.next().is_some_and(|node| is_named(stacks.function_of(node), name)))
        };
        (0..stacks.nodes().len() as u32).map(NodeId).map(matches).collect()
    }

    /// For each node, whether its stack contains a pattern.
    pub fn containing(&self, pattern: &str) -> Vec<bool> {
        let mut inside = self.ending_in(pattern);
        for (at, node) in self.profile.stacks.nodes().iter().enumerate() {
            inside[at] |= node.parent.is_some_and(|parent| inside[parent.index()]);
        }
        inside
    }
}

/// The summary and the heaviest stacks.
impl fmt::Debug for Recorded {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let summary = self.summary();
        let (mode, state, outcome) = (self.mode(), self.state(), summary.outcome());
        let (url, duration, warnings) = (self.url(), summary.duration_ns, &summary.warnings);
        writeln!(out, "{mode:?} {state:?} {outcome:?} {url} {duration} ns {warnings:?}")?;
        for metric in self.profile.metrics() {
            let mut values: Vec<_> = self.values(metric).collect();
            values.sort_by_key(|&(_, value)| std::cmp::Reverse(value));
            for &(node, value) in values.iter().take(if metric == self.main_metric() { 20 } else { 5 }) {
                let stack = self.stack(node);
                let innermost = stack[stack.len().saturating_sub(8)..].join(" > ");
                let line = self.profile.stacks[self.profile.stacks[node].frame].line;
                writeln!(out, "{:>8} {value:>12} {innermost} :{line}", metric.name())?;
            }
        }
        Ok(())
    }
}

fn is_named(function: &Function, name: &str) -> bool {
    match name.strip_prefix('*') {
        Some(end) => function.name.ends_with(end.as_bytes()),
        None => function.name == name.as_bytes(),
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
