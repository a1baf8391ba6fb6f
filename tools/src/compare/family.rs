//! Ways to sum a request's stacks, each of which gives a family of things to be judged together.

use prof_profile::NodeId;

use super::judge::Cost;
use super::side::Side;

/// A thing that both sides know by the same number: a pair of functions, or a node of the tree that they share.
pub type Key = u32;

/// Sums the stacks of one side by key.
pub(super) struct Family {
    /// For each node, the first node that its own cost counts for.
    first: Vec<NodeId>,
    /// For each node, the next that its cost counts for, which has a smaller id.
    next: Vec<Option<NodeId>>,
    /// For each node, its key. A recursive call has none, so that nothing counts twice.
    keys: Vec<Option<Key>>,
}

impl Family {
    /// Each function's own cost. `functions` has the key of each of the side's functions.
    pub fn own(side: &Side, functions: &[Key]) -> Self {
        let keys =
            Vec::from_iter(side.view.node_ids().map(|node| Some(functions[side.view.function_at(node).index()])));
        Self { first: side.view.node_ids().collect(), next: vec![None; keys.len()], keys }
    }

    /// Each function with all that it calls.
    pub fn total(side: &Side, functions: &[Key]) -> Self {
        Self::by_stack(side, outermost(side, functions, |_| true))
    }

    /// Each of these keys with all that runs below its node.
    pub fn by_stack(side: &Side, keys: Vec<Option<Key>>) -> Self {
        let next = side.view.stacks.nodes().iter().map(|node| node.parent).collect();
        Self { first: side.view.node_ids().collect(), next, keys }
    }

    /// Each function that can be blamed, with all that it has caused.
    pub fn causes(side: &Side, functions: &[Key]) -> Self {
        let keys = outermost(side, functions, |node| side.blamed[node.index()] == node);
        Self {
            first: side.blamed.clone(),
            next: side.view.node_ids().map(|node| side.next_blamed(node)).collect(),
            keys,
        }
    }

    /// The keys that a stack's cost counts for, innermost first.
    pub fn keys_of(&self, node: NodeId) -> impl Iterator<Item = Key> + '_ {
        let nodes = std::iter::successors(Some(self.first[node.index()]), |node| self.next[node.index()]);
        nodes.filter_map(|node| self.keys[node.index()])
    }

    /// The cost of each key that has any, in the order of the keys. It takes time in proportion to the stacks that
    /// are given and their callers. `scratch` has an entry for each node, and all are `None` before and after.
    pub fn sum(&self, costs: &[(NodeId, Cost)], scratch: &mut [Option<Cost>]) -> Vec<(Key, Cost)> {
        let mut reached = Vec::new();
        for &(node, cost) in costs {
            let first = self.first[node.index()];
            let mut node = Some(first);
            while let Some(new) = node.filter(|node| scratch[node.index()].is_none()) {
                scratch[new.index()] = Some(Cost::default());
                reached.push(new);
                node = self.next[new.index()];
            }
            scratch[first.index()].get_or_insert_default().add(cost);
        }
        reached.sort_unstable();
        let mut sums = Vec::with_capacity(reached.len());
        for node in reached.into_iter().rev() {
            let cost = scratch[node.index()].take().unwrap_or_default();
            if let Some(next) = self.next[node.index()] {
                scratch[next.index()].get_or_insert_default().add(cost);
            }
            sums.extend(self.keys[node.index()].map(|key| (key, cost)));
        }
        sums.sort_unstable_by_key(|&(key, _)| key);
        sums.dedup_by(|later, kept| (later.0 == kept.0).then(|| kept.1.add(later.1)).is_some());
        sums
    }
}

/// For each node that `counts`, its function's key, unless a caller that counts has the same function.
fn outermost(side: &Side, functions: &[Key], counts: impl Fn(NodeId) -> bool) -> Vec<Option<Key>> {
    let mut keys = vec![None; side.blamed.len()];
    let function = |node| counts(node).then(|| side.view.function_at(node).index());
    side.view.each_in_group(functions.len(), function, |node, function, is_outermost| {
        keys[node] = is_outermost.then_some(functions[function]);
    });
    keys
}
