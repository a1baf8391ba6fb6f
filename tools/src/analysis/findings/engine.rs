//! Problems of the machine and of PHP's set-up: too little CPU, a debugger, and the cycle collector.

use prof_profile::{Metric, NodeId};

use super::Finding;
use super::evidence::{Evidence, NOTABLE, Site, Words};
use crate::analysis::Activity;
use crate::analysis::words::FunctionSet;
use crate::text;
use crate::view::sum;

pub fn starved(evidence: &mut Evidence) {
    /// A quiet machine takes a few percent too.
    const SHARE: f64 = 0.15;
    let starved = evidence.analysis.time_split().starved;
    if !evidence.is_notable(starved, SHARE) {
        return;
    }
    evidence.findings.push(Finding {
        kind: "starved",
        title: "Short of CPU".into(),
        evidence: format!(
            "The process was short of CPU: for {} it had work to do, but no processor. The other findings leave that time out.",
            evidence.cost(starved)
        ),
        remedy:
            "Look for other busy processes, for more workers than cores (`pm.max_children`), for a container's CPU \
                 limit, or for swapping."
                .into(),
        ..evidence.costing(starved)
    });
    // What is left of a stack that does not wait is its time on the processor.
    let cpu = evidence.view.values(Metric::Cpu).unwrap_or_default();
    for ((time, &cpu), &activity) in evidence.unexplained.iter_mut().zip(cpu).zip(&evidence.analysis.activities) {
        if activity != Activity::MayBlock {
            *time = cpu.min(*time);
        }
    }
    evidence.own_time -= starved.min(evidence.own_time);
}

/// A debugger slows all code alike, so its own part is unknown, and it claims none.
pub fn debugger(evidence: &mut Evidence) {
    for (name, setting, how) in [
        ("Xdebug", "xdebug.mode", "Set `xdebug.mode=off` or `XDEBUG_MODE=off`"),
        ("PCOV", "pcov.enabled", "Set `pcov.enabled=0`"),
    ] {
        let warning = format!("{name} was active");
        let slowed =
            evidence.view.summaries().filter(|summary| summary.warnings.iter().any(|it| it.starts_with(&warning)));
        let part =
            sum(slowed.map(|summary| summary.duration_ns)) as f64 / evidence.analysis.basis.wall_ns.max(1) as f64;
        let split = evidence.analysis.time_split();
        let time = (split.computing.saturating_add(split.starved) as f64 * part.min(1.0)) as u64;
        if evidence.is_notable(time, NOTABLE) {
            evidence.findings.push(Finding {
                kind: "debugger",
                title: format!("{name} is active"),
                evidence: format!("{name} was active. It slows all PHP code, and so distorts the other figures."),
                remedy: format!("{how}, and profile again."),
                setting: Some(setting.into()),
                ..evidence.costing(time)
            });
        }
    }
}

pub fn collector(evidence: &mut Evidence) {
    let (view, analysis) = (evidence.view, evidence.analysis);
    let asked = FunctionSet::named(view, "gc_collect_cycles").outermost();
    let sites = evidence.sites(|node| asked[node.index()].filter(|_| analysis.blame.of(node) != node).map(|_| ()));
    evidence.report("gc", sites, |_, _| {
        Some(Words {
            title: "Forced cycle collection".into(),
            evidence: "calls `gc_collect_cycles` for".into(),
            details: String::new(),
            remedy: "Call it far less often, such as once a batch, or leave it to PHP.".into(),
        })
    });

    // PHP starts the collector wherever its buffer happens to fill, so the whole cost is one finding.
    let is_collecting = |node: NodeId| analysis.activities[node.index()] == Activity::Collecting;
    let nodes = Vec::from_iter(view.node_ids().filter(|&node| is_collecting(node)));
    let time = evidence.time_of(&nodes);
    if !evidence.is_notable(time, NOTABLE) {
        return;
    }
    let runs = sum(view.summaries().map(|summary| summary.gc_runs)) / analysis.basis.count.max(1);
    let runs = if runs > 0 {
        format!(", in {}{}", text::plural(runs as usize, "run"), analysis.basis.per())
    } else {
        "".into()
    };
    let trigger = evidence.sites(|node| is_collecting(node).then_some(())).into_iter().next();
    let place = trigger.as_ref().map(|site| evidence.step(site.frame));
    let started = trigger.as_ref().zip(place.as_ref()).map(|(site, place)| {
        format!(" {} sets off {} of that.", evidence.subject(place), text::percent(site.amount, time))
    });
    evidence.findings.push(Finding {
        kind: "gc",
        title: "The cycle collector".into(),
        evidence: format!("The cycle collector takes {}{runs}.{}", evidence.cost(time), started.unwrap_or_default()),
        remedy:
            "If the objects stay alive anyway, call `gc_disable()` around this work (or set `zend.enable_gc=0`). If \
                 they are garbage, break their cycles, such as with a `WeakReference` to the parent."
                .into(),
        setting: Some("zend.enable_gc".into()),
        stack: trigger.map(|Site { costliest, .. }| evidence.stack(costliest)).unwrap_or_default(),
        place,
        ..evidence.costing(time)
    });
    evidence.claim(&nodes);
}
