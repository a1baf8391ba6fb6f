//! Event loops: what an idle one was waiting for, and what kept a busy one from its other fibers.

use prof_profile::{Kind, Metric, NodeId, Run, Sample, fold_parks};
use rustc_hash::{FxHashMap, FxHashSet};

use super::evidence::{Evidence, Words};
use crate::analysis::words::FunctionSet;
use crate::analysis::{Activity, Place};
use crate::text;
use crate::view::{View, add, sum};

/// Loops that are written in C.
const LOOPS: &str = "*Swoole\\*::start *Swoole\\Event::* swoole_event_* Ev::run EvLoop::run uv_run EventBase::loop";
/// What a loop that is written in PHP waits in.
const POLLS: &str = "stream_select socket_select curl_multi_select sleep usleep time_nanosleep time_sleep_until";
/// The libraries whose loop runs in a fiber itself.
const DRIVERS: &str = "*EventLoop\\* *\\Loop\\* *Loop::*";
const ENTRIES: &str = "[fiber] Fiber::start Fiber::resume Fiber::throw";
/// The functions that switch, and so wait only by leaving the processor to the loop.
const SWITCHES: &str = "Fiber::* go *Swoole\\* swoole_* [fiber]";

/// The stacks in which a loop waits for something to do.
fn idle_stacks(view: &View) -> Vec<bool> {
    let [loops, polls, drivers, entries] = [LOOPS, POLLS, DRIVERS, ENTRIES].map(|it| FunctionSet::named(view, it));
    let in_fiber = entries.outermost();
    let mut is_idle: Vec<bool> = Vec::with_capacity(in_fiber.len());
    for node in view.node_ids() {
        let (caller, kind) = (view.stacks[node].parent, view.stacks.function_of(node).kind);
        is_idle.push(match caller {
            Some(caller) if kind.is_external() => is_idle[caller.index()],
            Some(caller) if polls.is_at(node) => in_fiber[node.index()].is_none() || drivers.is_at(caller),
            _ => kind == Kind::Builtin && loops.is_at(node) && in_fiber[node.index()].is_none(),
        });
    }
    is_idle
}

/// Which stacks were suspended in each slot of one run's time, and for how long.
struct Slots {
    slot_ns: u64,
    parked: FxHashMap<u64, Vec<(usize, u64)>>,
}

impl Slots {
    /// `None` if the run has no timeline of its fibers.
    fn of(run: &Run) -> Option<Self> {
        let folded = fold_parks(&run.timeline.parks);
        let slot_ns = folded.first().map(|park| park.end_ns - park.start_ns)?;
        let mut parked: FxHashMap<u64, Vec<_>> = FxHashMap::default();
        for park in folded {
            parked.entry(park.start_ns / slot_ns).or_default().push((park.node as usize, park.amount_ns));
        }
        Some(Self { slot_ns, parked })
    }

    /// The slots of a sample in which something was suspended, each with its part of the sample's time.
    fn during(&self, sample: &Sample) -> impl Iterator<Item = (&[(usize, u64)], u64)> {
        let (start_ns, end_ns) = (sample.time_ns.saturating_sub(sample.wall_ns), sample.time_ns);
        let slots = (start_ns / self.slot_ns..=end_ns / self.slot_ns).take(256);
        slots.filter_map(move |slot| {
            let (from, to) = (slot * self.slot_ns, (slot + 1).saturating_mul(self.slot_ns));
            Some((&self.parked.get(&slot)?[..], end_ns.min(to).saturating_sub(start_ns.max(from))))
        })
    }
}

/// Divides each moment of the loop's wait among the stacks that were suspended then. Also gives the part of the wait for
/// which any was. `None` without timelines.
fn awaited_in_time(view: &View, is_idle: &[bool], suspended: &[u64]) -> Option<(Vec<u64>, f64)> {
    let (mut awaited, mut idle_ns) = (vec![0; is_idle.len()], 0);
    for (run, slots) in view.runs.iter().filter_map(|run| Some((run, Slots::of(run)?))) {
        for sample in run.timeline.samples.iter().filter(|sample| is_idle[sample.node as usize]) {
            add(&mut idle_ns, sample.wall_ns);
            for (parked, part_ns) in slots.during(sample) {
                let parked = Vec::from_iter(parked.iter().copied().filter(|&(node, _)| suspended[node] > 0));
                let all = sum(parked.iter().map(|(_, amount)| *amount)).max(1) as f64;
                parked
                    .iter()
                    .for_each(|&(node, it)| add(&mut awaited[node], (part_ns as f64 * it as f64 / all) as u64));
            }
        }
    }
    let covered = sum(awaited.iter().copied()) as f64 / idle_ns as f64;
    (idle_ns > 0).then_some((awaited, covered.min(1.0)))
}

pub fn suspended(evidence: &mut Evidence) {
    let view = evidence.view;
    let Some(mut suspended) = view.values(Metric::Suspended).map(<[u64]>::to_vec) else { return };
    // Beside the user's fibers, a library keeps some of its own that only wait for work.
    let is_own = |node: &NodeId| evidence.analysis.blame.own(*node).is_some();
    if view.node_ids().filter(is_own).any(|node| suspended[node.index()] > 0) {
        view.node_ids().filter(|node| !is_own(node)).for_each(|node| suspended[node.index()] = 0);
    }
    let suspended = &suspended[..];
    let is_idle = idle_stacks(view);
    let idle = Vec::from_iter(view.node_ids().filter(|node| is_idle[node.index()]));
    let between_turns = view.time_between_turns();
    let in_time = awaited_in_time(view, &is_idle, suspended).filter(|_| between_turns == 0);
    let (weights, covered) = in_time.as_ref().map_or((suspended, 1.0), |(weights, covered)| (weights, *covered));
    let time = evidence.time_of(&idle) as f64 * covered + between_turns as f64;
    let all = sum(weights.iter().copied()).max(1) as f64;
    let awaited = Vec::from_iter(weights.iter().map(|&weight| (time * weight as f64 / all) as u64));
    for node in &idle {
        evidence.unexplained[node.index()] = (evidence.unexplained[node.index()] as f64 * (1.0 - covered)) as u64;
    }

    let awaiter = awaiters(evidence, suspended);
    let mut sites = evidence.sites_in(&awaited, |node| Some(Place::of(view, awaiter(node))));
    sites.iter_mut().for_each(|site| site.frame = awaiter(site.costliest));
    drop(awaiter);
    evidence.report("suspended", sites, |evidence, site| {
        let whole = sum(site.nodes.iter().map(|node| suspended[node.index()]));
        let whole = evidence.analysis.basis.mean(Metric::Suspended, whole);
        let is_external = view.stacks.function_of(site.costliest).kind.is_external();
        let callee = view.stacks.ancestry(site.costliest).take_while(|&node| node != site.frame).last();
        let what = evidence.name_at(callee.filter(|_| !is_external).unwrap_or(site.costliest));
        let (title, state) = match between_turns {
            0 => ("The event loop waits for a suspended fiber", ", while the loop has nothing to run,"),
            _ => ("A suspended request", ""),
        };
        Some(Words {
            title: title.into(),
            evidence: format!("is suspended in {what}{state} for"),
            details: format!(" In all, fibers are suspended there for {whole}: see `prof top --metric suspended`."),
            remedy: "Speed up what it waits for, keep its answers, or start such waits together and await them all. \
                     If it waits for work to arrive, this is no loss."
                .into(),
        })
    });
}

/// Gives the frame that is named for a suspended stack. A function of the user's that suspends fibers for several
/// others is their `await`, and says nothing of what they wait for.
fn awaiters<'a>(evidence: &'a Evidence, suspended: &[u64]) -> impl Fn(NodeId) -> NodeId + use<'a> {
    let (view, suspends) = (evidence.view, FunctionSet::named(evidence.view, "Fiber::suspend *Suspension::suspend"));
    let caller = move |node: NodeId| {
        let cause = evidence.entry(node).filter(|&entry| suspends.is_at(entry)).map(|_| evidence.cause(node))?;
        Some((view.function_at(cause), evidence.analysis.blame.own(view.stacks[cause].parent?)?))
    };
    let mut callers: FxHashMap<_, FxHashSet<_>> = FxHashMap::default();
    for (helper, frame) in view.node_ids().filter(|node| suspended[node.index()] > 0).filter_map(&caller) {
        callers.entry(helper).or_default().insert(view.function_at(frame));
    }
    move |node| {
        let shared = caller(node).filter(|(helper, _)| callers.get(helper).is_some_and(|it| it.len() > 1));
        shared.map_or_else(|| evidence.cause(node), |(_, frame)| frame)
    }
}

pub fn blocked(evidence: &mut Evidence) {
    let view = evidence.view;
    if view.values(Metric::Suspended).is_none() && view.runs.iter().all(|run| run.timeline.turns.is_empty()) {
        return;
    }
    let (is_idle, in_fiber) = (idle_stacks(view), FunctionSet::named(view, ENTRIES).outermost());
    let follows = view.summaries().any(|summary| summary.follows_fibers);
    // Fibers without a loop are only generators of another sort.
    if !follows && !is_idle.contains(&true) {
        return;
    }
    let switches = FunctionSet::named(view, SWITCHES);
    let blocks = Vec::from_iter(view.node_ids().map(|node| {
        let may_block = evidence.analysis.activities[node.index()] == Activity::MayBlock && !switches.is_at(node);
        may_block && in_fiber[node.index()].is_some() && evidence.waiting_share(&[node]) >= 0.5
    }));
    // For each stack, the time for which it held others up, and the longest such turn.
    let (mut held, mut longest, mut has_timeline) = (vec![0; is_idle.len()], vec![0; is_idle.len()], false);
    for run in &view.runs {
        let (slots, turns) = (Slots::of(run), &run.timeline.turns);
        has_timeline |= slots.is_some() && !run.timeline.samples.is_empty();
        for sample in run.timeline.samples.iter().filter(|sample| !is_idle[sample.node as usize]) {
            let (node, middle_ns) = (sample.node as usize, sample.time_ns.saturating_sub(sample.wall_ns / 2));
            let turn = turns.get(turns.partition_point(|turn| turn.end_ns < middle_ns));
            if let Some(turn) = turn.filter(|turn| turn.start_ns <= middle_ns && !switches.is_at(sample.node())) {
                add(&mut held[node], sample.wall_ns);
                longest[node] = longest[node].max(turn.end_ns.saturating_sub(turn.start_ns));
            } else if let Some(slots) = slots.as_ref().filter(|_| blocks[node]) {
                add(&mut held[node], sum(slots.during(sample).map(|(_, part_ns)| part_ns)));
            }
        }
    }
    for (node, held) in held.iter_mut().enumerate() {
        let counts_whole = blocks[node] && !is_idle[node] && (follows || !has_timeline);
        *held = evidence.unexplained[node].min(if counts_whole { u64::MAX } else { *held });
    }
    let sites = evidence.sites_in(&held, |_| Some(()));
    evidence.report("blocked-loop", sites, |evidence, site| {
        let longest = site.nodes.iter().map(|node| longest[node.index()]).max().filter(|&ns| ns > 0);
        let longest = longest.map(|ns| format!(" The longest stretch without a switch is {}.", text::duration(ns)));
        let (how, remedy) = match blocks[site.costliest.index()] {
            true => (
                format!("in {}{}", evidence.name_at(site.costliest), evidence.through(site)),
                "Use the loop's own client or timer, which suspends only this fiber. Under Swoole, switch on the hook \
                 for it. Failing that, move the call to another process.",
            ),
            false => (
                "by computing".into(),
                "Do less there, give the loop a turn every few milliseconds, or move the work to another process.",
            ),
        };
        Some(Words {
            title: "Blocking the event loop".into(),
            evidence: format!("blocks the loop {how}, so that no suspended fiber can go on, for"),
            details: longest.unwrap_or_default(),
            remedy: remedy.into(),
        })
    });
}
