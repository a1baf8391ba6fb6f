//! Reading one side of a comparison, so that each request's own costs stay known.

use std::rc::Rc;

use anyhow::{Context, Result};
use prof_profile::rollup::{Amount, Lot};
use prof_profile::{Metric, Mode, NodeId, Profile, Summary, Timeline};

use super::judge::{Cost, Unit};
use crate::analysis::{Activity, Analysis, TimeSplit};
use crate::pattern::Pattern;
use crate::select::{FairShare, Source, each_recording};
use crate::text;
use crate::view::{Filters, Shape, View, sum};

/// Some files, and what to call them.
pub struct Input {
    pub label: String,
    pub sources: Vec<Source>,
}

/// A merge whose lots are still known.
pub(super) struct Merged {
    pub label: String,
    pub view: View,
    pub lots: Vec<Lot>,
    pub note: Option<String>,
}

impl Merged {
    /// The filters are not applied yet.
    pub fn read(Input { label, sources }: Input, shape: &Shape) -> Result<Self> {
        let FairShare { sources, note } = FairShare::of(sources);
        let (mut profile, mut lots) = (Profile::default(), Vec::new());
        let read = each_recording(&sources, |_, recording| {
            lots.extend(profile.add_by_lot(recording));
            profile.runs.last_mut().into_iter().for_each(|run| run.timeline = Timeline::default());
            Ok(())
        });
        let view = read.and_then(|()| View::new(profile, &Shape { filters: Filters::default(), ..shape.clone() }));
        Ok(Self { view: view.with_context(|| label.clone())?, label, lots, note })
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.view.warnings().into_iter().chain(self.note.clone())
    }
}

/// Applies the filters to each side. A pattern need match on one side only, as a change may add or remove a function.
pub(super) fn filter(sides: &mut [Merged], filters: &Filters) -> Result<()> {
    let is_nowhere = |pattern: &&Pattern| sides.iter().all(|side| pattern.find(&side.view).is_err());
    let complaint = |pattern: &Pattern| pattern.find(&sides.last()?.view).err();
    if let Some(error) = filters.focus.iter().find(is_nowhere).and_then(complaint) {
        return Err(error);
    }
    filters.hide.iter().filter(is_nowhere).filter_map(complaint).for_each(|error| warning!("--hide: {error}"));
    for side in sides {
        let mut own = filters.clone();
        for patterns in [&mut own.focus, &mut own.hide] {
            patterns.retain(|pattern| pattern.find(&side.view).is_ok());
        }
        own.apply(&mut side.view)?;
        if own.focus.is_empty() && !filters.focus.is_empty() {
            side.lots.iter_mut().for_each(|lot| lot.amounts.clear());
        }
    }
    Ok(())
}

/// One request, or a lot of them, in the compared metric.
pub(super) struct Requests {
    pub endpoint: Rc<str>,
    pub unit: Unit,
    /// The cost of the requests as a whole. For a time it is measured, and does not rest on samples.
    pub whole: Cost,
    /// Each stack's own cost.
    pub costs: Vec<(NodeId, Cost)>,
    pub calls: Vec<(NodeId, f64)>,
}

pub(super) struct Side {
    pub label: String,
    pub view: Rc<View>,
    pub lots: Vec<Requests>,
    /// For each node, the frame that is blamed for it.
    pub blamed: Vec<NodeId>,
    /// For each node, whether that frame is the user's.
    pub is_users: Vec<bool>,
    pub grain: f64,
    pub starvation: f64,
}

impl Side {
    /// `is_focused` says that the stacks are only a part of each request.
    pub fn new(label: String, view: Rc<View>, lots: Vec<Lot>, metric: Metric, is_focused: bool) -> Self {
        let analysis = Analysis::new(&view);
        let starvation = starvation(&view, &analysis.activities, metric);
        let has_cpu = view.values(Metric::Cpu).is_some();
        let endpoints =
            Vec::from_iter(view.summaries().map(|summary| Rc::<str>::from(text::safe(&*summary.endpoint()))));
        let cost = |amount, cpu, may_block| Cost::of(metric, amount, cpu, may_block, starvation);
        let requests = |mut lot: Lot| {
            lot.amounts.retain_mut(|it| view.node_for(it.node, it.metric).map(|node| it.node = node).is_some());
            lot.amounts.sort_unstable_by_key(|amount| amount.node);
            let (mut costs, mut calls, mut total) = (Vec::new(), Vec::new(), Cost::default());
            for amounts in lot.amounts.chunk_by(|a, b| a.node == b.node) {
                let node = amounts[0].node;
                let of =
                    |metric| amounts.iter().filter(|it: &&Amount| it.metric == metric).map(|it| it.value as f64).sum();
                let may_block = analysis.activities[node.index()] == Activity::MayBlock;
                let own = cost(of(metric), of(if has_cpu { Metric::Cpu } else { Metric::Wall }), may_block);
                total.add(own);
                costs.extend((own.amount > 0.0 || own.computing > 0.0).then_some((node, own)));
                calls.extend(Some((node, of(Metric::Calls))).filter(|&(_, calls)| calls > 0.0));
            }
            let whole = match metric {
                Metric::Wall if !is_focused => cost(lot.duration_ns as f64, lot.cpu_ns as f64, true),
                Metric::Cpu if !is_focused => cost(lot.cpu_ns as f64, 0.0, false),
                _ => total,
            };
            let unit =
                Unit { requests: lot.requests as f64, total, weight: 1.0, rate: rate(&view.runs[lot.run].summary) };
            Requests { endpoint: Rc::clone(&endpoints[lot.run]), unit, whole, costs, calls }
        };
        let lots = lots.into_iter().map(requests).collect();
        let blamed = view.node_ids().map(|node| analysis.blame.of(node)).collect();
        let is_users = view.node_ids().map(|node| analysis.blame.own(node).is_some()).collect();
        Self { label, lots, blamed, is_users, grain: grain(&view, metric), starvation, view: Rc::clone(&view) }
    }

    pub fn requests(&self) -> u64 {
        self.lots.iter().map(|lot| lot.unit.requests).sum::<f64>() as u64
    }

    /// The frame that is to blame next, above one that is to blame. Above the user's, that is only the user's.
    pub fn next_blamed(&self, node: NodeId) -> Option<NodeId> {
        let parent = self.view.stacks[node].parent?;
        (self.is_users[parent.index()] == self.is_users[node.index()]).then(|| self.blamed[parent.index()])
    }
}

/// See [`Cost::of`]. Code that cannot block shows it. Where there is little of that, a few samples would decide, so
/// the estimate is drawn towards 0.
pub(super) fn starvation(view: &View, activities: &[Activity], metric: Metric) -> f64 {
    let cpu = view.values(Metric::Cpu).unwrap_or_default().iter().zip(activities);
    let computing = sum(cpu.filter(|&(_, &activity)| activity == Activity::CannotBlock).map(|(&cpu, _)| cpu));
    let base = computing.max(view.total(Metric::Wall) / 10).max(1);
    if metric == Metric::Cpu { 0.0 } else { TimeSplit::of(view, activities).starved as f64 / base as f64 }
}

/// See [`Unit::rate`].
pub(super) fn rate(summary: &Summary) -> f64 {
    (summary.period_ns.max(1) as f64).recip()
}

/// What one sample stands for; 0 where the metric is counted or timed exactly.
pub(super) fn grain(view: &View, metric: Metric) -> f64 {
    let interval = view.summaries().map(|summary| summary.alloc_interval).max().filter(|&mean| mean > 1).unwrap_or(0);
    match metric {
        Metric::Alloc | Metric::Live | Metric::Peak => interval as f64,
        Metric::Allocs => interval as f64 * view.total(Metric::Allocs) as f64 / view.total(Metric::Alloc).max(1) as f64,
        Metric::Wall | Metric::Cpu if view.mode() != Some(Mode::Trace) => view.time_per_sample_ns() as f64,
        _ => 0.0,
    }
}
