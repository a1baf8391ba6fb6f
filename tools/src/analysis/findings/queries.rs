//! Statements and calls to other servers: many of one kind (N+1), or slow ones.

use std::cmp::Reverse;

use prof_profile::{FunctionId, Kind, NodeId};
use rustc_hash::FxHashMap;

use super::evidence::{Evidence, Site, Words};
use crate::analysis::words::FunctionSet;
use crate::analysis::{Place, Repeat};
use crate::text;
use crate::view::{Category, add, sum};

/// The code that builds a statement and turns its rows into objects, whose time goes when the statement does.
pub const DATA_LAYERS: &str = "PDO* mysqli* SQLite3* pg_* curl_* Redis* wpdb::* WP_*Query::* Illuminate\\Database\\* \
    Doctrine\\* Wikimedia\\Rdbms\\* Drupal\\Core\\Database\\* Cake\\ORM\\* Cake\\Database\\* yii\\db\\* GuzzleHttp\\* Predis\\*";

/// A line, and the function that it calls.
type Call = (Place, Option<FunctionId>);

pub fn repeated(evidence: &mut Evidence) {
    let (view, analysis) = (evidence.view, evidence.analysis);
    let call_of = |node| -> Call {
        (Place::of(view, evidence.cause(node)), evidence.entry(node).map(|entry| view.function_at(entry)))
    };
    let mut loops: FxHashMap<Call, Vec<Repeat>> = FxHashMap::default();
    analysis.repeats().into_iter().for_each(|repeat| loops.entry(call_of(repeat.node)).or_default().push(repeat));
    if loops.is_empty() {
        return;
    }
    let mut members: FxHashMap<Call, Vec<NodeId>> = FxHashMap::default();
    for node in view.node_ids().filter(|node| evidence.unexplained[node.index()] > 0) {
        // Another statement of the same call does not go away with the repeated ones.
        let call = call_of(node);
        let is_repeated = |repeats: &Vec<Repeat>| {
            let mut names = view.stacks.ancestry(node).take(2).map(|at| view.function_at(at));
            names.any(|name| repeats.iter().any(|it| view.function_at(it.node) == name))
        };
        if loops
            .get(&call)
            .is_some_and(|it| view.category(view.function_at(node)) != Category::External || is_repeated(it))
        {
            members.entry(call).or_default().push(node);
        }
    }
    let layers = FunctionSet::named(view, DATA_LAYERS);
    let site_of = |(call, nodes): (Call, Vec<NodeId>)| {
        let repeats = &loops[&call];
        let is_access = |&node: &NodeId| {
            let mut below_line = view.stacks.ancestry(node).take_while(|&at| at > analysis.blame.of(node));
            below_line.any(|at| {
                layers.is_at(at) || repeats.iter().any(|it| view.function_at(it.node) == view.function_at(at))
            })
        };
        // A call that mostly does other work, such as rendering a page, is charged only for its access to data.
        let access = Vec::from_iter(nodes.iter().copied().filter(is_access));
        let nodes = if evidence.time_of(&access) >= evidence.time_of(&nodes) / 2 { nodes } else { access };
        let (node, blame) = (repeats[0].node, &analysis.blame);
        Site {
            frame: evidence.cause(node),
            is_own: blame.own(node).is_some(),
            amount: evidence.time_of(&nodes),
            costliest: node,
            nodes,
        }
    };
    let mut sites = Vec::from_iter(members.into_iter().map(site_of));
    sites.sort_by_key(|site| (Reverse(site.amount), site.costliest));
    let repeats: FxHashMap<NodeId, Vec<Repeat>> =
        loops.into_values().map(|repeats| (repeats[0].node, repeats)).collect();
    evidence.report("n+1", sites, |evidence, site| Some(describe_loop(evidence, site, &repeats[&site.costliest])));
}

fn describe_loop(evidence: &Evidence, site: &Site, repeats: &[Repeat]) -> Words {
    let view = evidence.view;
    let callee = view.function_at(site.costliest);
    let (same, others): (Vec<&Repeat>, Vec<&Repeat>) =
        repeats.iter().partition(|it| view.function_at(it.node) == callee);
    let times = |repeats: &[&Repeat]| text::count(sum(repeats.iter().map(|repeat| repeat.calls_per_request)));
    let mut details = String::new();
    if !others.is_empty() {
        details += &format!(" It makes {} other such calls with them.", times(&others));
    }
    if view.function_at(repeats[0].looping) != view.function_at(site.frame) {
        details += &format!(" The calls multiply in {}.", evidence.subject(&evidence.step(repeats[0].looping)));
    }
    let is_write =
        ["INSERT", "UPDATE", "DELETE", "REPLACE"].iter().any(|verb| view.name(callee).to_uppercase().starts_with(verb));
    let (verb, remedy) = match view.stacks[callee].kind {
        Kind::Query if is_write => ("runs", "Write many rows with one statement, or at least in one transaction."),
        Kind::Query => (
            "runs",
            "Fetch all the rows with one statement before the loop: `IN (...)`, a join, or your ORM's eager loading.",
        ),
        Kind::Wait => {
            ("waits for", "Do it once for all items: keep one connection, use one transaction, or start one program.")
        }
        Kind::Http | Kind::Request => {
            ("calls", "Ask for all items in one call, send the calls side by side, or keep the answers.")
        }
        _ => ("calls", "Ask for all items in one call or in a pipeline, or keep the answers."),
    };
    let (name, per, through) =
        (full_name(evidence, site.costliest), evidence.analysis.basis.per(), evidence.through(site));
    Words {
        title: "N+1: one call for each item".into(),
        evidence: format!("{verb} {name} {} times{per}{through}, which takes", times(&same)),
        details,
        remedy: remedy.into(),
    }
}

/// A request is named with its host.
fn full_name(evidence: &Evidence, node: NodeId) -> String {
    let host =
        evidence.view.stacks[node].parent.filter(|_| evidence.view.stacks.function_of(node).kind == Kind::Request);
    evidence.name_at(node) + &host.map(|host| format!(" at {}", evidence.name_at(host))).unwrap_or_default()
}

pub fn slow(evidence: &mut Evidence) {
    /// A call that takes less is not slow, however short the request.
    const QUICK_NS: u64 = 2_000_000;
    let view = evidence.view;
    for (kind, name, title, verb, remedy) in [
        (
            Kind::Query,
            "statement",
            "A slow statement",
            "runs",
            "Look at its plan with `EXPLAIN`: add an index, fetch fewer rows, or keep the result.",
        ),
        (
            Kind::Http,
            "host",
            "A slow host",
            "waits for",
            "Keep its answer, set a short timeout, or move the call out of the request.",
        ),
        (
            Kind::Command,
            "statement",
            "A slow command",
            "sends",
            "Ask for less data, use a command that does not scan, or keep the answer.",
        ),
    ] {
        // What is below a host, such as its path, is part of the same wait.
        let outermost = FunctionSet::matching(view, |function| view.stacks[function].kind == kind).outermost();
        let sites = evidence.sites(|node| outermost[node.index()].map(|call| view.function_at(call)));
        evidence.report(name, sites, |evidence, site| {
            let call = outermost[site.costliest.index()]?;
            let details = match calls_of(evidence, site, &outermost) {
                0 => " If these are many quick calls, `prof run --mode trace` counts them.".into(),
                calls if site.amount / calls < QUICK_NS => return None,
                calls => format!(" One call takes {} on average.", text::duration(site.amount / calls)),
            };
            let evidence = format!("{verb} {}{}, which takes", evidence.name_at(call), evidence.through(site));
            Some(Words { title: title.into(), evidence, details, remedy: remedy.into() })
        });
    }
}

/// How often a site made its call, or 0 if some of its runs did not count that.
fn calls_of(evidence: &Evidence, site: &Site, outermost: &[Option<NodeId>]) -> u64 {
    let (view, basis) = (evidence.view, &evidence.analysis.basis);
    let Some((calls, _)) = evidence.analysis.external_calls().filter(|&(_, requests)| requests == basis.count) else {
        return 0;
    };

    let line_of = |node| Place::of(view, evidence.cause(node));
    let wanted = outermost[site.costliest.index()].map(|call| (view.function_at(call), line_of(call)));
    // Stacks on which no sample fell have made calls too.
    let mut count = 0;
    for node in view.node_ids().filter(|&node| outermost[node.index()] == Some(node)) {
        add(&mut count, if Some((view.function_at(node), line_of(node))) == wanted { calls[node.index()] } else { 0 });
    }
    count
}
