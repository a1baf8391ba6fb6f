//! Judging one time, such as a budget's, by the same rules as a whole comparison.

use prof_profile::{Metric, NodeId};

use super::judge::{Change, Cost, Judge, Moments, Quantity, RISK, Sample, Unit};
use super::side::{grain, rate, starvation};
use crate::analysis::{Activity, Basis, activities};
use crate::view::{View, sum};

/// The time that some functions took in one profile.
#[derive(Clone, Copy)]
pub struct Timing {
    cost: Cost,
    unit: Unit,
    grain: f64,
    starvation: f64,
}

impl Timing {
    /// The time inside the frames that `is_wanted` picks or, without that, the time of the whole profile.
    pub fn of(view: &View, metric: Metric, is_wanted: Option<&dyn Fn(NodeId) -> bool>) -> Self {
        let activities = activities(view);
        let (starvation, basis) = (starvation(view, &activities, metric), Basis::new(view));
        let requests = sum(view.summaries().map(|summary| summary.requests())) as f64;
        let rate = view.summaries().next().map_or(1.0, rate);
        let Some(is_wanted) = is_wanted else {
            let amount = if metric == Metric::Wall { basis.wall_ns } else { basis.cpu_ns };
            let cost = Cost::of(metric, amount as f64, basis.cpu_ns as f64, true, starvation);
            return Self { cost, unit: Unit { requests, total: cost, weight: 1.0, rate }, grain: 0.0, starvation };
        };
        let amounts = view.values(metric).unwrap_or_default();
        let (mut cost, mut total, mut is_inside) = (Cost::default(), Cost::default(), Vec::new());
        for ((node, &amount), &cpu) in view.node_ids().zip(amounts).zip(view.values(Metric::Cpu).unwrap_or(amounts)) {
            let may_block = activities[node.index()] == Activity::MayBlock;
            let own = Cost::of(metric, amount as f64, cpu as f64, may_block, starvation);
            is_inside.push(is_wanted(node) || view.stacks[node].parent.is_some_and(|it| is_inside[it.index()]));
            total.add(own);
            if is_inside[node.index()] {
                cost.add(own);
            }
        }
        Self { cost, unit: Unit { requests, total, weight: 1.0, rate }, grain: grain(view, metric), starvation }
    }

    /// The change from the first of these to the second, and whether there were enough of them to tell a real one.
    pub fn compare(sides: [&[Self]; 2]) -> (Change, bool) {
        let mut moments = [Moments::default(); 2];
        let sides = [0, 1].map(|at| {
            let mean = |of: fn(&Self) -> f64| sides[at].iter().map(of).sum::<f64>() / sides[at].len().max(1) as f64;
            let mut sample = Sample::new(mean(|timing| timing.grain), mean(|timing| timing.starvation));
            for timing in sides[at] {
                sample.add(&timing.unit);
                moments[at].add(timing.cost, &timing.unit);
            }
            sample
        });
        let judge = Judge { quantity: Quantity::Time, sides };
        (judge.judge(&moments, RISK), judge.has_enough_runs())
    }
}
