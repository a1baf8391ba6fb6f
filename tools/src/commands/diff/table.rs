//! The comparison by function, as text and as JSON.

use prof_profile::Metric;
use serde_json::{Value, json};

use super::change::{Change, mean};
use super::{Comparison, Pair};
use crate::output::{self, BAD, BOLD, DIM, GOOD};
use crate::text::{self, Unit};

struct Row {
    pair: Pair,
    own: Change,
    total: Change,
    calls: Option<Change>,
}

/// The greatest changes in a function's own cost first, and those within noise last.
fn rows(comparison: &Comparison) -> Vec<Row> {
    let costs = comparison.sides.each_ref().map(|side| side.view.function_costs(side.values));
    let [calls_before, calls_after] = comparison.sides.each_ref().map(|side| side.view.function_calls());
    let calls = calls_before.zip(calls_after).map(<[_; 2]>::from);
    let row = |&pair: &Pair| {
        let cost = [0, 1].map(|side| pair[side].map(|id| costs[side][id.index()]).unwrap_or_default());
        let calls = calls.as_ref().map(|calls| [0, 1].map(|side| pair[side].map_or(0, |id| calls[side][id.index()])));
        Row {
            pair,
            own: comparison.change(cost.map(|cost| cost.own)),
            total: comparison.change(cost.map(|cost| cost.total)),
            calls: calls.map(|calls| Change { noise: 0.0, ..comparison.change(calls) }),
        }
    };
    let mut rows: Vec<Row> = comparison.pairs.iter().map(row).collect();
    rows.retain(|row| row.total.before + row.total.after > 0.0);
    let size = |row: &Row| row.own.difference().abs();
    rows.sort_by(|a, b| a.own.is_noise().cmp(&b.own.is_noise()).then(size(b).total_cmp(&size(a))));
    rows
}

pub fn text(comparison: &Comparison, limit: usize) -> String {
    let (metric, whole) = (comparison.metric, comparison.whole());
    let [before, after] = comparison.sides.each_ref().map(|side| side.view.title());
    let mut text = format!(
        "before: {before}\nafter:  {after}\n{BOLD}{}{}: {} ({}, {}{}){BOLD:#}\n",
        text::metric(metric),
        if comparison.is_per_request() { " per request" } else { "" },
        whole.both(metric),
        whole.absolute(metric),
        whole.relative(),
        if whole.is_noise() { ", within noise" } else { "" },
    );
    let rows = rows(comparison);
    let [worse, better] = if Unit::of(metric) == Unit::Nanoseconds { ["Slower", "Faster"] } else { ["More", "Less"] };
    let mut has_noise = false;
    for (title, style, sign) in [(worse, BAD, 1.0), (better, GOOD, -1.0)] {
        let shown: Vec<&Row> = rows.iter().filter(|row| row.own.difference() * sign > 0.0).take(limit).collect();
        has_noise |= shown.iter().any(|row| row.own.is_noise() || row.total.is_noise());
        if !shown.is_empty() {
            text += &format!("\n{style}{title}{style:#}\n{}", table(comparison, &shown));
        }
    }
    if rows.iter().all(|row| row.own.difference() == 0.0) {
        text += "\nNo function's cost has changed.\n";
    } else if has_noise {
        text += &format!("\n{DIM}~ is within sampling noise. Longer or more runs tell smaller changes apart.{DIM:#}\n");
    }
    text
}

fn table(comparison: &Comparison, rows: &[&Row]) -> String {
    let metric = comparison.metric;
    let has_calls = metric != Metric::Calls && rows.iter().any(|row| row.calls.is_some());
    let mut titles = vec![">self", ">", ">before", ">after", ">total"];
    titles.extend(has_calls.then_some(">calls"));
    titles.extend(["function", "where"]);
    let marked = |change: Change| format!("{}{}", if change.is_noise() { "~ " } else { "" }, change.absolute(metric));
    let cells = |&&Row { pair, own, total, calls }: &&Row| {
        let (view, id) = comparison.latest(pair);
        let mut cells = vec![marked(own), own.relative(), mean(metric, own.before), mean(metric, own.after)];
        cells.push(marked(total));
        cells.extend(calls.filter(|_| has_calls).map(|calls| calls.both(Metric::Calls)));
        cells.extend([view.short_name(id).into(), view.location(id, 0)]);
        cells
    };
    output::table(&titles, rows.iter().map(cells))
}

pub fn json(comparison: &Comparison, limit: usize) -> Value {
    let change = |change: Change| {
        let Change { before, after, noise } = change;
        json!({"before": before, "after": after, "noise": noise, "within_noise": change.is_noise()})
    };
    let row = |row: &Row| {
        let (view, id) = comparison.latest(row.pair);
        json!({
            "name": view.name(id),
            "file": view.path(id),
            "line": Some(view.stacks[id].line).filter(|&line| line != 0),
            "self": change(row.own),
            "total": change(row.total),
            "calls": row.calls.map(change),
        })
    };
    json!({
        "metric": comparison.metric.name(),
        "unit": Unit::of(comparison.metric).name(),
        "profiles": comparison.sides.each_ref().map(|side| side.view.runs.len()),
        "total": change(comparison.whole()),
        "rows": rows(comparison).iter().take(limit).map(row).collect::<Value>(),
        "warnings": comparison.warnings(),
    })
}
