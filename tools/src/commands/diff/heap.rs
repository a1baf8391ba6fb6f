//! The paths that have grown between two snapshots of the heap. Snapshots are exact, so one on each side is enough.

use anyhow::Result;
use prof_profile::{Metric, Mode, read};
use serde_json::{Value, json};

use crate::analysis::Finding;
use crate::analysis::findings::growing_holders;
use crate::analysis::heap::Paths;
use crate::commands::top::HeapTree;
use crate::compare::Input;
use crate::output::BOLD;
use crate::select::{self, Source};
use crate::text;
use crate::view::{Shape, View};

/// Both sides' views, if the question is about their snapshots: by the metric, or as they are nothing else.
pub fn snapshots(sides: &[Input; 2], shape: &Shape, metric: Option<Metric>) -> Result<Option<[View; 2]>> {
    let is_snapshot = |source: &Source| read::summary(&source.path).is_ok_and(|(it, _)| it.mode() == Mode::Heap);
    if !metric.map_or_else(|| sides.iter().flat_map(|it| &it.sources).all(is_snapshot), |it| it == Metric::Retained) {
        return Ok(None);
    }
    let [before, after] = sides.each_ref().map(|side| View::new(select::merge(&side.sources)?, shape));
    Ok(Some([before?, after?]))
}

pub struct HeapGrowth<'a> {
    after: &'a View,
    /// The memory in use on each side.
    used: [u64; 2],
    /// Each with the id of its path.
    findings: Vec<(usize, Finding)>,
    tree: HeapTree,
}

impl<'a> HeapGrowth<'a> {
    /// `None` unless both sides have a snapshot. `limit` is the number of paths in the table.
    pub fn new(before: &View, after: &'a View, limit: usize) -> Option<Self> {
        let used = [Paths::new(before)?.total().bytes, Paths::new(after)?.total().bytes];
        let paths = Paths::growth(before, after)?;
        let findings = growing_holders(after, &paths);
        Some(Self { after, used, findings, tree: HeapTree::of(paths, Metric::Retained, limit) })
    }

    pub fn text(&self) -> String {
        let [before, after] = self.used.map(text::bytes);
        let mut blocks = vec![format!("{BOLD}Memory in use went from {before} to {after}.{BOLD:#}\n")];
        blocks.extend(self.findings.iter().zip(1..).map(|((_, Finding { title, evidence, remedy, .. }), number)| {
            format!("{BOLD}{number}. {title}{BOLD:#}\n   {evidence}\n   Try: {remedy}\n")
        }));
        blocks.push(match self.findings.is_empty() {
            true => "No path has grown by much.\n".into(),
            false => self.tree.table(self.after, "growth", "+"),
        });
        blocks.join("\n")
    }

    pub fn json(&self) -> Value {
        let paths = &self.tree.paths;
        let change = |(id, finding): &(usize, Finding)| {
            let (path, place) = (&paths.nodes[*id], finding.place.as_ref());
            json!({
                "name": path.name,
                "path": paths.names(*id),
                "before": path.earlier_bytes,
                "after": path.earlier_bytes.saturating_add(path.total.bytes),
                "text": format!("{} {}", finding.evidence, finding.remedy),
                "file": place.and_then(|place| place.file.as_ref()),
                "line": place.and_then(|place| place.line),
            })
        };
        json!({
            "metric": "retained",
            "unit": "bytes",
            "before": self.used[0],
            "after": self.used[1],
            "changes": self.findings.iter().map(change).collect::<Value>(),
            "growth": self.tree.rows_json(self.after),
        })
    }
}
