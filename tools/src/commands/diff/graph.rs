//! The differential flame graph. A stack is as wide as its greater cost, so that what has gone shows too.

use prof_profile::FunctionId;

use super::Comparison;
use super::change::Change;
use crate::flame::{self, Block, Graph, Look, Rgb};
use crate::text;
use crate::view::{Label, TreeBuilder, add, sum};

const MORE: Rgb = [240, 95, 80];
const LESS: Rgb = [90, 150, 235];
const SAME: Rgb = [222, 222, 222];

pub fn draw(comparison: &Comparison) -> Graph {
    // In this tree, a function's id is the position of its pair.
    let mut builder = TreeBuilder::default();
    let mut own = [0, 1].map(|at| {
        let side = &comparison.sides[at];
        let mut labels = vec![Label::Function(FunctionId(0)); side.view.stacks.functions().len()];
        for (pair, position) in comparison.pairs.iter().zip(0..) {
            pair[at].into_iter().for_each(|id| labels[id.index()] = Label::Function(FunctionId(position)));
        }
        let (mut places, mut own) = (Vec::<u32>::new(), Vec::new());
        for (node, &value) in side.view.node_ids().zip(side.values) {
            let parent = side.view.stacks[node].parent.map(|parent| places[parent.index()]);
            let place = builder.node(parent, labels[side.view.function_at(node).index()]);
            places.push(place);
            own.resize(own.len().max(place as usize + 1), 0);
            add(&mut own[place as usize], value);
        }
        own
    });
    let tree = builder.finish(Vec::new());
    own.iter_mut().for_each(|own| own.resize(tree.labels.len(), 0));

    // Per request, times both numbers of requests.
    let [first, second] = comparison.sides.each_ref().map(|side| side.requests as u64);
    let width = |(&before, &after): (&u64, &u64)| before.saturating_mul(second).max(after.saturating_mul(first));
    let widths: Vec<u64> = own[0].iter().zip(&own[1]).map(width).collect();
    let totals = own.map(|own| tree.inclusive(&own));
    let look_of = |block: &Block| {
        let Label::Function(position) = tree.labels[block.node as usize] else {
            unreachable!("only functions went in")
        };
        let (view, id) = comparison.latest(comparison.pairs[position.index()]);
        look(comparison, view.name(id), comparison.change(totals.each_ref().map(|totals| totals[block.node as usize])))
    };
    let (metric, whole) = (comparison.metric, comparison.whole());
    let each = if comparison.is_per_request() { " per request" } else { "" };
    Graph {
        title: format!("{}: {}{each}, {}", comparison.sides[1].view.title(), text::metric(metric), whole.both(metric)),
        legend: vec![(MORE, "more"), (LESS, "less"), (SAME, "the same, or within noise")],
        footer: format!("A stack is as wide as the greater of its two costs. {}", comparison.warnings().join(" ")),
        hangs_down: false,
        whole: (sum(widths.iter().copied()), look(comparison, "all", whole)),
        blocks: flame::top_down(&tree, &widths).into_iter().map(|block| (block, look_of(&block))).collect(),
    }
}

fn look(comparison: &Comparison, name: &str, change: Change) -> Look {
    let metric = comparison.metric;
    let noise = if change.is_noise() { ", within noise" } else { "" };
    let details = format!("{}, {}, {}{noise}", change.both(metric), change.absolute(metric), change.relative());
    let colour = if change.is_noise() || change.difference() == 0.0 {
        flame::shade(SAME, name)
    } else {
        let strength = change.difference().abs() / change.before.max(change.after);
        flame::blend([255; 3], if change.difference() > 0.0 { MORE } else { LESS }, 0.25 + 0.75 * strength.sqrt())
    };
    Look { name: name.to_owned(), path: None, details, colour }
}
