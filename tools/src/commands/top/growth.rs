//! `--growth`: the stacks that keep ever more memory.

use anyhow::{Context, Result};
use prof_profile::NodeId;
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
        let mut rows: Vec<(NodeId, u64)> =
            top.view.node_ids().zip(rates.iter().map(|&rate| rate.round() as u64)).collect();
        // What holds nothing now has leaked nothing.
        rows.retain(|&(node, rate)| rate > 0 && top.values[node.index()] > 0);
        rows.sort_by_key(|&(_, rate)| std::cmp::Reverse(rate));
        rows.truncate(top.limit);
        Ok(Self { net: rates.iter().sum(), rows })
    }
}

impl Body for Growth {
    fn text(&self, top: &Top) -> String {
        let Some(&(_, fastest)) = self.rows.first() else { return "No stack's live memory grows.\n".into() };
        let (net, held) = (text::bytes(self.net.abs() as u64), text::bytes(top.total));
        let trend = if self.net < 0.0 { "shrinks" } else { "grows" };
        let stacks = self.rows.iter().filter(|&&(_, rate)| rate >= fastest / 100).map(|&(node, rate)| {
            let (rate, held) = (text::bytes(rate), text::bytes(top.values[node.index()]));
            stack_text(top.view, node, &format!("{rate:>10}/min {held:>10} held  "))
        });
        format!("Live memory is {held}, and {trend} by {net} a minute.\n\n{}", stacks.collect::<String>())
    }

    fn json(&self, top: &Top) -> Value {
        let row = |&(node, rate): &(NodeId, u64)| json!({"bytes_per_minute": rate, "live": top.values[node.index()], "stack": stack_json(top.view, node)});
        json!({"bytes_per_minute": self.net as i64, "rows": self.rows.iter().map(row).collect::<Value>()})
    }
}
