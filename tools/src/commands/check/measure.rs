//! What one profile gives for one budget.

use prof_profile::{Metric, Mode, NodeId, Outcome, Run, State, Summary};
use rustc_hash::FxHashSet;

use super::budget::Budget;
use crate::compare::Timing;
use crate::pattern::{self, Pattern};
use crate::select::Criteria;
use crate::text::{self, Unit};
use crate::view::{TEXT_LIMIT, View, how_to_record, sum};

#[derive(Clone)]
pub struct Reading {
    pub metric: Metric,
    pub amount: u64,
    /// Whether the budget's function, if it names one, is in the profile.
    pub is_matched: bool,
    /// How much more it may have been, where the run passed a limit of the profiler's.
    pub missing: u64,
    /// Of the functions that a wildcard matches, the costliest and its own amount.
    pub worst: Option<(String, u64)>,
    /// For a time that is held against a baseline.
    pub timing: Option<Timing>,
}

impl Reading {
    /// The least and the most that it can be.
    pub fn bounds(&self) -> (u64, u64) {
        (self.amount, self.amount.saturating_add(self.missing))
    }
}

/// Fails with the reason why this profile cannot judge this budget. The view holds one run. If that is a group from
/// a roll-up, the reading is the mean of its requests.
pub fn read(view: &View, budget: &Budget) -> Result<Reading, String> {
    let mut reading = read_sum(view, budget)?;
    let is_highest = budget.function.is_none() && reading.metric == Metric::Peak;
    let requests = if is_highest { 1 } else { view.runs[0].summary.requests().max(1) };
    let amounts = [&mut reading.amount, &mut reading.missing].into_iter();
    amounts.chain(reading.worst.as_mut().map(|(_, amount)| amount)).for_each(|sum| *sum = sum.div_ceil(requests));
    if budget.max_increase.is_some() && Unit::of(reading.metric) == Unit::Nanoseconds && reading.missing == 0 {
        let matched = budget.function.as_ref().map(|pattern| FxHashSet::from_iter(pattern.matches(view)));
        let is_wanted = |node| matched.as_ref().is_none_or(|matched| matched.contains(&view.function_at(node)));
        let is_whole = matched.is_none() && matches!(reading.metric, Metric::Wall | Metric::Cpu);
        reading.timing = Some(Timing::of(view, reading.metric, (!is_whole).then_some(&is_wanted)));
    }
    Ok(reading)
}

fn read_sum(view: &View, budget: &Budget) -> Result<Reading, String> {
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
    let whole = |amount| Ok(Reading { metric, amount, is_matched: true, missing: 0, worst: None, timing: None });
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
    Ok(read_matches(view, pattern, metric, values))
}

/// What the functions that match surely cost, and how much more they may have cost.
fn read_matches(view: &View, pattern: &Pattern, metric: Metric, values: &[u64]) -> Reading {
    // `None` stands for a name that may match.
    let mut matches = vec![Some(false); view.stacks.functions().len()];
    pattern.matches(view).into_iter().for_each(|function| matches[function.index()] = Some(true));
    // A name that was stored once is stored for all its calls, so only others can be among the lost names.
    let may_be_lost = pattern.has_wildcard() || !matches.contains(&Some(true));
    for function in view.function_ids().filter(|&function| view.is_cut(function)) {
        let is_named_as_shown = !pattern.has_wildcard() && matches[function.index()] == Some(true);
        if !is_named_as_shown {
            matches[function.index()] = pattern.matches_start(view.name(function).trim_end_matches("..."));
        }
    }
    let is_sure = |node: NodeId| matches[view.function_at(node).index()] == Some(true);
    let is_below_gap = view.below_gaps();
    let is_possible = |node: NodeId| {
        matches[view.function_at(node).index()] != Some(false)
            || may_be_lost && view.is_gap(node)
            || metric != Metric::Calls && is_below_gap[node.index()]
    };
    let cost = |is_wanted: &dyn Fn(NodeId) -> bool| match metric {
        Metric::Calls => sum(view.node_ids().filter(|&node| is_wanted(node)).map(|node| values[node.index()])),
        _ => view.costs_by(values, 1, |node| is_wanted(node).then_some(0))[0].total,
    };
    let amount = cost(&is_sure);
    let worst = pattern.has_wildcard().then(|| {
        let totals = || view.function_costs(values).iter().map(|cost| cost.total).collect();
        let amounts = view.function_calls().filter(|_| metric == Metric::Calls).unwrap_or_else(totals);
        let matched = view.function_ids().filter(|function| matches[function.index()] == Some(true));
        let worst = matched.max_by_key(|function| amounts[function.index()])?;
        Some((text::shorten(view.name(worst), 100), amounts[worst.index()]))
    });
    let missing = cost(&is_possible).saturating_sub(amount);
    Reading { metric, amount, is_matched: view.node_ids().any(is_sure), missing, worst: worst.flatten(), timing: None }
}

/// Why it cannot be told whether the budget is for this profile, if that is so.
pub fn doubt_about_selection(summary: &Summary, budget: &Budget) -> Option<String> {
    const MAX_LABELS: usize = 64;
    let Criteria { url, label, in_mode, .. } = &budget.applies_to;
    if in_mode.is_some_and(|mode| mode != summary.mode()) {
        return None;
    }
    let is_open = |wildcard: &str, text: &[u8]| {
        text.len() >= TEXT_LIMIT && pattern::matches_start(wildcard, &String::from_utf8_lossy(text)).is_none()
    };
    let whole = |url: &String| if url.contains('*') { url.clone() } else { format!("*{url}*") };
    if url.as_ref().is_some_and(|url| is_open(&whole(url), &summary.url)) {
        return Some("its URL is cut, and `url` may be about the part that is lost".into());
    }
    let (key, value) = label.first().map(|label| label.split_once('=').unwrap_or((label, "*")))?;
    let is_unknown = match summary.labels.iter().find(|label| label.key == key.as_bytes()) {
        Some(label) => is_open(value, &label.value),
        None => summary.labels.len() >= MAX_LABELS,
    };
    is_unknown.then(|| "its labels are cut or too many, and `label` may be about one that is lost".into())
}
