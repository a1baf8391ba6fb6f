//! Deaths at `memory_limit` and `max_execution_time`.

use prof_profile::{FailedAllocation, Metric, NamedFrame, Outcome, Summary};

use super::evidence::{Evidence, LEAST, NOTABLE};
use super::{Finding, Step};
use crate::analysis::code;
use crate::text;

/// The first run that ended this way, and a finding whose share is that of such runs, unless they are few.
fn death<'a>(evidence: &Evidence<'a>, outcome: Outcome, setting: &str) -> Option<(&'a Summary, Finding)> {
    let basis = &evidence.analysis.basis;
    let mut dead = evidence.view.summaries().filter(|summary| summary.outcome() == outcome);
    let (count, first) = (dead.clone().count() as u64, dead.next()?);
    let who = match basis.count {
        0 | 1 => format!("The {}", basis.noun),
        all => format!("{} of {}", count.min(all), text::plural(all as usize, basis.noun)),
    };
    let finding = Finding {
        title: format!("Died at {}", code(setting)),
        evidence: format!("{who} died at {}", code(setting)),
        gain: format!("The {} would finish.", basis.noun),
        share: (count as f64 / basis.count.max(1) as f64).min(1.0),
        setting: Some(setting.to_owned()),
        ..Finding::default()
    };
    (finding.share >= LEAST).then_some((first, finding))
}

pub fn memory_limit(evidence: &mut Evidence) {
    let Some((died, mut finding)) = death(evidence, Outcome::MemoryLimit, "memory_limit") else { return };
    finding.kind = "memory-limit";
    finding.evidence += &format!(" ({}).", text::bytes(died.memory_limit));
    let refused = died.failed_allocation.as_ref();
    let live = evidence.view.values(Metric::Live);
    let holder = live.and_then(|live| evidence.sites_in(live, |_| Some(())).into_iter().next());
    if let Some(failed) =
        died.large_failed_allocation().filter(|it| holder.as_ref().is_none_or(|site| it.bytes > site.amount))
    {
        let asker = name_asker(evidence, failed, &mut finding);
        finding.evidence += &format!(" {asker} asked for {} at once.", text::bytes(failed.bytes));
        finding.remedy = "Read, build or send that data in pieces, such as with a stream or a generator.".into();
    } else if let Some(site) = holder {
        let (place, held) = (evidence.step(site.frame), evidence.analysis.basis.mean(Metric::Live, site.amount));
        let share = text::percent(site.amount, evidence.view.total(Metric::Live));
        let subject = evidence.subject(&place);
        finding.evidence +=
            &format!(" {subject} had allocated {held} of what was held then ({share}){}.", evidence.through(&site));
        finding.remedy = super::memory::HOLD_LESS.into();
        (finding.place, finding.stack) = (Some(place), evidence.stack(site.costliest));
    } else {
        if let Some(failed) = refused.filter(|failed| !failed.stack.is_empty()) {
            let asker = name_asker(evidence, failed, &mut finding);
            finding.evidence += &format!(
                " {asker} asked for the last {}, but other lines may hold the rest.",
                text::bytes(failed.bytes)
            );
        }
        finding.remedy =
            "Run it again with `prof run --mode alloc`, which names the lines that hold the memory.".into();
    }
    evidence.findings.push(finding);
}

/// Gives a finding the place and the stack of a refused allocation, and returns the subject of a sentence on it.
fn name_asker(evidence: &Evidence, failed: &FailedAllocation, finding: &mut Finding) -> String {
    const MAX_FRAMES: usize = 6;
    let view = evidence.view;
    let step = |frame: &NamedFrame| {
        let file = (!frame.file.is_empty()).then(|| text::safe(&frame.file));
        let function = view.function_ids().find(|&id| view.stacks[id].name == frame.function && view.path(id) == file);
        Step {
            name: text::safe(&frame.function),
            function,
            file,
            line: Some(frame.line).filter(|&line| line != 0),
            last_line: None,
        }
    };
    let mut code = failed.stack.iter().filter(|frame| !frame.file.is_empty());
    finding.place = code.clone().find(|frame| view.is_own_path(&frame.file)).or_else(|| code.next()).map(step);
    finding.stack = failed.stack.iter().take(MAX_FRAMES).map(step).collect();
    finding.place.as_ref().map_or("It".into(), |place| evidence.subject(place))
}

pub fn time_limit(evidence: &mut Evidence) {
    let Some((_, mut finding)) = death(evidence, Outcome::TimeLimit, "max_execution_time") else { return };
    finding.kind = "time-limit";
    finding.evidence += ".";
    finding.remedy = "Look there for a loop that does not end. If the work is real, do it in smaller jobs outside the \
                      request, or raise `max_execution_time`."
        .into();
    // On Linux the limit counts processor time, except in a threaded PHP, so a wait is seldom the cause.
    let cpu = evidence.view.values(Metric::Cpu).unwrap_or(&evidence.unexplained);
    let sites = [evidence.sites_in(cpu, |_| Some(())), evidence.sites(|_| Some(()))];
    let mut costliest = sites.into_iter().filter_map(|sites| sites.into_iter().next());
    if let Some(site) = costliest.find(|site| evidence.is_notable(site.amount, NOTABLE)) {
        let (place, cost) = (evidence.step(site.frame), evidence.cost(evidence.time_of(&site.nodes)));
        finding.evidence += &format!(" The costliest line is {}, with {cost}.", evidence.subject(&place));
        (finding.place, finding.stack) = (Some(place), evidence.stack(site.costliest));
    }
    evidence.findings.push(finding);
}
