//! Which functions to name for a change.
//!
//! When a function gets slower, so do all its callers, and a helper that it uses may get more work. Of all those,
//! the one to name has the most change in the least cost. Its stacks are then set aside, and the rest is looked at
//! in the same way.

use prof_profile::NodeId;
use rustc_hash::FxHashMap;

use super::family::{Family, Key};
use super::judge::Change;
use super::side::Side;
use super::stratum::Stratum;

/// Of the functions that have really changed, so many are considered and so many named.
const MAX_CANDIDATES: usize = 500;
const MAX_NAMED: usize = 50;
/// A callee is named before its caller if this much of the change lies in it.
const MUCH: f64 = 0.4;

/// A function's line, and what it calls there.
pub(super) struct Site {
    /// The side that the line is from.
    pub side: usize,
    pub line: u32,
    pub callee: Option<Key>,
    /// Whether the function is the user's.
    pub is_users: bool,
}

/// A stack of one side, with its mean cost per request.
struct Stack {
    side: usize,
    node: NodeId,
    amount: f64,
    is_explained: bool,
}

pub(super) struct Search<'a> {
    families: &'a [Family; 2],
    stacks: Vec<Stack>,
}

/// A function that has really changed.
struct Candidate {
    key: Key,
    change: Change,
    /// The positions of the stacks that it has caused, in order.
    stacks: Vec<usize>,
}

/// Before and after.
#[derive(Clone, Copy, Default)]
struct Sums([f64; 2]);

impl Sums {
    fn difference(self) -> f64 {
        self.0[1] - self.0[0]
    }

    fn size(self) -> f64 {
        self.0[0] + self.0[1]
    }

    fn score(self) -> f64 {
        self.difference().powi(2) / self.size()
    }
}

impl<'a> Search<'a> {
    /// The stacks that the functions `named` have caused count as explained already.
    pub fn new(stratum: &Stratum, families: &'a [Family; 2], named: &[Key]) -> Self {
        let mut stacks = Vec::new();
        for (side, family) in families.iter().enumerate() {
            let mut amounts: FxHashMap<NodeId, f64> = FxHashMap::default();
            stratum.own_costs(side).for_each(|(node, amount)| *amounts.entry(node).or_default() += amount);
            let is_explained = |node| !named.is_empty() && family.keys_of(node).any(|key| named.contains(&key));
            stacks.extend(amounts.into_iter().map(|(node, amount)| Stack {
                side,
                node,
                amount,
                is_explained: is_explained(node),
            }));
        }
        Self { families, stacks }
    }

    /// The functions to name, of those that have really changed.
    pub fn name(&mut self, mut changed: Vec<(Key, Change)>) -> Vec<(Key, Change)> {
        let score = |&(_, change): &(Key, Change)| Sums([change.before, change.after]).score();
        changed.sort_by(|a, b| score(b).total_cmp(&score(a)).then(a.0.cmp(&b.0)));
        changed.truncate(MAX_CANDIDATES);
        let positions: FxHashMap<Key, usize> = changed.iter().enumerate().map(|(at, &(key, _))| (key, at)).collect();
        let mut candidates =
            Vec::from_iter(changed.into_iter().map(|(key, change)| Candidate { key, change, stacks: Vec::new() }));
        for (at, stack) in self.stacks.iter().enumerate() {
            let causes = self.families[stack.side].keys_of(stack.node).filter_map(|key| positions.get(&key));
            causes.for_each(|&candidate| candidates[candidate].stacks.push(at));
        }

        let mut named = Vec::new();
        while named.len() < MAX_NAMED {
            // One whose change is mostly explained has nothing left to say.
            let has_news = |it: &&Candidate| self.open(it.stacks.iter()).difference() / it.change.difference() > 0.5;
            let left = Vec::from_iter(candidates.iter().filter(has_news));
            let scored = left.iter().map(|&it| (it, self.open(it.stacks.iter()).score()));
            let Some((mut best, _)) = scored.max_by(|a, b| a.1.total_cmp(&b.1)) else { break };
            // Recursion could lead in a circle.
            for _ in 0..left.len() {
                let Some(callee) = left.iter().find(|callee| self.is_better(callee, best)) else { break };
                best = callee;
            }
            best.stacks.iter().for_each(|&at| self.stacks[at].is_explained = true);
            named.push((best.key, best.change));
        }
        named
    }

    /// The sums of those of these stacks that are not explained yet.
    fn open<'s>(&self, positions: impl Iterator<Item = &'s usize>) -> Sums {
        let mut sums = Sums::default();
        let stacks = positions.map(|&at| &self.stacks[at]).filter(|stack| !stack.is_explained);
        stacks.for_each(|stack| sums.0[stack.side] += stack.amount);
        sums
    }

    /// Whether `callee` runs below `caller`, holds much of its change, and has changed for its other callers too.
    fn is_better(&self, callee: &Candidate, caller: &Candidate) -> bool {
        let is_shared = |at: &&usize| caller.stacks.binary_search(at).is_ok();
        let Some(example) = callee.stacks.iter().find(is_shared).map(|&at| &self.stacks[at]) else { return false };
        let mut keys = self.families[example.side].keys_of(example.node);
        if callee.key == caller.key || keys.find(|key| [callee.key, caller.key].contains(key)) != Some(callee.key) {
            return false;
        }
        let inside = self.open(callee.stacks.iter().filter(is_shared));
        let outside = self.open(callee.stacks.iter().filter(|at| !is_shared(at)));
        let rate = |sums: Sums| sums.difference() / sums.size();
        inside.difference() / self.open(caller.stacks.iter()).difference() >= MUCH
            && (outside.size() <= inside.size() / 10.0 || rate(outside) / rate(inside) >= 0.5)
    }

    /// Where in a function its change lies. Lines move between releases, so the callee is chosen first.
    pub fn site(&self, sides: &[Side; 2], functions: &[Vec<Key>; 2], key: Key, change: Change) -> Site {
        let side = usize::from(change.difference() > 0.0);
        let mut by_callee: FxHashMap<Option<Key>, f64> = FxHashMap::default();
        // By callee and distance from the declaration: how much more the costlier side has, and its frame.
        let mut by_line: FxHashMap<(Option<Key>, u32), (f64, Option<NodeId>)> = FxHashMap::default();
        for stack in self.stacks.iter().filter(|it| self.families[it.side].keys_of(it.node).any(|found| found == key)) {
            let view = &sides[stack.side].view;
            let key_at = |node| functions[stack.side][view.function_at(node).index()];
            let callee = view.stacks.ancestry(stack.node).take_while(|&node| key_at(node) != key).last();
            let Some(node) = callee.map_or(Some(stack.node), |callee| view.stacks[callee].parent) else { continue };
            let offset = view.stacks[view.stacks[node].frame].line.wrapping_sub(view.stacks.function_of(node).line);
            let amount = if stack.side == side { stack.amount } else { -stack.amount };
            *by_callee.entry(callee.map(key_at)).or_default() += amount;
            let line = by_line.entry((callee.map(key_at), offset)).or_default();
            *line = (line.0 + amount, line.1.or((stack.side == side).then_some(node)));
        }
        let callee = by_callee.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).and_then(|(callee, _)| callee);
        let lines = by_line.into_iter().filter(|((found, _), _)| *found == callee).map(|(_, line)| line);
        let node = lines.max_by(|a, b| a.0.total_cmp(&b.0)).and_then(|(_, node)| node);
        let Side { view, is_users, .. } = &sides[side];
        let line = node.map_or(0, |node| view.stacks[view.stacks[node].frame].line);
        Site { side, line, callee, is_users: node.is_some_and(|node| is_users[node.index()]) }
    }
}
