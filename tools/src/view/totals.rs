//! Sums by function, line or any other key, in which recursion counts nothing twice.

use std::collections::BTreeMap;

use prof_profile::{FunctionId, Metric, NodeId};

use super::{View, add, sum};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// While it was the innermost frame.
    pub own: u64,
    /// While it was anywhere on the stack.
    pub total: u64,
}

/// A direct caller or callee of some function.
#[derive(Clone, Copy, Debug)]
pub struct Relative {
    pub function: FunctionId,
    /// The line of the caller from which the call cost most, or 0.
    pub line: u32,
    /// What passed between the two.
    pub amount: u64,
    /// If the profile is a trace.
    pub calls: Option<u64>,
}

impl View {
    /// `key` puts each node in one of `keys` groups, or in none.
    pub fn costs_by(&self, values: &[u64], keys: usize, key: impl Fn(NodeId) -> Option<usize>) -> Vec<Cost> {
        let inclusive = self.inclusive(values);
        let mut costs = vec![Cost::default(); keys];
        self.each_in_group(keys, key, |node, key, is_outermost| {
            add(&mut costs[key].own, values[node]);
            if is_outermost {
                add(&mut costs[key].total, inclusive[node]);
            }
        });
        costs
    }

    /// Tells `take` each node that has a group, that group, and whether none of its callers is in it too.
    pub fn each_in_group(
        &self,
        keys: usize,
        key: impl Fn(NodeId) -> Option<usize>,
        mut take: impl FnMut(usize, usize, bool),
    ) {
        let mut is_open = vec![false; keys];
        // The depth and key of each node on the current stack that is the outermost of its group.
        let mut open: Vec<(u32, usize)> = Vec::new();
        for visit in self.walk() {
            while let Some((_, left)) = open.pop_if(|(depth, _)| *depth >= visit.depth) {
                is_open[left] = false;
            }
            let Some(key) = key(visit.id()) else { continue };
            let is_outermost = !std::mem::replace(&mut is_open[key], true);
            if is_outermost {
                open.push((visit.depth, key));
            }
            take(visit.node as usize, key, is_outermost);
        }
    }

    /// By `FunctionId`.
    pub fn function_costs(&self, values: &[u64]) -> Vec<Cost> {
        self.costs_by(values, self.stacks.functions().len(), |node| Some(self.function_at(node).index()))
    }

    /// By `FunctionId`, if the profile counted calls.
    pub fn function_calls(&self) -> Option<Vec<u64>> {
        let mut calls = vec![0; self.stacks.functions().len()];
        for (node, &count) in self.node_ids().zip(self.values(Metric::Calls)?) {
            add(&mut calls[self.function_at(node).index()], count);
        }
        Some(calls)
    }

    /// A function's callers and its callees, costliest first.
    pub fn relatives(&self, values: &[u64], function: FunctionId) -> [Vec<Relative>; 2] {
        let inclusive = self.inclusive(values);
        let callers = |caller, callee| (callee == function).then_some(caller);
        let callees = |caller, callee| (caller == function).then_some(callee);
        [self.relatives_by(&inclusive, callers), self.relatives_by(&inclusive, callees)]
    }

    fn relatives_by(
        &self,
        inclusive: &[u64],
        pick: impl Fn(FunctionId, FunctionId) -> Option<FunctionId>,
    ) -> Vec<Relative> {
        let key =
            |node: NodeId| Some(pick(self.function_at(self.stacks[node].parent?), self.function_at(node))?.index());
        let calls = self.values(Metric::Calls);
        // By function and line: the amount and the calls.
        let mut sites: BTreeMap<(usize, u32), [u64; 2]> = BTreeMap::new();
        self.each_in_group(self.stacks.functions().len(), key, |node, function, is_outermost| {
            let line = self.stacks.nodes()[node].parent.map_or(0, |parent| self.stacks[self.stacks[parent].frame].line);
            let [amount, count] = sites.entry((function, line)).or_default();
            add(amount, if is_outermost { inclusive[node] } else { 0 });
            add(count, calls.map_or(0, |calls| calls[node]));
        });
        let sites = Vec::from_iter(sites);
        let mut relatives: Vec<Relative> = (sites.chunk_by(|(a, _), (b, _)| a.0 == b.0))
            .map(|sites| Relative {
                function: FunctionId(sites[0].0.0 as u32),
                line: sites.iter().max_by_key(|(_, sums)| sums).map_or(0, |((_, line), _)| *line),
                amount: sum(sites.iter().map(|(_, [amount, _])| *amount)),
                calls: calls.map(|_| sum(sites.iter().map(|(_, [_, count])| *count))),
            })
            .filter(|relative| relative.amount > 0 || relative.calls > Some(0))
            .collect();
        relatives.sort_by_key(|relative| std::cmp::Reverse((relative.amount, relative.calls)));
        relatives
    }
}
