//! Sums by function, line or any other key, in which recursion counts nothing twice.

use prof_profile::{FunctionId, Metric, NodeId};

use super::{View, add};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// While it was the innermost frame.
    pub own: u64,
    /// While it was anywhere on the stack.
    pub total: u64,
}

/// By `FunctionId`: what passed between some functions and each of their direct callers, or callees.
pub struct Neighbours {
    pub amounts: Vec<u64>,
    /// All zero unless the profile is a trace.
    pub calls: Vec<u64>,
}

impl View {
    /// `key` puts each node in one of `keys` groups, or in none.
    pub fn costs_by(&self, values: &[u64], keys: usize, key: impl Fn(NodeId) -> Option<usize>) -> Vec<Cost> {
        let inclusive = self.inclusive(values);
        let mut costs = vec![Cost::default(); keys];
        let mut is_open = vec![false; keys];
        // The depth and key of each node on the current stack that is the outermost of its group.
        let mut open: Vec<(u32, usize)> = Vec::new();
        for visit in self.walk() {
            while let Some((_, left)) = open.pop_if(|(depth, _)| *depth >= visit.depth) {
                is_open[left] = false;
            }
            let Some(key) = key(visit.id()) else { continue };
            add(&mut costs[key].own, values[visit.node as usize]);
            if !std::mem::replace(&mut is_open[key], true) {
                add(&mut costs[key].total, inclusive[visit.node as usize]);
                open.push((visit.depth, key));
            }
        }
        costs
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

    pub fn callers(&self, values: &[u64], callee: FunctionId) -> Neighbours {
        self.neighbours(values, |caller, called| (called == callee).then_some(caller))
    }

    pub fn callees(&self, values: &[u64], caller: FunctionId) -> Neighbours {
        self.neighbours(values, |calling, callee| (calling == caller).then_some(callee))
    }

    fn neighbours(&self, values: &[u64], pick: impl Fn(FunctionId, FunctionId) -> Option<FunctionId>) -> Neighbours {
        let key =
            |node: NodeId| Some(pick(self.function_at(self.stacks[node].parent?), self.function_at(node))?.index());
        let functions = self.stacks.functions().len();
        let amounts = self.costs_by(values, functions, key).iter().map(|cost| cost.total).collect();
        let calls = match self.values(Metric::Calls) {
            Some(calls) => self.costs_by(calls, functions, key).iter().map(|cost| cost.own).collect(),
            None => vec![0; functions],
        };
        Neighbours { amounts, calls }
    }
}
