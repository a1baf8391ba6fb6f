//! Leaks, and the lines that hold or allocate most.

use prof_profile::{Metric, Run};
use rustc_hash::FxHashSet;

use super::Finding;
use super::evidence::{Evidence, LEAST, Site};
use crate::text;
use crate::view::{after_warm_up, sum};

const MIB: u64 = 1 << 20;
const MAX_FINDINGS: usize = 3;
pub const HOLD_LESS: &str = "Handle the data in pieces, with a generator, a cursor or batches, and let go of each piece \
                             before the next.";

/// A line whose live memory rises through most of a run, and not just once.
pub fn leak(evidence: &mut Evidence) {
    const SMALLEST: u64 = MIB / 4;
    let Some(rates) = evidence.view.growth() else { return };
    let rates = Vec::from_iter(rates.into_iter().map(|rate| rate as u64));
    let sites = evidence.sites_in(&rates, |_| Some(()));
    let (all_rates, basis) = (sum(rates), &evidence.analysis.basis);
    let most_held = evidence.view.total(Metric::Peak).max(evidence.view.total(Metric::Live));
    for site in sites.iter().take(MAX_FINDINGS) {
        let nodes = FxHashSet::from_iter(site.nodes.iter().map(|node| node.0));
        let grown = sum(evidence.view.runs.iter().filter_map(|run| {
            let held = after_warm_up(&run.timeline.live).iter().map(|snapshot| {
                sum(snapshot
                    .nodes
                    .iter()
                    .zip(&snapshot.bytes)
                    .filter(|(node, _)| nodes.contains(node))
                    .map(|(_, &bytes)| bytes))
            });
            steady_rise(&Vec::from_iter(held))
        }));
        let share = site.amount as f64 / all_rates as f64;
        if grown < SMALLEST || (grown as f64) < most_held as f64 * LEAST || share < 0.1 {
            continue;
        }
        let (rate, grown) = (text::bytes(site.amount / basis.count_of(Metric::Live)), basis.mean(Metric::Live, grown));
        let what = format!(
            "allocates memory that is not freed{}: {rate} a minute, and {grown} since the warm-up",
            evidence.through(site)
        );
        evidence.findings.push(Finding {
            kind: "leak",
            title: "A leak".into(),
            gain: format!("At most {rate} a minute, which is {} of the growth.", text::percent(site.amount, all_rates)),
            remedy: "Find what keeps these values, such as a static array, a cache, a log or a list of listeners, and \
                     bound it or clear it after each job."
                .into(),
            ..finding_at(evidence, site, share, &what)
        });
    }
}

/// By how much a series has risen, if it did so in at least two steps and in most of them.
fn steady_rise(series: &[u64]) -> Option<u64> {
    let rises = series.windows(2).filter(|pair| pair[1] > pair[0]).count();
    let is_steady = rises >= 2 && rises * 5 >= (series.len() - 1) * 3;
    is_steady.then(|| series.iter().max().map_or(0, |most| most - series[0]))
}

pub fn holder(evidence: &mut Evidence) {
    for (site, share, bytes) in large_sites(evidence, Metric::Peak, 2 * MIB) {
        let what = format!("allocated {bytes} of what was held at the peak{}", evidence.through(&site));
        evidence.findings.push(Finding {
            kind: "memory",
            title: "Much memory from one line".into(),
            gain: format!("At most {bytes}, which is {:.1}% of the peak.", share * 100.0),
            remedy: HOLD_LESS.into(),
            ..finding_at(evidence, &site, share, &what)
        });
    }
}

/// Memory that is freed at once costs only time, so this speaks only if no line holds much.
pub fn churn(evidence: &mut Evidence) {
    if !evidence.findings.is_empty() {
        return;
    }
    for (site, share, bytes) in large_sites(evidence, Metric::Alloc, 64 * MIB) {
        let what = format!("allocates {bytes}{}, and holds little of it at a time", evidence.through(&site));
        evidence.findings.push(Finding {
            kind: "allocation",
            title: "Much allocation at one line".into(),
            gain: format!("At most {bytes}, which is {:.1}% of all that is allocated.", share * 100.0),
            remedy: "Look for a large array or string that is copied in a loop, and change it in place.".into(),
            ..finding_at(evidence, &site, share, &what)
        });
    }
}

/// The lines that have a fifth of a metric and are not named yet, each with its share and its mean amount.
fn large_sites(evidence: &Evidence, metric: Metric, smallest: u64) -> Vec<(Site, f64, String)> {
    let Some(values) = evidence.view.values(metric) else { return Vec::new() };
    let (basis, total) = (&evidence.analysis.basis, evidence.view.total(metric));
    let is_large = |site: &Site| site.amount >= total / 5 && site.amount / basis.count_of(metric) >= smallest;
    let sites = evidence.sites_in(values, |_| Some(())).into_iter().take_while(is_large);
    let measured = |site: Site| {
        let (share, bytes) = (site.amount as f64 / total as f64, basis.mean(metric, site.amount));
        (site, share, bytes)
    };
    sites.filter(|site| !evidence.is_named(site.frame)).map(measured).collect()
}

/// `what` completes a sentence whose subject is the site.
fn finding_at(evidence: &Evidence, site: &Site, share: f64, what: &str) -> Finding {
    let place = evidence.step(site.frame);
    let text = format!("{} {what}.", evidence.subject(&place));
    Finding { evidence: text, share, place: Some(place), stack: evidence.stack(site.costliest), ..Finding::default() }
}

/// Outside `alloc` mode a profile shows that memory grows, but not who holds it.
pub fn growing_usage(evidence: &mut Evidence) {
    /// PHP's own default, as the yardstick where there is no limit.
    const USUAL_LIMIT: u64 = 128 * MIB;
    if evidence.view.values(Metric::Live).is_some() || evidence.view.hit_memory_limit() {
        return;
    }
    let rises = evidence.view.runs.iter().filter_map(|run| Some((usage_rise(run)?, &run.summary)));
    let Some(((grown, over_ns), summary)) = rises.max_by_key(|(rise, _)| *rise) else { return };
    let limit = if summary.memory_limit > 0 { summary.memory_limit } else { USUAL_LIMIT };
    let share = (grown as f64 / limit as f64).min(1.0);
    let rate = text::bytes((grown as f64 * 60e9 / over_ns as f64) as u64);
    let (grown, over, limit) = (text::bytes(grown), text::duration(over_ns), text::bytes(limit));
    evidence.findings.extend((share >= LEAST).then(|| Finding {
        kind: "leak",
        title: "Memory grows steadily".into(),
        evidence: format!("After the warm-up, memory in use rose by {grown} in {over}, which is {rate} a minute."),
        gain: format!("At most {grown}, which is {:.1}% of a limit of {limit}.", share * 100.0),
        remedy: "If it should not, record with `prof run --mode alloc` or `prof attach --mode alloc`, which names the line.".into(),
        share,
        ..Finding::default()
    }));
}

/// The bytes and the nanoseconds of a rise in the lowest usage of each eighth of a run, after its first two.
fn usage_rise(run: &Run) -> Option<(u64, u64)> {
    const SHORTEST_NS: u64 = 2_000_000_000;
    let eighth = run.timeline.memory.last().filter(|last| last.time_ns >= SHORTEST_NS)?.time_ns / 8 + 1;
    let points = |part| run.timeline.memory.iter().filter(move |point| point.time_ns / eighth == part);
    let floors: Vec<u64> = (2..8).map(|part| points(part).map(|point| point.bytes).min()).collect::<Option<_>>()?;
    let rise = floors[5].checked_sub(floors[0])?;
    floors.windows(2).all(|pair| pair[1] > pair[0].saturating_add(rise / 20)).then_some((rise, 5 * eighth))
}
