//! Time under `[compile]`, and the setting of opcache that would save it.

use prof_profile::{Kind, Metric, Mode, NodeId, Summary};

use super::Finding;
use super::evidence::{Evidence, NOTABLE, Site};
use crate::analysis::words::FunctionSet;
use crate::analysis::{Activity, code};
use crate::text;

/// Why files were compiled, or checked, in the time under `[compile]`.
enum Cause<'a> {
    OffOnCommandLine,
    Off,
    Full(&'a str),
    Cold,
    /// Files are compiled and then not kept, although the cache has room.
    NotKept,
    Revalidating(u32),
}

pub fn compiling(evidence: &mut Evidence) {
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
    // Some modes switch a server's opcache off.
    if !evidence.is_notable(time, NOTABLE)
        || view.mode() == Some(Mode::Opcode)
        || view.summaries().any(|it| it.compiled_afresh)
    {
        return;
    }
    let Some(cause) = cause(evidence, !compiled_files.is_empty()) else { return };
    if matches!(cause, Cause::OffOnCommandLine) && !evidence.is_notable(time, 2.0 * NOTABLE) {
        return;
    }
    let cost = evidence.cost(time);
    let compiling = format!("`[compile]` takes {cost}, for {}", text::plural(compiled_files.len(), "file"));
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
            format!("{compiling}. Opcache is on, but did not keep some of them."),
            "opcache.file_update_protection",
            "Look for files that have just changed (`opcache.file_update_protection`), for \
             `opcache.blacklist_filename` and `opcache.max_file_size`, and for a restart of the cache."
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
    let mut finding = Finding { kind: "opcache", title, evidence: text, remedy, setting, ..evidence.costing(time) };
    let by_file = evidence.sites(|node| (is_compiling(&node) && files.is_at(node)).then(|| view.function_at(node)));
    let is_one_include = |site: &&Site| site.is_own && site.amount > time / 2;
    if let Some(site) = by_file.first().filter(is_one_include) {
        let (place, file) = (evidence.step(site.frame), evidence.name_at(site.costliest));
        let (subject, part) = (evidence.subject(&place), text::percent(site.amount, time));
        finding.evidence += &format!(" {subject} loads {file}, which is {part} of that.");
        finding.remedy += " If that line runs in a loop, load the file once.";
        (finding.place, finding.stack) = (Some(place), evidence.stack(site.costliest));
    }
    evidence.findings.push(finding);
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
    Some(if summaries.clone().all(|summary| matches!(&*summary.sapi, "cli" | "")) {
        Cause::OffOnCommandLine
    } else if !is_most(summaries.clone().filter(is_on).count()) {
        Cause::Off
    } else if let Some(state) = states().find(|state| !state.full.is_empty()) {
        Cause::Full(&state.full)
    } else if is_most(states().filter(|state| state.has_refused).count()) {
        Cause::NotKept
    } else {
        Cause::Cold
    })
}
