//! What one profile gives for one budget.

use prof_profile::{FunctionId, Metric, Mode, NodeId, Outcome, Run, State, Summary};
use rustc_hash::FxHashSet;

use super::budget::Budget;
use crate::compare::Timing;
use crate::pattern::{self, Pattern};
use crate::select::Criteria;
use crate::text::{self, Unit};
use crate::view::{TEXT_LIMIT, View, how_to_record, is_counted_builtin, sum};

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
    /// The test or job that has most of the amount, and how much.
    pub worst_part: Option<(String, u64)>,
    /// For a time that is held against a baseline.
    pub timing: Option<Timing>,
}

impl Reading {
    /// The least and the most that it can be.
    pub fn bounds(&self) -> (u64, u64) {
        (self.amount, self.amount.saturating_add(self.missing))
    }
}

/// A budget's pattern, and the functions of one profile that it matches.
struct Matched<'a> {
    pattern: &'a Pattern,
    functions: Vec<FunctionId>,
}

/// Fails with the reason why this profile cannot judge this budget. The view holds one run. If that is a group from
/// a roll-up, the reading is the mean of its requests.
pub fn read(view: &View, budget: &Budget) -> Result<Reading, String> {
    let matched = budget.function.as_ref().map(|pattern| Matched { pattern, functions: pattern.matches(view) });
    let mut reading = read_sum(view, budget, matched.as_ref())?;
    let is_highest = budget.function.is_none() && reading.metric == Metric::Peak;
    let requests = if is_highest { 1 } else { view.runs[0].summary.requests().max(1) };
    let amounts = [&mut reading.amount, &mut reading.missing].into_iter();
    let parts = reading.worst.iter_mut().chain(&mut reading.worst_part).map(|(_, amount)| amount);
    amounts.chain(parts).for_each(|sum| *sum = sum.div_ceil(requests));
    let is_compared = budget.max_increase.is_some() && budget.per.is_none();
    if is_compared && Unit::of(reading.metric) == Unit::Nanoseconds && reading.missing == 0 {
        let matched = matched.map(|matched| FxHashSet::from_iter(matched.functions));
        let is_wanted = |node| matched.as_ref().is_none_or(|matched| matched.contains(&view.function_at(node)));
        let is_whole = matched.is_none() && matches!(reading.metric, Metric::Wall | Metric::Cpu);
        reading.timing = Some(Timing::of(view, reading.metric, (!is_whole).then_some(&is_wanted)));
    }
    Ok(reading)
}

fn read_sum(view: &View, budget: &Budget, matched: Option<&Matched>) -> Result<Reading, String> {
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
    let whole =
        |amount| Reading { metric, amount, is_matched: true, missing: 0, worst: None, worst_part: None, timing: None };
    let of_request = match metric {
        Metric::Wall => Some(summary.duration_ns.saturating_sub(*correction_ns)),
        Metric::Cpu => Some(summary.cpu_ns.saturating_sub(*correction_ns)),
        Metric::Peak => Some(summary.peak_memory).filter(|&peak| peak > 0),
        _ => None,
    };
    if let Some(amount) = of_request.filter(|_| budget.function.is_none() && budget.per.is_none()) {
        let worst_part = view.values(metric).and_then(|values| worst_part(view, "test", values));
        return Ok(Reading { worst_part, ..whole(amount) });
    }
    let exact = matched.and_then(|matched| exact_waits(view, matched, metric));
    let Some(values) = exact.as_deref().or(view.values(metric)) else {
        let other = if budget.metric.is_none() { " Or set `metric` in the budget." } else { "" };
        let (mode, advice) = (summary.mode().name(), how_to_record(metric));
        return Err(format!("a profile of {mode} mode has no {}. {advice}{other}", text::metric(metric)));
    };
    let grain = match Unit::of(metric) {
        _ if exact.is_some() || metric == Metric::Waited || budget.function.is_none() && budget.per.is_none() => 0,
        Unit::Nanoseconds if view.total(Metric::Wall) == 0 => return Err("the run was too short for a sample".into()),
        Unit::Nanoseconds => view.time_per_sample_ns(),
        Unit::Bytes if metric != Metric::Compiled && summary.alloc_interval > 1 => summary.alloc_interval,
        _ => 0,
    };
    if budget.max.is_some_and(|max| max < grain) {
        return Err(format!("the limit is less than one sample, which is {}", text::amount(metric, grain)));
    }
    let tag = budget.per.unwrap_or("test");
    let reading = match matched {
        Some(matched) => read_matches(view, matched, (metric, values), tag),
        None => Reading { worst_part: worst_part(view, tag, values), ..whole(view.total(metric)) },
    };
    match budget.per {
        None => Ok(reading),
        Some(_) if view.contexts(&[tag]).0.is_empty() => Err(format!("no stack is within a {tag}")),
        Some(_) => Ok(Reading { amount: reading.worst_part.as_ref().map_or(0, |it| it.1), worst: None, ..reading }),
    }
}

/// The counts or times of a run that is no trace, if the pattern can only be about what every mode counts and times.
fn exact_waits(view: &View, matched: &Matched, metric: Metric) -> Option<Vec<u64>> {
    let (typed, matches) = (matched.pattern.to_string(), &matched.functions);
    // No function has a space or a scheme in its name.
    let names_a_wait = !typed.starts_with('[') && (typed.contains(' ') || typed.contains("://"));
    let is_exact = is_counted_builtin(&typed)
        || matches.iter().all(|&function| view.is_always_counted(function))
            && (names_a_wait || matches.iter().any(|&function| view.stacks[function].kind.is_external()));
    match metric {
        Metric::Calls if is_exact => view.counted_calls(),
        Metric::Wall if is_exact && view.has_exact_waits() => {
            Some(view.values(Metric::Waited).map_or_else(|| vec![0; view.stacks.nodes().len()], <[u64]>::to_vec))
        }
        _ => None,
    }
}

/// The test or job, by its tag, whose stacks have most of these values.
fn worst_part(view: &View, tag: &str, values: &[u64]) -> Option<(String, u64)> {
    let (names, innermost) = view.contexts(&[tag]);
    if names.is_empty() {
        return None;
    }
    let costs = view.costs_by(values, names.len(), |node| innermost[node.index()]);
    let (name, cost) = names.into_iter().zip(costs).max_by_key(|(_, cost)| cost.total)?;
    (cost.total > 0).then(|| (format!("the {tag} {name}"), cost.total))
}

/// What the functions that match surely cost, and how much more they may have cost.
fn read_matches(view: &View, matched: &Matched, (metric, values): (Metric, &[u64]), tag: &str) -> Reading {
    let Matched { pattern, functions } = matched;
    let is_count = matches!(metric, Metric::Calls | Metric::Waits);
    // `None` stands for a name that may match.
    let mut matches = vec![Some(false); view.stacks.functions().len()];
    functions.iter().for_each(|function| matches[function.index()] = Some(true));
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
            || !is_count && is_below_gap[node.index()]
    };
    // A call counts on its own frame, and any other cost wherever the frame is on the stack.
    let wanted_values = |is_wanted: &dyn Fn(NodeId) -> bool| {
        let mut is_inside: Vec<bool> = Vec::with_capacity(values.len());
        for node in view.node_ids() {
            let is_below = !is_count && view.stacks[node].parent.is_some_and(|parent| is_inside[parent.index()]);
            is_inside.push(is_below || is_wanted(node));
        }
        Vec::from_iter(values.iter().zip(is_inside).map(|(&value, is_inside)| if is_inside { value } else { 0 }))
    };
    let cost = |is_wanted: &dyn Fn(NodeId) -> bool| sum(wanted_values(is_wanted));
    let amount = cost(&is_sure);
    let worst = pattern.has_wildcard().then(|| {
        let costs = view.function_costs(values);
        let amounts = Vec::from_iter(costs.iter().map(|cost| if is_count { cost.own } else { cost.total }));
        let matched = view.function_ids().filter(|function| matches[function.index()] == Some(true));
        let worst = matched.max_by_key(|function| amounts[function.index()])?;
        Some((text::shorten(view.name(worst), 100), amounts[worst.index()]))
    });
    let missing = cost(&is_possible).saturating_sub(amount);
    let worst_part = worst_part(view, tag, &wanted_values(&is_sure));
    Reading {
        metric,
        amount,
        is_matched: view.node_ids().any(is_sure),
        missing,
        worst: worst.flatten(),
        worst_part,
        timing: None,
    }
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
