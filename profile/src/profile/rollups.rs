//! Adding roll-ups, or some of their groups, to a profile.

use crate::batch::Sum;
use crate::lot::{Amount, Lot};
use crate::sums::GroupKey;
use crate::{Batch, Metric, NodeId, Profile, Recording, Run, Summary, Timeline};

impl Profile {
    /// Like [`Self::add`], and it tells what each lot of requests has contributed. A whole profile is one lot.
    pub fn add_by_lot(&mut self, recording: Recording) -> Vec<Lot> {
        if recording.summary.is_rolled_up() {
            return self.add_rollup(recording);
        }
        let mut amounts = Vec::new();
        self.add_whole(recording, |metric, node, value| amounts.push(Amount { metric, node, value }));
        let run = self.runs.len() - 1;
        let Run { summary, correction_ns, .. } = &self.runs[run];
        let [duration_ns, cpu_ns] = [summary.duration_ns, summary.cpu_ns].map(|ns| ns.saturating_sub(*correction_ns));
        vec![Lot { run, requests: 1, duration_ns, cpu_ns, amounts }]
    }

    /// Like groups of all roll-ups share one run, so that the runs of a day are no more than those of a minute.
    pub(super) fn add_rollup(&mut self, recording: Recording) -> Vec<Lot> {
        let Recording { mut summary, state, sum, mut lots } = recording;
        let groups = std::mem::take(&mut summary.groups);
        let (mut tables, _) = sum.into_parts();
        drop_unused_stacks(&mut tables, &mut lots);
        let mut sum = Sum::default();
        sum.add(tables).expect("the tables were checked when they were read");
        let nodes = self.add_whole(Recording { summary, state, sum, lots: Vec::new() }, |_, _, _| {});
        let file = self.runs.pop().expect("a run was just added");

        let runs: Vec<usize> = groups.into_iter().map(|group| self.add_group(&file, group)).collect();
        for lot in &mut lots {
            lot.run = runs[lot.run];
            lot.amounts.iter_mut().for_each(|amount| amount.node = nodes[amount.node.index()]);
        }
        for metric in Metric::ALL {
            let amounts = lots.iter().flat_map(|lot| &lot.amounts).filter(|amount| amount.metric == metric);
            let mut amounts = amounts.map(|amount| (amount.node, amount.value)).peekable();
            if amounts.peek().is_some() {
                self.accumulate(metric, amounts, &mut |_, _, _| {});
            }
        }
        lots
    }

    /// Returns the position of the run that has taken the group.
    fn add_group(&mut self, file: &Run, mut group: Summary) -> usize {
        let common = &file.summary;
        if group.script.is_empty() {
            group.script.clone_from(&common.script);
        }
        group.warnings.clone_from(&common.warnings);
        let position = *self.rolled_up_runs.entry(GroupKey::of(&group)).or_insert(self.runs.len());
        if position == self.runs.len() {
            let Summary { id, host, php_version, sapi, pid, optimized, memory_limit, .. } = common.clone();
            let GroupKey { endpoint, labels, mode, script } = GroupKey::of(&group);
            let named = Summary { id, endpoint, labels, mode, script, finished: true, ..Summary::default() };
            let summary = Summary { host, php_version, sapi, pid, optimized, memory_limit, ..named };
            self.runs.push(Run { summary, timeline: Timeline::default(), ..*file });
        }
        let summary = &mut self.runs[position].summary;
        summary.absorb(&group);
        summary.opcache.clone_from(&common.opcache);
        summary.compiled_afresh |= common.compiled_afresh;
        position
    }
}

/// Leaves the stacks that the lots list, and their callers. The others belong to groups that were not selected.
fn drop_unused_stacks(tables: &mut Batch, lots: &mut [Lot]) {
    let rows = tables.nodes.as_chunks::<2>().0;
    let mut is_used = vec![false; rows.len()];
    lots.iter().flat_map(|lot| &lot.amounts).for_each(|amount| is_used[amount.node.index()] = true);
    for (node, &[back, _]) in rows.iter().enumerate().rev() {
        is_used[node - back as usize] |= is_used[node];
    }
    let (mut new_ids, mut kept) = (Vec::<u32>::with_capacity(rows.len()), Vec::new());
    for (node, &[back, frame]) in rows.iter().enumerate() {
        new_ids.push(kept.len() as u32 / 2);
        if is_used[node] {
            kept.extend([new_ids[node] - new_ids[node - back as usize], frame]);
        }
    }
    for amount in lots.iter_mut().flat_map(|lot| &mut lot.amounts) {
        amount.node = NodeId(new_ids[amount.node.index()]);
    }
    (tables.nodes, tables.op_counts, tables.timeline) = (kept, Vec::new(), Timeline::default());
}
