//! `--function`: who calls it, and what it calls.

use std::cmp::Reverse;

use anyhow::Result;
use prof_profile::FunctionId;
use serde_json::{Value, json};

use super::{Body, Top, function_json, joined};
use crate::output::{self, BOLD, DIM};
use crate::pattern::Pattern;
use crate::text;
use crate::view::{Cost, Relative, sum};

/// Of the functions that a pattern matches, the costliest are shown.
const MAX_FUNCTIONS: usize = 10;

pub struct Relatives {
    families: Vec<Family>,
    left_out: usize,
}

struct Family {
    function: FunctionId,
    cost: Cost,
    /// How much the total may lack, where stacks lack callers.
    missing: u64,
    calls: Option<u64>,
    callers: Vec<Relative>,
    callees: Vec<Relative>,
}

impl Relatives {
    pub fn new(top: &Top, pattern: &Pattern) -> Result<Self> {
        let view = top.view;
        let (costs, calls) = (view.function_costs(top.values), view.function_calls());
        let mut found = pattern.find(view)?;
        found.sort_by_key(|function| Reverse(costs[function.index()].total));
        let gaps = view.notable_gap_values(top.values).map(|gaps| (view.function_costs(&gaps), sum(gaps)));
        let family = |&function: &FunctionId| {
            let [mut callers, mut callees] = view.relatives(top.values, function);
            callers.truncate(top.limit);
            callees.truncate(top.limit);
            let calls = calls.as_ref().map(|calls| calls[function.index()]);
            let missing = gaps.as_ref().map_or(0, |(seen, all)| all.saturating_sub(seen[function.index()].total));
            Family { function, cost: costs[function.index()], missing, calls, callers, callees }
        };
        let families = found.iter().take(MAX_FUNCTIONS).map(family).collect();
        Ok(Self { families, left_out: found.len().saturating_sub(MAX_FUNCTIONS) })
    }
}

impl Family {
    fn text(&self, top: &Top) -> String {
        let view = top.view;
        let ([own, own_share], [total, share]) = (top.cells(self.cost.own), top.cells(self.cost.total));
        let (name, place) = (view.short_name(self.function), view.location(self.function, 0));
        let at_least = top.at_least(self.missing);
        let mut text =
            format!("{BOLD}{name}{BOLD:#}  {place}\nself {own} ({own_share}), total {at_least}{total} ({share})");
        if let Some(calls) = self.calls.filter(|&calls| calls > 0) {
            text += &format!(", {}", text::plural(calls as usize, "call"));
            if top.has_calls_of_all_runs() {
                text += &format!(", {at_least}{} per call", text::amount(top.metric, self.cost.total / calls));
            }
        }
        text += "\n";
        for (title, relatives, are_callers) in [("caller", &self.callers, true), ("callee", &self.callees, false)] {
            let mut titles = vec![format!(">{}", top.metric.name()), ">".into()];
            titles.extend(self.calls.map(|_| ">calls".into()));
            titles.extend([title.into(), if view.has_lines() { "called at" } else { "where" }.into()]);
            let rows = relatives.iter().map(|relative| {
                let mut cells = vec![text::amount(top.metric, relative.amount)];
                cells.push(text::percent(relative.amount, self.cost.total));
                cells.extend(relative.calls.map(text::count));
                let holder = if are_callers || relative.line == 0 { relative.function } else { self.function };
                cells.extend([view.short_name(relative.function).into(), view.location(holder, relative.line)]);
                cells
            });
            if !relatives.is_empty() {
                text += &format!("\n{}", output::table(&titles, rows));
            }
        }
        text
    }

    fn json(&self, top: &Top) -> Value {
        let describe = |id: FunctionId| function_json(top.view, id, top.view.stacks[id].line);
        let list = |relatives: &[Relative]| -> Value {
            let one = |&Relative { function, line, amount, calls }| {
                let call_line = (line != 0).then_some(line);
                joined(describe(function), json!({"total": amount, "calls": calls, "call_line": call_line}))
            };
            relatives.iter().map(one).collect()
        };
        let (Cost { own, total }, callers, callees) = (self.cost, list(&self.callers), list(&self.callees));
        let rest = json!({"self": own, "total": total, "calls": self.calls, "callers": callers, "callees": callees});
        joined(joined(describe(self.function), rest), super::upper_bound_json(total, self.missing))
    }
}

impl Body for Relatives {
    fn text(&self, top: &Top) -> String {
        let mut parts: Vec<String> = self.families.iter().map(|family| family.text(top)).collect();
        parts.extend((self.left_out > 0).then(|| format!("{DIM}… and {} more that match{DIM:#}\n", self.left_out)));
        parts.join("\n")
    }

    fn json(&self, top: &Top) -> Value {
        json!({"rows": self.families.iter().map(|family| family.json(top)).collect::<Value>()})
    }
}
