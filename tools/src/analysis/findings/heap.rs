//! Who holds the memory, from a snapshot of the heap.

use prof_profile::heap::{CALL_STACK, CODE, CYCLES, ENGINE, ORIGIN, OUTPUT, PAUSE, UNEXPLAINED};
use prof_profile::{FileId, FrameId, NodeId};

use super::evidence::Evidence;
use super::memory::HOLD_LESS;
use super::{Finding, Step};
use crate::analysis::code;
use crate::analysis::heap::{Holder, Paths, is_class, short};
use crate::text;
use crate::view::{View, read_source, sum};

const MAX_FINDINGS: usize = 3;
const HOLDS_MUCH: &str = "holds much memory";
/// A holder is named if it has this many bytes, and a tenth of the memory.
const SMALLEST: u64 = 1 << 20;

/// What to do about holders that libraries have, by the end of a step's name.
const REMEDIES: [(&str, &str); 7] = [
    ("UnitOfWork->identityMap", DOCTRINE),
    ("EntityManager->unitOfWork", DOCTRINE),
    (
        "Connection->queryLog",
        "This is Laravel's query log. Call `DB::disableQueryLog()`, or `DB::flushQueryLog()` after each job.",
    ),
    ("DebugStack->queries", "This is Doctrine's SQL log. Run without the logger, such as with `--no-debug`."),
    ("DebugDataHolder->data", "This is Symfony's log of Doctrine's queries. Run with `--no-debug`."),
    ("wpdb->queries", "This is WordPress's query log. Do not define `SAVEQUERIES`."),
    ("WP_Object_Cache->cache", "This is WordPress's object cache. Call `wp_cache_flush_runtime()` after each batch."),
];
const DOCTRINE: &str = "Doctrine keeps every entity that it has loaded or persisted, in `UnitOfWork->identityMap`. \
 Call `$entityManager->clear()` after each batch.";

/// After a death at `memory_limit`, this completes that finding.
pub fn holders(evidence: &mut Evidence) {
    let view = evidence.view;
    // The pause is our doing, and no line of the user's is to blame for it.
    let is_pause = |&node: &NodeId| view.stacks.function_of(node).name == PAUSE.as_bytes();
    evidence.claim(&Vec::from_iter(view.node_ids().filter(is_pause)));
    let Some(paths) = Paths::new(view) else { return };
    let used = paths.total().bytes;
    let died = evidence.findings.iter().position(|finding| finding.kind == "memory-limit");
    // At the end of a run, or once a built-in function has given up, most of what was held may be gone.
    let peaks = view.summaries().filter(|summary| summary.heap.is_some()).map(|summary| summary.peak_memory);
    let whole = used.max(sum(peaks) / paths.snapshots);
    let is_named = |holder: &Holder| {
        let (root, bytes) = (paths.nodes[holder.root].name.as_str(), paths.nodes[holder.step].total.bytes);
        // Every program has these, so they are news only if they are the cause of a death.
        let is_usual = [CODE, ENGINE].contains(&root) && (died.is_none() || bytes < used / 2);
        bytes >= SMALLEST.max(whole / 10) && !is_usual
    };
    for (rank, holder) in paths.holders().filter(is_named).take(MAX_FINDINGS).enumerate() {
        let bytes = paths.nodes[holder.step].total.bytes;
        let (size, share) = (text::bytes(bytes), text::percent(bytes, used));
        let mut finding = describe(view, &paths, &holder, &format!("{size} alive ({share} of the memory in use)"));
        if let Some((frame, bytes)) = paths.main_origin(holder.step) {
            finding.evidence += &format!(" {} of it was allocated {}.", text::bytes(bytes), origin(view, frame));
        }
        match died.filter(|_| rank == 0).map(|at| &mut evidence.findings[at]) {
            Some(death) if largest_refusal(view) <= bytes => {
                let died = death.evidence.split_inclusive(").").next().unwrap_or_default();
                death.evidence = format!("{died} {}{}", finding.evidence, refusal(view));
                (death.remedy, death.place, death.stack) = (finding.remedy, finding.place, finding.stack);
            }
            _ => evidence.findings.push(Finding { share: bytes as f64 / whole as f64, ..finding }),
        }
    }
    // Another run in alloc mode would tell no more than a snapshot that has most of the memory.
    let died = died.filter(|_| used > whole / 2);
    if let Some(death) = died.map(|at| &mut evidence.findings[at]).filter(|it| it.remedy.contains("--mode alloc")) {
        death.remedy = "No one path holds much. `prof top --metric retained` shows how the memory is spread.".into();
    }
}

/// A finding on each holder that has much of a growth, with the id of its path.
pub fn growing_holders(after: &View, growth: &Paths) -> Vec<(usize, Finding)> {
    const SMALLEST_GROWTH: u64 = 4 << 10;
    let gained = |id: usize| growth.nodes[id].total.bytes;
    let all: u64 = growth.nodes[0].children.iter().map(|&root| gained(root)).sum();
    let is_named = |holder: &Holder| gained(holder.step) >= SMALLEST_GROWTH.max(all / 20);
    let described = |holder: Holder| {
        let finding = describe(after, growth, &holder, &format!("{} more alive", text::bytes(gained(holder.step))));
        (holder.step, Finding { title: finding.title.replace(HOLDS_MUCH, "has grown"), ..finding })
    };
    growth.holders().filter(is_named).take(MAX_FINDINGS).map(described).collect()
}

fn largest_refusal(view: &View) -> u64 {
    view.summaries().filter_map(|summary| Some(summary.large_failed_allocation()?.bytes)).max().unwrap_or(0)
}

/// A sentence on the allocation that failed, with a space before it.
fn refusal(view: &View) -> String {
    let Some(failed) = view.summaries().find_map(|summary| summary.failed_allocation.as_ref()) else {
        return String::new();
    };
    let frame = failed.stack.iter().find(|frame| !frame.file.is_empty());
    let place =
        frame.map(|it| format!(", at {}", code(&format!("{}:{}", text::nearby(&text::safe(&it.file)), it.line))));
    format!(" The allocation that failed was of {}{}.", text::bytes(failed.bytes), place.unwrap_or_default())
}

fn origin(view: &View, frame: FrameId) -> String {
    let frame = view.stacks[frame];
    let name = text::safe(&view.stacks[frame.function].name);
    let (name, place) = (short(name.trim_start_matches(ORIGIN)), view.location(frame.function, frame.line));
    if place.is_empty() { format!("in {}", code(name)) } else { format!("at {}", code(&place)) }
}

/// A finding on one holder, with no share. `amount` follows the verb "keeps".
fn describe(view: &View, paths: &Paths, holder: &Holder, amount: &str) -> Finding {
    let (root, step) = (paths.nodes[holder.root].name.as_str(), &paths.nodes[holder.step]);
    let (route, name) = (paths.steps(holder.bulk), code(short(&step.name)));
    let (way_in, way_on) = route.split_at(paths.steps(holder.step).len());
    let content =
        paths.main_type(holder.step).filter(|&(_, count)| count > 1).map_or(String::new(), |(name, count)| {
            let values = if is_class(name) { format!("{} objects", code(short(name))) } else { format!("{name}s") };
            format!(", with {} {values}", text::count(count))
        });
    let mut finding = Finding {
        kind: "holder",
        title: format!("{name} {HOLDS_MUCH}"),
        gain: format!("At most {}.", text::bytes(step.total.bytes)),
        place: place(view, paths, holder),
        ..Finding::default()
    };
    if let Some((kind, title, subject, remedy)) = of_the_engine(view, root) {
        let held = paths.nodes[holder.root].total.bytes;
        let largest = (route.len() > 1).then(|| format!(" The main path is {}.", code(&paths.spelled(&route))));
        finding.evidence = format!("{subject} {amount}{content}.{}", largest.unwrap_or_default());
        finding.gain = format!("At most {}.", text::bytes(held));
        return Finding { kind, title: title.into(), remedy, ..finding };
    }

    finding.evidence = format!("{name} keeps {amount}{content}.");
    if route.len() > 1 {
        finding.evidence += &format!(" The path is {}.", code(&paths.spelled(&route)));
    }
    let sized = |&part: &usize| {
        format!("{} ({})", code(short(&paths.nodes[part].name)), text::bytes(paths.nodes[part].total.bytes))
    };
    if !holder.parts.is_empty() {
        finding.evidence += &format!(" It includes {}.", Vec::from_iter(holder.parts.iter().map(sized)).join(", "));
    }
    let names = || way_in.iter().rev().chain(&holder.parts).chain(way_on).map(|&id| paths.nodes[id].name.as_str());
    let known = names().find_map(|name| REMEDIES.iter().find(|known| name.ends_with(known.0)));
    let both = match (step.is_shared, paths.other_holder(holder.step)) {
        (true, Some(other)) => format!(" {} holds the same values, and must let go too.", code(short(other))),
        (true, None) => " Another path holds the same values, and must let go too.".into(),
        (false, _) => String::new(),
    };
    finding.remedy = match known {
        Some((_, remedy)) => (*remedy).into(),
        None if step.name.starts_with('[') => format!("Register each callback once, and let it capture less.{both}"),
        None if holder.parts.len() > 1 => {
            let parts = Vec::from_iter(holder.parts.iter().map(|&part| code(short(&paths.nodes[part].name))));
            format!(
                "Clear {} when their values are no longer needed, or bound what goes into them.",
                parts.join(" and ")
            )
        }
        None if !step.name.contains(['$', '>']) => HOLD_LESS.into(),
        None => format!("Clear {name} when its values are no longer needed, or bound what goes into it.{both}"),
    };
    finding
}

/// The kind, the title, the start of the first sentence and the remedy for a root that is not the program's.
fn of_the_engine(view: &View, root: &str) -> Option<(&'static str, &'static str, &'static str, String)> {
    let is_off = view.summaries().filter_map(|summary| summary.heap).any(|facts| !facts.collects_cycles);
    let (kind, title, subject, remedy) = match root {
        CYCLES => (
            "cycles",
            "Cycles await the collector",
            "Garbage in reference cycles keeps",
            match is_off {
                true => "The cycle collector is off. Call `gc_enable()`, or `gc_collect_cycles()` after each job.",
                false => "Call `gc_collect_cycles()` after each job, or clear the references that point back.",
            },
        ),
        CALL_STACK => {
            ("recursion", "A deep recursion", "PHP's call stack keeps", "Look for a recursion that does not end.")
        }
        OUTPUT => (
            "output-buffer",
            "Buffered output",
            "Output buffers keep",
            "End the buffering with `ob_end_flush()`, or give `ob_start()` a chunk size.",
        ),
        CODE => (
            "code",
            "Much compiled code",
            "Compiled code keeps",
            "Look for an `eval` or an `include` in a loop. Opcache keeps the code of files outside `memory_limit`.",
        ),
        ENGINE => ("holder", "PHP's own tables", "PHP's own tables keep", HOLD_LESS),
        UNEXPLAINED => (
            "unexplained",
            "Memory that no variable holds",
            "A built-in function at work, or an extension, keeps",
            "If that is a result being built or a buffered result set, take it in pieces. \
             `prof run --mode alloc` names the line that allocated it.",
        ),
        _ => return None,
    };
    Some((kind, title, subject, remedy.into()))
}

/// The line that declares the step to clear, if it is the user's; otherwise the nearest step that is.
fn place(view: &View, paths: &Paths, holder: &Holder) -> Option<Step> {
    let route = paths.steps(holder.bulk);
    let (way_in, way_on) = route.split_at(paths.steps(holder.step).len());
    let declared = |&id: &usize| {
        let path = &paths.nodes[id];
        // A variable is found in its function, and a global in the script.
        let scope = if path.name.starts_with('$') { paths.nodes[path.parent?].function } else { path.function };
        let is_script = |id: &FileId| view.summaries().any(|summary| view.stacks[*id].path == summary.script);
        let (file, first_line) = match scope {
            Some(scope) => (view.stacks[scope].file?, view.stacks[scope].line),
            None => ((0..view.stacks.files().len() as u32).map(FileId).find(is_script)?, 1),
        };
        let variable = path.name.rsplit_once(['$', '>']).map(|(_, name)| format!("${name}"));
        let found =
            variable.and_then(|variable| line_of(&read_source(&view.stacks[file]).ok()?, first_line, &variable));
        let line = found.or(scope.map(|_| first_line))?;
        let (name, is_own) = (path.name.clone(), view.is_own_path(&view.stacks[file].path));
        let file = Some(text::safe(&view.stacks[file].path));
        Some((is_own, Step { name, function: path.function, file, line: Some(line), last_line: None }))
    };
    let mut places = way_in.iter().rev().chain(way_on).filter_map(declared);
    places.clone().find(|(is_own, _)| *is_own).or_else(|| places.next()).map(|(_, step)| step)
}

/// The first line from `first` on that has a variable in it.
fn line_of(source: &[String], first: u32, variable: &str) -> Option<u32> {
    let is_whole = |rest: &str| !rest.starts_with(|c: char| c.is_alphanumeric() || c == '_');
    let is_comment = |line: &str| ["//", "/*", "*", "#"].iter().any(|start| line.trim_start().starts_with(start));
    let has_it = |line: &str| !is_comment(line) && line.split(variable).skip(1).any(is_whole);
    (1..).zip(source).find(|&(number, line)| number >= first && has_it(line)).map(|(number, _)| number)
}
