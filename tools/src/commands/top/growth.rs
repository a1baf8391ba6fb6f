//! `--growth`: the stacks that keep ever more memory.

use anyhow::{Context, Result};
use prof_profile::{Metric, NodeId};
use serde_json::{Value, json};

use super::{Body, Top, stack_json, stack_text};
use crate::text;

pub struct Growth {
    /// Bytes per minute.
    net: f64,
    rows: Vec<(NodeId, u64)>,
}

impl Growth {
    pub fn new(top: &Top) -> Result<Self> {
        let rates = top.view.growth().context(
            "growth needs live memory at two moments or more, and alloc mode records it about once a second. \
             Let the program run for longer.",
        )?;
        // The processes of one run grow side by side, and separate runs one after the other.
        let runs = top.analysis.basis.count_of(Metric::Live) as f64;
        // What holds nothing now has leaked nothing.
        let held = top.view.node_ids().zip(rates).filter(|(node, _)| top.values[node.index()] > 0);
        let rates = Vec::from_iter(held.map(|(node, rate)| (node, rate / runs)));
        let mut rows = Vec::from_iter(rates.iter().map(|&(node, rate)| (node, rate.round() as u64)));
        rows.retain(|&(_, rate)| rate > 0);
        rows.sort_by_key(|&(_, rate)| std::cmp::Reverse(rate));
        rows.truncate(top.limit);
        Ok(Self { net: rates.iter().map(|(_, rate)| rate).sum(), rows })
    }
}

impl Body for Growth {
    fn text(&self, top: &Top) -> String {
        let Some(&(_, fastest)) = self.rows.first() else { return "No stack's live memory grows.\n".into() };
        let (net, held) = (text::bytes(self.net.abs() as u64), top.analysis.basis.mean(Metric::Live, top.total));
        let trend = if self.net < 0.0 { "shrinks" } else { "grows" };
        let shown = self.rows.iter().filter(|&&(_, rate)| rate >= fastest / 100);
        let stacks = shown.clone().map(|&(node, rate)| {
            let (rate, held) =
                (text::bytes(rate), top.values[node.index()] / top.analysis.basis.count_of(Metric::Live));
            stack_text(top.view, node, &format!("{rate:>10}/min {:>10} held  ", text::bytes(held)))
        });
        let mut text =
            format!("Live memory is {held}, and {trend} by {net} a minute.\n\n{}", stacks.collect::<String>());
        let rest = self.net - shown.map(|&(_, rate)| rate as f64).sum::<f64>();
        if rest.abs() >= fastest as f64 / 100.0 {
            let trend = if rest < 0.0 { "shrink" } else { "grow" };
            text += &format!("All other stacks together {trend} by {} a minute.\n", text::bytes(rest.abs() as u64));
        }
        text
    }

    fn json(&self, top: &Top) -> Value {
        let row = |&(node, rate): &(NodeId, u64)| json!({"bytes_per_minute": rate, "live": top.values[node.index()], "stack": stack_json(top.view, node)});
        json!({"bytes_per_minute": self.net as i64, "rows": self.rows.iter().map(row).collect::<Value>()})
    }
}
