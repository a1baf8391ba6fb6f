//! What one profile gives for one budget.

use prof_profile::{Metric, Mode, Outcome, Run, State};

use super::budget::Budget;
use crate::text::{self, Unit};
use crate::view::{View, how_to_record, sum};

#[derive(Clone, Copy)]
pub struct Reading {
    pub metric: Metric,
    pub amount: u64,
    /// Whether the budget's function, if it names one, is in the profile.
    pub is_matched: bool,
}

/// Fails with the reason why this profile cannot judge this budget. The view holds one run.
pub fn read(view: &View, budget: &Budget) -> Result<Reading, String> {
    let Run { summary, state, correction_ns, .. } = &view.runs[0];
    if *state != State::Finished {
        return Err("the profile is unfinished".into());
    } else if summary.outcome() != Outcome::Normal {
        return Err("the script died with a fatal error, so it did only part of its work".into());
    }
    let metric = budget.metric.unwrap_or(match summary.mode() {
        // A bare number beside a function must not mean calls in one profile and opcodes in the next.
        _ if budget.max.is_some() => Metric::Calls,
        Mode::Opcode => Metric::Ops,
        Mode::Alloc => Metric::Allocs,
        _ => Metric::Calls,
    });
    let whole = |amount| Ok(Reading { metric, amount, is_matched: true });
    match (&budget.function, metric) {
        (None, Metric::Wall) => return whole(summary.duration_ns.saturating_sub(*correction_ns)),
        (None, Metric::Cpu) => return whole(summary.cpu_ns.saturating_sub(*correction_ns)),
        (None, Metric::Peak) if summary.peak_memory > 0 => return whole(summary.peak_memory),
        _ => {}
    }
    let Some(values) = view.values(metric) else {
        let other = if budget.metric.is_none() { " Or set `metric` in the budget." } else { "" };
        let (mode, advice) = (summary.mode().name(), how_to_record(metric));
        return Err(format!("a profile of {mode} mode has no {}. {advice}{other}", text::metric(metric)));
    };
    let Some(pattern) = &budget.function else { return whole(view.total(metric)) };

    let grain = match Unit::of(metric) {
        Unit::Nanoseconds if view.total(Metric::Wall) == 0 => return Err("the run was too short for a sample".into()),
        Unit::Nanoseconds => view.time_per_sample_ns(),
        Unit::Bytes if metric != Metric::Compiled && summary.alloc_interval > 1 => summary.alloc_interval,
        _ => 0,
    };
    if budget.max.is_some_and(|max| max < grain) {
        return Err(format!("the limit is less than one sample, which is {}", text::amount(metric, grain)));
    }
    let mut is_wanted = vec![false; view.stacks.functions().len()];
    pattern.matches(view).into_iter().for_each(|function| is_wanted[function.index()] = true);
    let wanted = || view.node_ids().filter(|&node| is_wanted[view.function_at(node).index()]);
    let amount = match metric {
        Metric::Calls => sum(wanted().map(|node| values[node.index()])),
        _ => view.costs_by(values, 1, |node| is_wanted[view.function_at(node).index()].then_some(0))[0].total,
    };
    Ok(Reading { metric, amount, is_matched: wanted().next().is_some() })
}
