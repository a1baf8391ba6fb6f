//! A snapshot of the heap, as a tree of its largest paths or as a table of classes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use anyhow::{Context, Result};
use prof_profile::Metric;
use prof_profile::heap::shared_name;
use serde_json::{Value, json};

use super::ranking::Order;
use super::{Body, Top};
use crate::analysis::heap::{self, ClassRow, Path, Paths, short};
use crate::output::{self, DIM};
use crate::text;
use crate::view::{View, how_to_record};

fn paths(top: &Top) -> Result<Paths> {
    let remedy = how_to_record(Metric::Retained);
    Paths::new(top.view).with_context(|| format!("this profile has no snapshot of the heap. {remedy}"))
}

/// The largest paths, each below its parent.
pub struct Tree {
    pub paths: Paths,
    /// Ids of paths, in the order of the lines.
    shown: Vec<usize>,
}

impl Tree {
    pub(super) fn new(top: &Top) -> Result<Self> {
        Ok(Self::of(paths(top)?, top.metric, top.limit))
    }

    pub fn of(paths: Paths, metric: Metric, limit: usize) -> Self {
        let weighed = |&id: &usize| {
            let total = paths.nodes[id].total;
            (if metric == Metric::Values { total.values } else { total.bytes }, Reverse(id))
        };
        let mut is_shown = vec![false; paths.nodes.len()];
        let mut candidates = BinaryHeap::from_iter(paths.nodes[0].children.iter().map(weighed));
        for _ in 0..limit {
            let Some((1.., Reverse(id))) = candidates.pop() else { break };
            is_shown[id] = true;
            candidates.extend(paths.nodes[id].children.iter().map(weighed));
        }
        Self { shown: paths.below(0).filter(|&id| is_shown[id]).collect(), paths }
    }

    /// `sign` goes before each amount.
    pub fn table(&self, view: &View, title: &str, sign: &str) -> String {
        let whole = self.paths.total().bytes;
        let rows = self.shown.iter().map(|&id| {
            let path = &self.paths.nodes[id];
            let indent = " ".repeat(self.paths.steps(id).len() - 1);
            let main_type = path.types.iter().find(|(_, size)| size.values > 0);
            let content = main_type.map(|(name, size)| format!("{sign}{} {}", text::count(size.values), short(name)));
            let origin = path.origins.iter().max_by_key(|origin| origin.1).map(|&(frame, _)| view.stacks[frame]);
            let place = match origin.map(|frame| view.location(frame.function, frame.line)) {
                Some(place) if !place.is_empty() => format!("allocated at {place}"),
                _ => path.function.map(|function| view.location(function, 0)).unwrap_or_default(),
            };
            let (bytes, share) = (text::bytes(path.total.bytes), text::percent(path.total.bytes, whole));
            let step = format!("{indent}{}", marked(path));
            vec![format!("{sign}{bytes}"), share, step, content.unwrap_or_default(), place]
        });
        output::table(&[&format!(">{title}"), ">", "path", "values there", "where"], rows)
    }

    pub fn rows_json(&self, view: &View) -> Value {
        let row = |&id: &usize| {
            let path = &self.paths.nodes[id];
            let types =
                path.types.iter().map(|(name, size)| json!({"name": name, "self": size.bytes, "count": size.values}));
            let origins = path.origins.iter().map(|&(frame, bytes)| {
                let frame = view.stacks[frame];
                json!({"file": view.path(frame.function), "line": frame.line, "self": bytes})
            });
            json!({
                "name": path.name,
                "path": self.paths.names(id),
                "shared": path.is_shared,
                "shared_with": path.with,
                "file": path.function.and_then(|function| view.path(function)),
                "line": path.function.map(|function| view.stacks[function].line).filter(|&line| line != 0),
                "self": path.own().bytes,
                "total": path.total.bytes,
                "count": path.own().values,
                "values": path.total.values,
                "types": types.collect::<Value>(),
                "origins": origins.collect::<Value>(),
            })
        };
        self.shown.iter().map(row).collect()
    }
}

fn marked(path: &Path) -> String {
    let (name, with) = (short(&path.name), path.with.as_deref().map(short));
    if path.is_shared { text::safe(shared_name(name.as_bytes(), with.map(str::as_bytes))) } else { name.to_owned() }
}

impl Body for Tree {
    fn text(&self, top: &Top) -> String {
        let left_out = self.paths.nodes.iter().skip(1).filter(|path| path.total.bytes > 0).count() - self.shown.len();
        self.table(top.view, "retained", "") + &ending(&self.paths, left_out, "smaller paths")
    }

    fn json(&self, top: &Top) -> Value {
        json!({"snapshots": self.paths.snapshots, "rows": self.rows_json(top.view)})
    }
}

fn ending(paths: &Paths, left_out: usize, what: &str) -> String {
    let more = (left_out > 0).then(|| format!("{DIM}… and {} {what}{DIM:#}\n", text::count(left_out as u64)));
    let mean =
        (paths.snapshots > 1).then(|| format!("{DIM}Sizes are means of {} snapshots.{DIM:#}\n", paths.snapshots));
    more.into_iter().chain(mean).collect()
}

pub struct Classes {
    paths: Paths,
    rows: Vec<ClassRow>,
    left_out: usize,
}

impl Classes {
    pub(super) fn new(top: &Top, order: Order) -> Result<Self> {
        let paths = paths(top)?;
        let mut rows = heap::by_class(&paths);
        let key = |row: &ClassRow| match order {
            _ if top.metric == Metric::Values => row.count,
            Order::Own => row.own,
            Order::Total => row.total,
            Order::Count => row.count,
        };
        rows.sort_unstable_by(|a, b| (key(b), &a.name).cmp(&(key(a), &b.name)));
        let left_out = rows.len().saturating_sub(top.limit);
        rows.truncate(top.limit);
        Ok(Self { paths, rows, left_out })
    }
}

impl Body for Classes {
    fn text(&self, _: &Top) -> String {
        let cells = |bytes| [text::bytes(bytes), text::percent(bytes, self.paths.total().bytes)];
        let rows = self.rows.iter().map(|row| {
            let count = if row.count > 0 { text::count(row.count) } else { String::new() };
            [cells(row.own), cells(row.total), [count, row.name.clone()]].concat()
        });
        let table = output::table(&[">self retained", ">", ">total", ">", ">count", "class"], rows);
        table + &ending(&self.paths, self.left_out, "more")
    }

    fn json(&self, _: &Top) -> Value {
        let row = |row: &ClassRow| json!({"name": row.name, "self": row.own, "total": row.total, "count": row.count});
        json!({"snapshots": self.paths.snapshots, "rows": self.rows.iter().map(row).collect::<Value>()})
    }
}
