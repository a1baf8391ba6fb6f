//! Problems of the machine and of PHP's set-up: too little CPU, a debugger, opcache, and the cycle collector.

use prof_profile::{Kind, Metric, Mode, NodeId, Summary};

use super::Finding;
use super::evidence::{Evidence, NOTABLE, Site, Words};
use crate::analysis::words::FunctionSet;
use crate::analysis::{Activity, code};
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

/// Why files were compiled, or checked, in the time under `[compile]`.
enum Cause<'a> {
    OffOnCommandLine,
    Off,
    Full(&'a str),
    Cold,
    /// The same files are compiled again and again, although the cache has room.
    NotKept,
    Revalidating(u32),
}

pub fn opcache(evidence: &mut Evidence) {
    let (view, analysis) = (evidence.view, evidence.analysis);
    // No cache keeps what `eval` compiles, so that is left to the line which calls it.
    let is_evaluated =
        |node| view.is_being_compiled(node) && view.name(view.function_at(node)).ends_with("eval()'d code");
    let is_compiling = |&node: &NodeId| analysis.activities[node.index()] == Activity::Compiling && !is_evaluated(node);
    let nodes = Vec::from_iter(view.node_ids().filter(is_compiling));
    let time = evidence.time_of(&nodes);
    let compiled = view.values(Metric::Compiled).unwrap_or_default();
    let files = FunctionSet::matching(view, |function| view.stacks[function].kind == Kind::Script);
    let mut compiled_files = Vec::from_iter(
        nodes
            .iter()
            .filter(|&&node| files.is_at(node) && compiled.get(node.index()) > Some(&0))
            .map(|&node| view.function_at(node)),
    );
    compiled_files.sort_unstable();
    compiled_files.dedup();
    // Opcode mode switches a server's opcache off.
    if !evidence.is_notable(time, NOTABLE) || view.mode() == Some(Mode::Opcode) {
        return;
    }
    let Some(cause) = cause(evidence, !compiled_files.is_empty()) else { return };
    if matches!(cause, Cause::OffOnCommandLine) && !evidence.is_notable(time, 2.0 * NOTABLE) {
        return;
    }
    let (cost, files) = (evidence.cost(time), text::plural(compiled_files.len(), "file"));
    let compiling = format!("`[compile]` takes {cost}, for {files}");
    let (title, text, setting, remedy) = match cause {
        Cause::OffOnCommandLine => (
            "Compiling on every run",
            format!("{compiling}. On the command line, compiled code is not kept between runs."),
            "opcache.file_cache",
            "If the command runs often, set `opcache.enable_cli=1`, and `opcache.file_cache` to a private directory.".into(),
        ),
        Cause::Off => (
            "Opcache is off",
            format!("{compiling}. Opcache is off, so every request compiles every file."),
            "opcache.enable",
            "Load it (`zend_extension=opcache`), set `opcache.enable=1`, and restart PHP.".into(),
        ),
        Cause::Full(setting) => (
            "Opcache is full",
            format!("{compiling}. Opcache is full, so files that do not fit are compiled by every request."),
            setting,
            format!("Raise {}, and restart PHP.", code(setting)),
        ),
        Cause::Cold => (
            "Opcache was cold",
            format!("{compiling}. Opcache was cold: it did not have them yet."),
            "opcache.preload",
            "Repeat the request, and profile that. To spare the first visitors, warm the cache after a release, or set \
             `opcache.preload`."
                .into(),
        ),
        Cause::NotKept => (
            "Opcache does not keep some files",
            format!("{compiling}. Opcache is on, but most requests compile files all the same."),
            "opcache.file_update_protection",
            "Look for files that are written anew all the time (`opcache.file_update_protection`), for \
             `opcache.blacklist_filename` and `opcache.max_file_size`, and for a call of `opcache_reset()`."
                .into(),
        ),
        Cause::Revalidating(seconds) => (
            "Opcache checks every file",
            format!("Loading cached files takes {cost}. With `opcache.revalidate_freq={seconds}`, each request asks the disk whether each file has changed."),
            "opcache.revalidate_freq",
            "Raise `opcache.revalidate_freq`, or set `opcache.validate_timestamps=0` and reload PHP with each release.".into(),
        ),
    };
    let (title, setting) = (title.into(), Some(text::safe(setting)));
    evidence.findings.push(Finding {
        kind: "opcache",
        title,
        evidence: text,
        remedy,
        setting,
        ..evidence.costing(time)
    });
    evidence.claim(&nodes);
}

fn cause<'a>(evidence: &Evidence<'a>, has_compiled: bool) -> Option<Cause<'a>> {
    let summaries = evidence.view.summaries();
    let states = || summaries.clone().filter_map(|summary| summary.opcache.as_ref());
    if !has_compiled {
        return states().filter_map(|state| state.revalidate_s).find(|&seconds| seconds == 0).map(Cause::Revalidating);
    }
    let is_on = |summary: &&Summary| summary.opcache.as_ref().map_or(summary.optimized, |state| state.is_on);
    let is_most = |count: usize| count * 2 > evidence.view.runs.len();
    let cold = summaries.clone().filter(|summary| summary.warnings.iter().any(|it| it.starts_with("Opcache was cold")));
    Some(if summaries.clone().all(|summary| matches!(&*summary.sapi, "cli" | "")) {
        Cause::OffOnCommandLine
    } else if !is_most(summaries.clone().filter(is_on).count()) {
        Cause::Off
    } else if let Some(state) = states().find(|state| !state.full.is_empty()) {
        Cause::Full(&state.full)
    } else if evidence.view.runs.len() >= 5 && is_most(cold.count()) {
        Cause::NotKept
    } else {
        Cause::Cold
    })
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
