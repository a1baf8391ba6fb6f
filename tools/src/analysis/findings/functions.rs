//! A costly function that has no hot line, as its time is spread over all that it calls.
//!
//! By total time, most of the leading functions only wrap the request or run whatever is registered with them. The one
//! to name does the same work whoever calls it. So a function is not credited with what runs below a *dispatcher*: a
//! function that calls many different ones from one line, or that recurses.

use prof_profile::{FunctionId, Kind, Metric, NodeId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Finding;
use super::evidence::Evidence;
use crate::analysis::words::FunctionSet;
use crate::analysis::{Activity, Place};
use crate::text;
use crate::view::{Category, add, sum};

/// The share from which a function is named if it is known to run many times, and if it is only known to be the user's.
const REPEATED_SHARE: f64 = 0.08;
const OWN_SHARE: f64 = 0.25;
/// How the name of a function starts that returns what it could have kept.
const LOOKUPS: [&str; 10] =
    ["get", "load", "read", "find", "resolve", "parse", "fetch", "lookup", "compute", "calculate"];

#[derive(Clone, Default)]
struct Tally {
    time: u64,
    /// The stacks from which it was reached and did some work.
    frames: Vec<NodeId>,
}

pub fn costly(evidence: &mut Evidence) {
    let view = evidence.view;
    let dispatchers = dispatchers(evidence);
    let mut work = Vec::from_iter(
        evidence
            .unexplained
            .iter()
            .zip(view.values(Metric::Cpu).unwrap_or(&evidence.unexplained))
            .zip(&evidence.analysis.activities)
            .map(|((&time, &cpu), activity)| match activity {
                Activity::CannotBlock => time,
                Activity::MayBlock => time.min(cpu),
                Activity::Compiling | Activity::Collecting => 0,
            }),
    );
    for node in view.node_ids().rev().filter(|&node| !dispatchers[view.function_at(node).index()]) {
        if let Some(parent) = view.stacks[node].parent {
            let below = work[node.index()];
            add(&mut work[parent.index()], below);
        }
    }
    let mut tallies = vec![Tally::default(); dispatchers.len()];
    for node in view.node_ids().filter(|&node| work[node.index()] > 0) {
        let function = view.function_at(node).index();
        if !dispatchers[function] && view.stacks.function_of(node).kind == Kind::User {
            add(&mut tallies[function].time, work[node.index()]);
            tallies[function].frames.push(node);
        }
    }
    let Some(function) = choose(evidence, &tallies, &work) else { return };
    report(evidence, function, &tallies[function.index()], &work);
}

/// By `FunctionId`.
fn dispatchers(evidence: &Evidence) -> Vec<bool> {
    let view = evidence.view;
    let mut is_dispatcher = vec![false; view.stacks.functions().len()];
    // What a library's cache does on a miss is kept already, so its callers are not credited with that either.
    for function in view.function_ids().filter(|&function| view.category(function) == Category::Vendor) {
        is_dispatcher[function.index()] =
            view.name(function).split_once("::").is_some_and(|it| it.0.ends_with("Cache"));
    }
    let function_of = |node| Some(view.function_at(node).index());
    view.each_in_group(is_dispatcher.len(), function_of, |_, function, is_outermost| {
        is_dispatcher[function] |= !is_outermost
    });
    let is_called_code = |&node: &NodeId| view.stacks.function_of(node).kind == Kind::User;
    let calls = view
        .node_ids()
        .filter(is_called_code)
        .filter_map(|node| Some((Place::of(view, view.stacks[node].parent?), view.function_at(node))));
    let mut callees: FxHashMap<Place, usize> = FxHashMap::default();
    for (caller, _) in FxHashSet::from_iter(calls) {
        let count = callees.entry(caller).or_default();
        *count += 1;
        // In a trace, all the lines of a function are one.
        is_dispatcher[caller.function.index()] |= *count >= if caller.line == 0 { 40 } else { 8 };
    }
    is_dispatcher
}

fn choose(evidence: &Evidence, tallies: &[Tally], work: &[u64]) -> Option<FunctionId> {
    let view = evidence.view;
    let time = |function: &FunctionId| tallies[function.index()].time;
    let is_own = |function| view.category(function) == Category::Application;
    // These answer a different question each time.
    let data_layers = FunctionSet::named(view, super::queries::DATA_LAYERS);
    let repeats = |function: FunctionId| {
        let tally = &tallies[function.index()];
        calls(evidence, tally).max(callers(evidence, tally) as u64)
    };
    let is_repeated = |&function: &FunctionId| match is_own(function) {
        true => repeats(function) >= 4,
        false => is_lookup(view.name(function)) && !data_layers.contains(function) && repeats(function) >= 8,
    };
    // The more often a function runs, the likelier it is that calls repeat each other.
    let promise =
        |&function: &FunctionId| (time(&function) as f64 * (1.0 - (repeats(function) as f64).sqrt().recip())) as u64;
    let notable = |share| view.function_ids().filter(move |function| evidence.is_notable(time(function), share));
    let Some(mut function) = notable(REPEATED_SHARE).filter(is_repeated).max_by_key(promise) else {
        // Of nested functions that all have a large total, the innermost says most.
        let own = notable(OWN_SHARE)
            .filter(|&function| is_own(function) && has_own_blame(evidence, &tallies[function.index()]));
        return own.min_by_key(time);
    };
    // A caller that is repeated too, causes much of it and costs nearly as much, is the better place to keep the result.
    let mut tried = FxHashSet::default();
    while tried.insert(function) {
        let mut by_caller: FxHashMap<FunctionId, u64> = FxHashMap::default();
        for (node, parent) in
            tallies[function.index()].frames.iter().filter_map(|&node| Some((node, view.stacks[node].parent?)))
        {
            add(by_caller.entry(view.function_at(parent)).or_default(), work[node.index()]);
        }
        let is_fit = |(caller, part): &(FunctionId, u64)| {
            *part > time(&function) / 3 && time(caller) > time(&function) / 5 * 3 && is_repeated(caller)
        };
        match by_caller.into_iter().filter(is_fit).max_by_key(|&(caller, part)| (part, caller)).map(|it| it.0) {
            Some(caller) => function = caller,
            None => break,
        }
    }
    Some(function)
}

/// Whether a function does more than pass the request on.
fn has_own_blame(evidence: &Evidence, tally: &Tally) -> bool {
    let (view, blame) = (evidence.view, &evidence.analysis.blame);
    let frames = FxHashSet::from_iter(tally.frames.iter().copied());
    let mut callees =
        view.node_ids().filter(|&node| view.stacks[node].parent.is_some_and(|parent| frames.contains(&parent)));
    callees.all(|callee| blame.own(callee).is_some())
}

/// Whether one of the first words of a name, after its class, is a verb of looking up: `wp_get_theme`, `findUser`.
fn is_lookup(name: &str) -> bool {
    let name = name.rsplit([':', '\\']).next().unwrap_or(name);
    let words = name.split('_').filter(|word| !word.is_empty()).take(2);
    words.map(|word| word.split(char::is_uppercase).next().unwrap_or(word)).any(|word| LOOKUPS.contains(&word))
}

/// From how many different stacks it was called.
fn callers(evidence: &Evidence, tally: &Tally) -> usize {
    FxHashSet::from_iter(tally.frames.iter().map(|&node| evidence.view.stacks[node].parent)).len()
}

/// How often it was called in a request, or 0 if that was not counted.
fn calls(evidence: &Evidence, tally: &Tally) -> u64 {
    let calls = evidence.view.values(Metric::Calls).unwrap_or_default();
    let counts = tally.frames.iter().filter_map(|node| calls.get(node.index()).copied());
    sum(counts) / evidence.analysis.basis.count_of(Metric::Calls)
}

fn report(evidence: &mut Evidence, function: FunctionId, tally: &Tally, work: &[u64]) {
    let (view, basis) = (evidence.view, &evidence.analysis.basis);
    let mut by_line: FxHashMap<Place, (u64, NodeId)> = FxHashMap::default();
    for &node in &tally.frames {
        let (time, costliest) = by_line.entry(Place::of(view, node)).or_insert((0, node));
        add(time, work[node.index()]);
        *costliest = if work[node.index()] > work[costliest.index()] { node } else { *costliest };
    }
    let Some((_, frame)) = by_line.into_values().max().filter(|&(_, frame)| !evidence.is_named(frame)) else { return };
    // The figure is the function's total as `prof top` has it, less what other findings have named.
    let outermost = FunctionSet::matching(view, |id| id == function).outermost();
    let nodes = Vec::from_iter(view.node_ids().filter(|node| outermost[node.index()].is_some()));
    let time = evidence.time_of(&nodes);
    let how_often = match (calls(evidence, tally), callers(evidence, tally)) {
        (calls @ 2.., _) => format!(" It is called {} times{}.", text::count(calls), basis.per()),
        (_, callers @ 2..) => format!(" It is called from at least {callers} different stacks."),
        _ => String::new(),
    };
    let is_repeated = !how_often.is_empty();
    let place = evidence.step(frame);
    let (subject, cost) = (evidence.subject(&place), evidence.cost(time));
    let remedy = match (is_repeated, view.category(function)) {
        (true, Category::Application) => "If the calls give the same result, keep it, such as in a static variable.",
        (true, _) => {
            "If the calls give the same result, keep it, there or in its callers. A newer version may do so already."
        }
        (false, _) => {
            "No single line is to blame. Keep its result, or give it less data. `prof top --function` lists what it calls."
        }
    };
    evidence.findings.push(Finding {
        kind: "function",
        title: format!("A costly function: {}", evidence.name(function)),
        evidence: format!("{subject} takes {cost} with all that it calls.{how_often}"),
        remedy: remedy.into(),
        place: Some(place),
        stack: view.stacks.ancestry(frame).take(5).map(|node| evidence.step(node)).collect(),
        ..evidence.costing(time)
    });
    evidence.claim(&nodes);
}
