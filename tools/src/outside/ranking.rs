//! The functions that have cost most so far, for showing while the samples come in.

use std::cmp::Reverse;

use prof_profile::{Sample, Stacks};
use rustc_hash::FxHashMap;

use crate::{output, text};

/// Further functions are not ranked.
const MAX_FUNCTIONS: usize = 100_000;

#[derive(Default)]
pub struct Ranking {
    functions: FxHashMap<Vec<u8>, Costs>,
    wall_ns: u64,
    samples: u64,
}

#[derive(Default)]
struct Costs {
    own_ns: u64,
    cpu_ns: u64,
    total_ns: u64,
    /// The number of the last sample in the total, so that recursion counts once.
    counted: u64,
}

impl Ranking {
    pub fn add(&mut self, stacks: &Stacks, sample: Sample) {
        self.wall_ns += sample.wall_ns;
        self.samples += 1;
        for node in std::iter::successors(Some(sample.node()), |&node| stacks[node].parent) {
            let name = &stacks[stacks[stacks[node].frame].function].name;
            if !self.functions.contains_key(name) && self.functions.len() < MAX_FUNCTIONS {
                self.functions.insert(name.clone(), Costs::default());
            }
            let Some(costs) = self.functions.get_mut(name) else { continue };
            if node == sample.node() {
                (costs.own_ns, costs.cpu_ns) = (costs.own_ns + sample.wall_ns, costs.cpu_ns + sample.cpu_ns);
            }
            if std::mem::replace(&mut costs.counted, self.samples) != self.samples {
                costs.total_ns += sample.wall_ns;
            }
        }
    }

    pub fn table(&self, rows: usize) -> String {
        let mut ranked = Vec::from_iter(&self.functions);
        ranked.sort_unstable_by_key(|(name, costs)| (Reverse((costs.own_ns, costs.total_ns)), *name));
        let row = |(name, costs): (&Vec<u8>, &Costs)| {
            let [own, total] = [costs.own_ns, costs.total_ns].map(|ns| text::percent(ns, self.wall_ns));
            vec![own, text::duration(costs.own_ns), text::duration(costs.cpu_ns), total, text::safe(name)]
        };
        output::table(&[">self", ">wall", ">CPU", ">total", "function"], ranked.into_iter().take(rows).map(row))
    }
}
