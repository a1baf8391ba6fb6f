//! Waits other than for statements and HTTP calls: a session's lock, sleep, other locks, programs and sockets.

use prof_profile::{Kind, NodeId};

use super::Finding;
use super::evidence::{Evidence, NOTABLE_IN_LIBRARY, Site, Words};
use crate::analysis::Activity;
use crate::analysis::words::{FunctionSet, NameList};

/// A call counts as a wait if it spent at least this part of its time off the processor.
const MOSTLY: f64 = 0.5;

pub fn session_lock(evidence: &mut Evidence) {
    // A handler that is written in PHP waits in calls of its own.
    let inside = FunctionSet::named(evidence.view, "session_start").outermost();
    let may_block = |index: usize| evidence.analysis.activities[index] == Activity::MayBlock;
    let sites = evidence.sites(|node| inside[node.index()].filter(|_| may_block(node.index())).map(|_| ()));
    evidence.report("session-lock", sites, |evidence, site| {
        (evidence.waiting_share(&site.nodes) >= MOSTLY).then(|| Words {
            title: "Waiting for the session's lock".into(),
            evidence: format!("waits in `session_start`{} for", evidence.through(site)),
            details: " Most likely, another request of the same visitor held the session's lock.".into(),
            remedy:
                "Call `session_write_close()` as early as you can in slow requests. Where the session is only read, \
                     use `session_start(['read_and_close' => true])`."
                    .into(),
        })
    });
}

pub fn sleeping(evidence: &mut Evidence) {
    let sleeps = FunctionSet::named(evidence.view, "sleep usleep time_nanosleep time_sleep_until");
    let sites = evidence.sites(|node| sleeps.is_at(node).then_some(()));
    evidence.report("sleep", sites, |evidence, site| {
        Some(Words {
            title: "Sleeping".into(),
            evidence: format!("sleeps in {}{} for", evidence.name_at(site.costliest), evidence.through(site)),
            details: String::new(),
            remedy:
                "Shorten or remove the pause, or wait for the event itself in place of polling. In a worker that has \
                     nothing to do, this is no loss."
                    .into(),
        })
    });
}

/// The functions that wait for one sort of thing, a title, and what to try.
const SORTS: [(&str, &str, &str); 6] = [
    (
        "flock sem_acquire SplFileObject::flock",
        "Waiting for a lock",
        "Hold the lock for less time elsewhere, take a shared one to read, or lock smaller things.",
    ),
    (
        "exec shell_exec system passthru popen pclose proc_* pcntl_wait*",
        "Waiting for another process",
        "Start it once for all items, keep its result, or let it run in the background.",
    ),
    ("mail mb_send_mail", "Sending mail", "Queue the mail, and send it outside the request."),
    (
        "gethostby* dns_* checkdnsrr getmxrr",
        "Waiting for DNS",
        "Keep the answers, or run a caching resolver on this host.",
    ),
    (
        "*fsockopen stream_socket_client socket_connect PDO::__construct PDO::connect mysqli*connect mysqli::__construct pg_*connect Redis::*connect",
        "Waiting for a connection",
        "Connect once and keep the connection, use a persistent one, or bring the server closer.",
    ),
    (
        "*",
        "Waiting",
        "Find what is at the other end. Ask it less often, keep its answers, or move the call out of the request.",
    ),
];

pub fn others(evidence: &mut Evidence) {
    let (view, analysis) = (evidence.view, evidence.analysis);
    let kind = |node| view.stacks.function_of(node).kind;
    // The built-in function that waits, which may have a frame below it that says for what.
    let call_of = |node: NodeId| match kind(node) {
        Kind::Wait => view.stacks[node].parent,
        Kind::Builtin if analysis.activities[node.index()] == Activity::MayBlock => Some(node),
        _ => None,
    };
    let mut sites = evidence.sites(|node| call_of(node).map(|call| view.function_at(call)));
    // The response is complete when `fastcgi_finish_request` hands the processor to the web server.
    let is_felt = |site: &Site| view.name(view.function_at(site.costliest)) != "fastcgi_finish_request";
    sites.retain(|site| evidence.waiting_share(&site.nodes) >= MOSTLY && is_felt(site));
    evidence.report("wait", sites, |evidence, site| {
        let call = call_of(site.costliest)?;
        let (_, title, remedy) =
            SORTS.iter().find(|(names, ..)| NameList::new(names).has(view, view.function_at(call)))?;
        let named =
            if call == site.costliest { String::new() } else { format!(" ({})", evidence.name_at(site.costliest)) };
        Some(Words {
            title: (*title).into(),
            evidence: format!("waits in {}{named}{} for", evidence.name_at(call), evidence.through(site)),
            details: String::new(),
            remedy: (*remedy).into(),
        })
    });
}

/// Time before the script's first line and after its last, which no line causes.
pub fn outside_the_script(evidence: &mut Evidence) {
    /// Handing a response to the web server takes a few milliseconds on any busy machine.
    const SHORTEST_NS: u64 = 50_000_000;
    for (frame, when, remedy) in [
        (
            "[startup]",
            "before the script's first line",
            "Look for a large upload, a slow client, or `session.auto_start`.",
        ),
        (
            "[shutdown]",
            "after the script's last line",
            "Look for a large response to a slow client, a slow write of the session, or very many objects to free.",
        ),
    ] {
        let view = evidence.view;
        let is_frame =
            |&node: &NodeId| view.stacks[node].parent.is_none() && view.name(view.function_at(node)) == frame;
        let time = evidence.time_of(&Vec::from_iter(view.node_ids().filter(is_frame)));
        if evidence.is_notable(time, NOTABLE_IN_LIBRARY) && time / evidence.analysis.basis.count.max(1) >= SHORTEST_NS {
            evidence.findings.push(Finding {
                kind: "wait",
                title: format!("Time {when}"),
                evidence: format!("PHP spends {} in `{frame}`, {when}.", evidence.cost(time)),
                remedy: remedy.into(),
                ..evidence.costing(time)
            });
        }
    }
}
