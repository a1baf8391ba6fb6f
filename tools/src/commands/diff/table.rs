//! The comparison as text and as JSON.

use prof_profile::Metric;
use serde_json::{Value, json};

use crate::compare::{Change, Comparison, Outcome, Row, mean};
use crate::output::{self, BAD, BOLD, DIM, GOOD};
use crate::text::{self, Unit};

pub fn text(comparison: &Comparison, limit: usize) -> String {
    let (metric, outcome) = (comparison.metric, &comparison.outcome);
    let (total, [before, after]) = (outcome.total, &outcome.sides);
    let [first, second] = comparison.side_names();
    let remark = match outcome.has_enough_runs {
        false => ", perhaps by chance",
        true if !total.is_real && total.difference() != 0.0 => ", within noise",
        true => "",
    };
    let width = first.len().max(second.len()) + 1;
    let mut text = format!(
        "{BOLD}{}{BOLD:#}\n\n{:width$} {}\n{:width$} {}\n{}{}: {} ({}, {}{remark})\n",
        outcome.verdict,
        format!("{first}:"),
        before.title,
        format!("{second}:"),
        after.title,
        text::metric(metric),
        comparison.per(),
        total.both(metric),
        total.absolute(metric),
        total.relative(),
    );
    text.extend(outcome.notes.iter().map(|note| format!("{note}\n")));
    text += &changes(comparison, limit);
    text += &endpoints(comparison, limit);
    // Without a verdict, the differences may still help someone who knows what to expect. Exact ones always do.
    if !outcome.has_enough_runs {
        text += &own_costs(comparison, "The largest differences in own cost, which may be chance", |_| true, limit);
    } else if Unit::of(metric) != Unit::Nanoseconds {
        text += &own_costs(comparison, "By own cost", |row| row.own.is_real, limit);
    }
    text
}

fn cells(metric: Metric, change: Change) -> Vec<String> {
    vec![change.absolute(metric), change.relative(), mean(metric, change.before), mean(metric, change.after)]
}

fn titles(comparison: &Comparison, rest: &[&str]) -> Vec<String> {
    let amounts = ["change", ""].into_iter().chain(comparison.side_names()).map(|title| format!(">{title}"));
    amounts.chain(rest.iter().map(|&title| title.to_owned())).collect()
}

fn changes(comparison: &Comparison, limit: usize) -> String {
    let (metric, outcome) = (comparison.metric, &comparison.outcome);
    let [worse, better] = if Unit::of(metric) == Unit::Nanoseconds { ["Slower", "Faster"] } else { ["More", "Less"] };
    let has_endpoints = outcome.endpoints.len() > 1;
    let titles = titles(comparison, &["function", "where", "through", "endpoint"][..3 + usize::from(has_endpoints)]);
    let mut text = String::new();
    for (title, style, sign) in [(worse, BAD, 1.0), (better, GOOD, -1.0)] {
        let shown = outcome.changes.iter().filter(|named| named.change().difference() * sign > 0.0).take(limit);
        let rows = Vec::from_iter(shown.map(|named| {
            let mut cells = cells(metric, named.change());
            let through = text::nearby(named.through.as_deref().unwrap_or_default());
            cells.extend([text::nearby(&named.name).to_owned(), named.place(), through.to_owned()]);
            cells.extend(has_endpoints.then(|| named.endpoint.clone().unwrap_or_else(|| "(all)".into())));
            cells
        }));
        if !rows.is_empty() {
            text += &format!("\n{style}{title}{style:#}\n{}", output::table(&titles, rows));
        }
    }
    text
}

fn endpoints(comparison: &Comparison, limit: usize) -> String {
    let endpoints = &comparison.outcome.endpoints;
    let rows = Vec::from_iter(endpoints.iter().filter_map(|endpoint| {
        let change = Change { before: endpoint.before?, after: endpoint.after?, ..Change::default() };
        let mut cells = cells(comparison.metric, change);
        if !endpoint.real {
            cells[0].insert_str(0, "~ ");
        }
        cells.extend([endpoint.requests.map(text::count).join(" → "), endpoint.name.clone()]);
        Some(cells)
    }));
    if endpoints.len() < 2 || rows.is_empty() {
        return String::new();
    }
    let table = output::table(&titles(comparison, &[">requests", "endpoint"]), rows.into_iter().take(limit));
    format!("\n{BOLD}Endpoints{BOLD:#} {DIM}(~ is within noise){DIM:#}\n{table}")
}

fn own_costs(comparison: &Comparison, title: &str, is_shown: impl Fn(&Row) -> bool, limit: usize) -> String {
    let mut rows = comparison.rows();
    rows.retain(|row| row.own.difference() != 0.0 && is_shown(row));
    rows.truncate(limit);
    if rows.is_empty() {
        return String::new();
    }
    let metric = comparison.metric;
    let has_calls = metric != Metric::Calls && rows.iter().any(|row| row.calls.is_some());
    let titles = titles(comparison, &[">calls", "function", "where"][usize::from(!has_calls)..]);
    let row = |row: &Row| {
        let (view, id) = comparison.latest(row.function);
        let mut cells = cells(metric, row.own);
        if !row.own.is_real {
            cells[0].insert_str(0, "~ ");
        }
        cells.extend(row.calls.filter(|_| has_calls).map(|calls| calls.both(Metric::Calls)));
        cells.extend([view.short_name(id).into(), view.location(id, 0)]);
        cells
    };
    format!("\n{BOLD}{title}{BOLD:#}\n{}", output::table(&titles, rows.iter().map(row)))
}

pub fn json(comparison: &Comparison, limit: usize) -> Value {
    let change = |change @ Change { before, after, is_real, .. }: Change| {
        // What is not real lies within the noise, which is more than the standard errors alone say.
        let noise = if is_real { change.noise } else { change.noise.max(change.difference().abs()) };
        json!({"before": before, "after": after, "noise": noise, "within_noise": !is_real && noise > 0.0})
    };
    let row = |row: &Row| {
        let (view, id) = comparison.latest(row.function);
        json!({
            "name": view.name(id),
            "file": view.path(id),
            "line": Some(view.stacks[id].line).filter(|&line| line != 0),
            "self": change(row.own),
            "total": change(row.total),
            "calls": row.calls.map(change),
        })
    };
    let Outcome { metric, unit, sides, total, has_enough_runs, verdict, changes, endpoints, notes, warnings, .. } =
        &comparison.outcome;
    let changes = changes.iter().map(|it| {
        json!({
            "name": it.name, "endpoint": it.endpoint, "file": it.file, "line": it.line, "through": it.through,
            "before": it.before, "after": it.after,
        })
    });
    json!({
        "metric": metric,
        "unit": unit,
        "verdict": verdict,
        "enough_runs": has_enough_runs,
        "profiles": sides.each_ref().map(|side| side.profiles),
        "requests": sides.each_ref().map(|side| side.requests),
        "total": change(*total),
        "changes": changes.take(limit).collect::<Value>(),
        "endpoints": endpoints,
        "rows": comparison.rows().iter().take(limit).map(row).collect::<Value>(),
        "notes": notes,
        "warnings": warnings,
    })
}
