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
        let families = [0, 1].map(|at| {
            let (view, mut places) = (&self.sides[at].view, Vec::<Option<u32>>::new());
            for node in view.node_ids() {
                let parent = view.stacks[node].parent.and_then(|parent| places[parent.index()]);
                let key = self.functions[at][view.function_at(node).index()];
                places.push(Some(builder.node(parent, Label::Function(FunctionId(key)))));
            }
            Family::by_stack(&self.sides[at], places)
        });
        let (tree, changes) = (builder.finish(Vec::new()), self.details(&families));
        let change_at = |node: u32| changes.get(&node).copied().unwrap_or_default();

        let mut own = Vec::from_iter((0..tree.labels.len() as u32).map(change_at).map(|it| [it.before, it.after]));
        for (parent, node) in tree.parents.iter().zip(0..).filter_map(|(parent, node)| Some(((*parent)?, node))) {
            let (Change { before, after, .. }, left) = (change_at(node), &mut own[parent as usize]);
            *left = [left[0] - before, left[1] - after];
        }
        let widths =
            Vec::from_iter(own.iter().map(|[before, after]| (before.max(*after) * WIDTH_PER_UNIT).round() as u64));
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
            blocks: flame::top_down(&tree, &widths).into_iter().map(|block| (block, look_of(&block))).collect(),
        }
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
