//! Walks of made-up heaps whose answers are known.

use std::time::Duration;

use prof_heap::{Block, Graph, Label, Limit, Limits, Name, Origin, Step, Tree, Value, Visitor, snapshot};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

const BYTES: u64 = 64;
const OBJECT: Name = Name(Name::RESERVED);
const LIMITS: Limits = Limits { time: Duration::MAX, memory: usize::MAX, nodes: 10_000, is_cancelled: &|| false };

/// A letter stands for a name, and `*` for an element.
type Edge = (char, u32);

/// Each value is one block of [`BYTES`].
#[derive(Clone, Default)]
struct Heap {
    groups: Vec<Vec<Edge>>,
    edges: Vec<Vec<Edge>>,
    guesses: Vec<(u32, Edge)>,
    references: Vec<u32>,
}

impl Heap {
    fn new(size: usize, groups: &[&[Edge]], edges: impl IntoIterator<Item = (u32, char, u32)>) -> Self {
        let groups: Vec<_> = groups.iter().rev().map(|group| group.to_vec()).collect();
        let mut heap = Self { groups, edges: vec![Vec::new(); size], references: vec![0; size], ..Self::default() };
        edges.into_iter().for_each(|(holder, name, held)| heap.edges[holder as usize].push((name, held)));
        heap.groups.iter().chain(&heap.edges).flatten().for_each(|edge| heap.references[edge.1 as usize] += 1);
        heap
    }

    fn paths(mut self) -> Vec<String> {
        paths(&snapshot(&mut self, &LIMITS, None))
    }
}

fn step(letter: char) -> Step {
    if letter == '*' { Step::ELEMENT } else { Step::named(Name(letter.into())) }
}

fn value(slot: u32) -> Value {
    Value { token: 0, slot }
}

impl Graph for Heap {
    type Cursor = u32;

    fn slots(&self) -> usize {
        self.edges.len()
    }

    fn bytes(&self) -> u64 {
        self.edges.len() as u64 * BYTES
    }

    fn visit_roots(&mut self, visitor: &mut impl Visitor) -> bool {
        let Some(group) = self.groups.pop() else { return false };
        group.into_iter().for_each(|(name, slot)| visitor.holds(step(name), value(slot)));
        true
    }

    fn visit(&mut self, Value { slot, .. }: Value, visitor: &mut impl Visitor) {
        visitor.owns(Step::NONE, OBJECT, Block { slot, address: slot.into(), bytes: BYTES }, true);
        self.edges[slot as usize].iter().for_each(|&(name, held)| visitor.holds(step(name), value(held)));
        let guesses = self.guesses.iter().filter(|guess| guess.0 == slot);
        guesses.for_each(|&(_, (name, held))| visitor.may_hold(step(name), value(held)));
    }

    fn next_value(&self, cursor: &mut u32, is_wanted: impl Fn(u32) -> bool) -> Option<Value> {
        let slot = (*cursor..self.edges.len() as u32).find(|&slot| is_wanted(slot))?;
        *cursor = slot + 1;
        Some(value(slot))
    }

    fn references(&self, value: Value) -> Option<u32> {
        Some(self.references[value.slot as usize])
    }
}

/// A line for each node with bytes, such as `a.b? 3`, where `?` marks a shared step and 3 is the number of blocks.
fn paths(tree: &Tree) -> Vec<String> {
    let text = |name: Name| match ["", "*", "more", "cycles", "unexplained", "unseen"].get(name.0 as usize) {
        Some(text) => text.to_string(),
        None => char::from_u32(name.0).unwrap().to_string(),
    };
    let mut paths: Vec<String> = Vec::new();
    for node in &tree.nodes {
        let parent = node.parent.map_or("", |parent| &paths[parent as usize]);
        paths.push(match node.label {
            Label::Step(name) => format!("{parent}.{}", text(name)),
            Label::SharedStep(name, with) => format!("{parent}.{}?{}", text(name), with.map(text).unwrap_or_default()),
            Label::Type(_) => parent.to_owned(),
            Label::Origin(site) => format!("{parent}@{site}"),
        });
    }
    let held = paths.iter().zip(&tree.nodes).filter(|(_, node)| node.bytes > 0);
    let mut lines: Vec<_> = held.map(|(path, node)| format!("{} {}", &path[1..], node.bytes / BYTES)).collect();
    lines.sort();
    lines
}

#[test]
fn siblings_of_one_shape_are_one_node() {
    let edges = (1..=100).flat_map(|item| [(0, '*', item), (0, '*', item), (item, 'n', item + 100), (item, 'p', 0)]);
    assert_eq!(Heap::new(201, &[&[('a', 0)]], edges).paths(), ["a 1", "a.* 100", "a.*.n 100"]);
}

#[test]
fn a_shared_value_counts_once_below_its_dominator_and_names_its_other_holder() {
    let edges = [(0, 'x', 1), (0, 'y', 2), (1, '*', 3), (2, '*', 3), (3, 'z', 4)];
    assert_eq!(Heap::new(5, &[&[('a', 0)]], edges).paths(), ["a 1", "a.x 1", "a.x?.*?y 1", "a.x?.*?y.z 1", "a.y 1"]);
}

#[test]
fn a_later_group_is_charged_only_with_what_it_alone_reaches() {
    let heap = Heap::new(3, &[&[('a', 0)], &[('t', 0), ('u', 2)]], [(0, 'x', 1), (2, 'x', 1)]);
    assert_eq!(heap.paths(), ["a 1", "a.x 1", "u 1"]);
}

#[test]
fn lists_a_million_deep_fold() {
    const LEN: u32 = 1_000_000;
    let links = || (1..LEN).flat_map(|item| [(item - 1, 'n', item), (item, 'p', item - 1)]);
    assert_eq!(Heap::new(LEN as usize, &[&[('h', 0)]], links()).paths(), ["h 1", "h.n 999999"]);
    let paths = Heap::new(LEN as usize, &[&[('h', 0), ('t', LEN - 1)]], links()).paths();
    assert_eq!(paths, ["h? 1", "h?.n?p 499999", "t? 1", "t?.p?n 499999"]);
}

#[test]
fn strays_are_cycles_unless_something_unknown_holds_them() {
    let mut heap = Heap::new(4, &[], [(0, 'x', 1), (1, 'y', 0), (2, 'x', 3), (3, 'y', 2)]);
    heap.references[3] += 1;
    assert_eq!(heap.paths(), ["cycles 1", "cycles.x 1", "unexplained 1", "unexplained.y 1"]);
}

#[test]
fn a_guess_is_believed_only_if_it_explains_a_reference() {
    let mut heap = Heap::new(5, &[&[('a', 0), ('b', 1)]], [(2, 'x', 2), (3, 'x', 4)]);
    heap.guesses = vec![(0, ('g', 1)), (0, ('g', 2)), (0, ('g', 3))];
    heap.references[3] += 1;
    assert_eq!(heap.paths(), ["a 1", "a.g 1", "a.g.x 1", "b 1", "cycles 1"]);
}

#[test]
fn samples_split_a_type_by_origin_without_changing_its_size() {
    let mut heap = Heap::new(9, &[&[('a', 0)]], (1..9).map(|item| (0, '*', item)));
    let origins = |address| (address > 4).then_some(Origin { site: u32::from(address == 8), bytes: 10 * BYTES });
    assert_eq!(paths(&snapshot(&mut heap, &LIMITS, Some(&origins))), ["a 1", "a.*@0 6", "a.*@1 2"]);
}

#[test]
fn a_walk_that_meets_a_limit_says_what_it_has_not_seen() {
    let heap = Heap::new(100_000, &[&[('h', 0)]], (1..100_000).map(|item| (item - 1, 'n', item)));
    for (limits, limit) in [
        (Limits { memory: 1 << 20, ..LIMITS }, Limit::Memory),
        (Limits { time: Duration::ZERO, ..LIMITS }, Limit::Time),
        (Limits { is_cancelled: &|| true, ..LIMITS }, Limit::Cancelled),
    ] {
        let tree = snapshot(&mut heap.clone(), &limits, None);
        assert_eq!(tree.limit_met, Some(limit));
        assert_eq!(paths(&tree).last(), Some(&format!("unseen {}", tree.unexplained / BYTES)));
        assert_eq!(tree.nodes.iter().map(|node| node.bytes).sum::<u64>(), heap.bytes());
        assert!(limit != Limit::Memory || tree.unexplained < heap.bytes() * 3 / 4, "{}", tree.unexplained);
    }
}

#[test]
fn a_sprawling_tree_is_cut_down_and_keeps_its_large_paths() {
    let letter = |item: u32| char::from_u32(0x100 + item % 5000).unwrap();
    let sprawl = (2..200_000).map(|item| (1 + (item - 2) / 4, letter(item), item));
    let list = (200_000..201_000).map(|item| (0, '*', item));
    let mut heap = Heap::new(201_000, &[&[('s', 1)], &[('l', 0)]], sprawl.chain(list));
    let tree = snapshot(&mut heap, &Limits { nodes: 2000, ..LIMITS }, None);
    assert!(tree.nodes.len() <= 2000, "{}", tree.nodes.len());
    assert_eq!(tree.nodes.iter().map(|node| node.values).sum::<u64>(), 201_000);
    assert!(paths(&tree).contains(&"l.* 1000".to_owned()));
}

const SIZE: u32 = 12;

fn reached(roots: &[Edge], edges: &[(u32, char, u32)], without: char) -> usize {
    let mut reached = [false; SIZE as usize];
    roots.iter().filter(|root| root.0 != without).for_each(|root| reached[root.1 as usize] = true);
    for &(holder, name, held) in std::iter::repeat_n(edges, SIZE as usize).flatten() {
        reached[held as usize] |= reached[holder as usize] && name != without;
    }
    reached.into_iter().filter(|&is_reached| is_reached).count()
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Config::default() })]

    /// Each edge has a name of its own here, so nothing folds.
    #[test]
    fn a_step_holds_exactly_what_clearing_it_frees(
        roots in prop::collection::vec(0..SIZE, 0..4),
        edges in prop::collection::vec((0..SIZE, 0..SIZE), 0..24),
    ) {
        let roots: Vec<Edge> = ('A'..).zip(roots).collect();
        let edges: Vec<_> = ('a'..).zip(edges).map(|(name, (holder, held))| (holder, name, held)).collect();
        let tree = snapshot(&mut Heap::new(SIZE as usize, &[&roots], edges.clone()), &LIMITS, None);
        prop_assert_eq!(tree.nodes.iter().map(|node| node.values).sum::<u64>(), u64::from(SIZE));
        prop_assert_eq!(tree.unexplained, 0);

        let ancestry = |at: u32| std::iter::successors(Some(at), |&at| tree.nodes[at as usize].parent);
        let is_below = |at, name| ancestry(at).any(|at| tree.nodes[at as usize].label == Label::Step(name));
        for name in roots.iter().map(|root| root.0).chain(edges.iter().map(|edge| edge.1)) {
            let held = (0..).zip(&tree.nodes).filter(|&(at, _)| is_below(at, Name(name.into())));
            let held: u64 = held.filter(|&(at, _)| !is_below(at, Name::CYCLES)).map(|(_, node)| node.values).sum();
            prop_assert_eq!(held as usize, reached(&roots, &edges, ' ') - reached(&roots, &edges, name), "{}", name);
        }
    }
}
