//! The differential flame graph. A stack is as wide as its greater cost, so that what has gone shows too.

use prof_profile::FunctionId;

use super::family::Family;
use super::{Change, Comparison};
use crate::flame::{self, Block, Graph, Look, Rgb};
use crate::text;
use crate::view::{Label, TreeBuilder, sum};

const MORE: Rgb = [240, 95, 80];
const LESS: Rgb = [90, 150, 235];
const SAME: Rgb = [222, 222, 222];
/// Widths are whole numbers, and a mean may be far below 1.
const WIDTH_PER_UNIT: f64 = 1024.0;

impl Comparison {
    pub fn graph(&self) -> Graph {
        // In this tree, a function's id is its key.
        let mut builder = TreeBuilder::default();
        let places = [0, 1].map(|at| {
            let (view, mut places) = (&self.sides[at].view, Vec::<u32>::new());
            for node in view.node_ids() {
                let parent = view.stacks[node].parent.map(|parent| places[parent.index()]);
                let key = self.functions[at][view.function_at(node).index()];
                places.push(builder.node(parent, Label::Function(FunctionId(key))));
            }
            places
        });
        let tree = builder.finish(Vec::new());
        let widths = self.widths(&places, tree.labels.len());
        let blocks = flame::top_down(&tree, &widths);

        let mut is_drawn = vec![false; widths.len()];
        blocks.iter().for_each(|block| is_drawn[block.node as usize] = true);
        let families =
            [0, 1].map(|at| Family::by_stack(&self.sides[at], places[at].iter().copied().map(Some).collect()));
        let changes = self.details(&families, |node| is_drawn[node as usize]);
        let change_at = |node: u32| changes.get(&node).copied().unwrap_or_default();
        let look_of = |block: &Block| {
            let Label::Function(key) = tree.labels[block.node as usize] else { unreachable!("only functions went in") };
            let (view, id) = self.latest(key.0);
            self.look(view.name(id), view.path(id), change_at(block.node))
        };
        let (metric, outcome) = (self.metric, &self.outcome);
        Graph {
            title: format!("{}: {}{}, {}", outcome.title, text::metric(metric), self.per(), outcome.total.both(metric)),
            legend: match outcome.has_enough_runs {
                true => vec![(MORE, "more"), (LESS, "less"), (SAME, "the same, or within noise")],
                false => vec![(MORE, "more, perhaps by chance"), (LESS, "less, perhaps by chance")],
            },
            footer: format!(
                "{} A stack is as wide as the greater of its two costs. {}",
                outcome.verdict,
                outcome.warnings.join(" ")
            ),
            hangs_down: false,
            whole: (sum(widths.iter().copied()), self.look("all", None, outcome.total)),
            blocks: blocks.into_iter().map(|block| (block, look_of(&block))).collect(),
        }
    }

    /// The own width of each of the tree's `len` nodes. `places` has the one that each stack of a side belongs to.
    fn widths(&self, places: &[Vec<u32>; 2], len: usize) -> Vec<u64> {
        let (strata, mut own) = (self.strata(), vec![[0.0f64; 2]; len]);
        for (at, places) in places.iter().enumerate() {
            strata[0].own_costs(at).for_each(|(node, amount)| own[places[node.index()] as usize][at] += amount);
        }
        own.iter().map(|[before, after]| (before.max(*after) * WIDTH_PER_UNIT).round() as u64).collect()
    }

    /// With too few runs nothing is known to be noise, so a difference that the samples can show keeps its colour.
    fn look(&self, name: &str, path: Option<String>, change: Change) -> Look {
        let (remark, is_coloured) = match self.outcome.has_enough_runs {
            false => (", too few runs to tell", change.difference().abs() > change.noise.max(change.before / 10.0)),
            true if change.is_real => ("", true),
            true => (", within noise", false),
        };
        let metric = self.metric;
        let details = format!("{}, {}, {}{remark}", change.both(metric), change.absolute(metric), change.relative());
        let colour = if is_coloured {
            let strength = change.difference().abs() / change.before.max(change.after);
            flame::blend([255; 3], if change.difference() > 0.0 { MORE } else { LESS }, 0.25 + 0.75 * strength.sqrt())
        } else {
            flame::shade(SAME, name)
        };
        Look { name: name.to_owned(), path, details, colour }
    }
}
