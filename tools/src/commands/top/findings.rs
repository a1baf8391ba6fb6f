//! What `prof top` points out without being asked.

use std::cmp::Reverse;

use prof_profile::{FailedAllocation, Metric, NodeId, Outcome};
use serde_json::{Value, json};

use super::{function_json, stack_json, stack_text};
use crate::analysis::heap::Paths;
use crate::analysis::{Analysis, Place, Repeat};
use crate::output::{BAD, BOLD, DIM};
use crate::text;
use crate::view::View;

const MAX_HOLDERS: usize = 3;
const MAX_FRAMES: usize = 6;
const MAX_REPEATS: usize = 5;
const MAX_REPEATS_IN_JSON: usize = 1000;

/// If the script died at `memory_limit`: what it asked for then, if that was much, and who held the memory.
pub fn memory_limit(view: &View) -> String {
    let Some(died) = view.summaries().find(|summary| summary.outcome() == Outcome::MemoryLimit) else {
        return String::new();
    };
    let refused = died.large_failed_allocation();
    let asked = refused.map_or(0, |failed| failed.bytes);
    let parts = [refused.map(refused_text), path_text(view, asked), holders_text(view, asked)];
    if parts.iter().all(Option::is_none) {
        return String::new();
    }
    let limit = text::bytes(died.memory_limit);
    format!("{BAD}The script died at memory_limit ({limit}).{BAD:#} {}", String::from_iter(parts.into_iter().flatten()))
}

fn refused_text(failed: &FailedAllocation) -> String {
    let frames = failed.stack.iter().take(MAX_FRAMES).map(|frame| {
        let (name, file) = (text::safe(&frame.function), text::safe(&frame.file));
        match text::nearby(&file) {
            "" => format!("    {name}\n"),
            place if name == file => format!("    {place}:{}\n", frame.line),
            place => format!("    {name}  {DIM}{place}:{}{DIM:#}\n", frame.line),
        }
    });
    let asker = failed.stack.iter().find(|frame| !frame.file.is_empty());
    let asker = asker.map_or("It".into(), |at| format!("{}:{}", text::nearby(&text::safe(&at.file)), at.line));
    format!("{asker} asked for {} at once:\n{}", text::bytes(failed.bytes), String::from_iter(frames))
}

/// The path that held most in a snapshot of the heap, unless that was little beside the `refused` bytes.
fn path_text(view: &View, refused: u64) -> Option<String> {
    let paths = Paths::new(view)?;
    let step = paths.holders().next()?.step;
    let (held, total) = (paths.nodes[step].total.bytes, paths.total().bytes);
    let (path, size, share) = (paths.spelled(&paths.steps(step)), text::bytes(held), text::percent(held, total));
    let more = format!("{DIM}prof top --metric retained shows who held the memory.{DIM:#}");
    (held > total.saturating_add(refused) / 10)
        .then(|| format!("{BOLD}{path}{BOLD:#} kept {size} alive ({share}).\n{more}\n"))
}

/// A stack that held little beside the `refused` bytes is not to blame.
fn holders_text(view: &View, refused: u64) -> Option<String> {
    let (live, total) = (view.values(Metric::Live)?, view.total(Metric::Live));
    let least = total.saturating_add(refused) / 20;
    let mut holders: Vec<NodeId> = view.node_ids().filter(|node| live[node.index()] > least).collect();
    holders.sort_by_key(|node| Reverse(live[node.index()]));
    let stacks = holders.into_iter().take(MAX_HOLDERS).map(|node| {
        let held = live[node.index()];
        stack_text(view, node, &format!("{:>10} {:>6}  ", text::bytes(held), text::percent(held, total)))
    });
    let stacks: String = stacks.collect();
    let rest = match (stacks.is_empty(), refused) {
        (true, 0) => ", by many small stacks.",
        (true, _) => ".",
        (false, _) => ", most of it by:",
    };
    Some(format!("{} were held then{rest}\n{stacks}", text::bytes(total)))
}

pub fn repeats_text(analysis: &Analysis) -> String {
    let (view, repeats) = (analysis.view, analysis.repeats());
    if repeats.is_empty() {
        return String::new();
    }
    let mut text = format!("\n{BOLD}Likely N+1: one stack makes the same kind of call many times{BOLD:#}\n");
    for repeat @ &Repeat { node, looping, calls_per_request, .. } in repeats.iter().take(MAX_REPEATS) {
        let (time, each) = (text::duration(repeat.wall_per_request_ns()), analysis.basis.per());
        let name = text::shorten(view.name(view.function_at(node)), 200);
        text += &format!("{:>7} × {name}  {DIM}{time}{each}{DIM:#}\n", text::count(calls_per_request));

        let mut name_frame = |words: &str, node: NodeId| {
            let Place { function, line } = Place::of(view, node);
            let (name, place) = (view.short_name(function), view.location(function, line));
            text += &format!("          {words} {name}  {DIM}{place}{DIM:#}\n");
        };
        name_frame("the loop is in", looping);
        if let Some(own) = analysis.blame.own(node).filter(|&own| view.function_at(own) != view.function_at(looping)) {
            name_frame("asked for by", own);
        }
        let between = view.stacks.ancestry(node).skip(1).take_while(|&step| step > looping);
        let mut between: Vec<&str> = between.map(|step| view.short_name(view.function_at(step))).collect();
        between.reverse();
        if between.len() > 4 {
            between.splice(2..between.len() - 1, ["…"]);
        }
        if !between.is_empty() {
            text += &format!("          through {}\n", between.join(" → "));
        }
    }
    if repeats.len() > MAX_REPEATS {
        text += &format!("{DIM}… and {} more, which --json lists{DIM:#}\n", repeats.len() - MAX_REPEATS);
    }
    text
}

pub fn repeats_json(analysis: &Analysis) -> Value {
    let view = analysis.view;
    let describe = |repeat: Repeat| {
        let in_loop = view.function_at(repeat.looping);
        let cause = Place::of(view, analysis.blame.of(repeat.node));
        json!({
            "cause": function_json(view, cause.function, cause.known_line(view).unwrap_or(0)),
            "name": view.name(view.function_at(repeat.node)),
            "calls": repeat.calls,
            "calls_per_request": repeat.calls_per_request,
            "wall": repeat.wall_ns,
            "loop": function_json(view, in_loop, view.stacks[in_loop].line),
            "stack": stack_json(view, repeat.node),
        })
    };
    analysis.repeats().into_iter().take(MAX_REPEATS_IN_JSON).map(describe).collect()
}
