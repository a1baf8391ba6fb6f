//! Likely N+1 patterns: one stack that reaches a database, an HTTP server or a cache many times.

use prof_profile::{FunctionId, Metric, NodeId};

use super::Analysis;
use super::words::FunctionSet;
use crate::view::sum;

/// Calls in one request from which a stack is pointed out.
const MANY: u64 = 10;

/// Functions that make a round trip each time. Statements and HTTP calls are known by their own frames.
const ROUND_TRIPS: &str = "PDO::query PDO::exec PDOStatement::execute mysqli*query mysqli_stmt*execute SQLite3::query* \
    SQLite3::exec SQLite3Stmt::execute pg_query* pg_execute oci_execute sqlsrv_query sqlsrv_execute odbc_exec* \
    ldap_search MongoDB\\Driver\\Manager::execute* MongoDB\\Driver\\Server::execute* curl_exec curl_multi_add_handle \
    SoapClient::__*call Redis::* RedisCluster::* Relay\\Relay::* Predis\\Client::executeCommand Memcache*::get \
    Memcache*::getMulti Memcache*::set Memcache*::add Memcache*::delete apcu_fetch apcu_store";
/// Methods of those classes that stay in the process.
const LOCAL: &str = "*::_*ialize *::_prefix *::_*pack *::*Option *::getLastError *::isConnected";

#[derive(Clone, Copy, Debug)]
pub struct Repeat {
    /// The stack, which ends in the statement, the host or the function.
    pub node: NodeId,
    /// The frame of that stack where the calls multiply.
    pub looping: NodeId,
    /// In a request that gets there, on average.
    pub calls_per_request: u64,
    pub calls: u64,
    pub wall_ns: u64,
}

impl Repeat {
    pub fn wall_per_request_ns(&self) -> u64 {
        (u128::from(self.wall_ns) * u128::from(self.calls_per_request) / u128::from(self.calls)) as u64
    }
}

impl Analysis<'_> {
    /// The costliest first. Empty unless the profile counted calls.
    pub fn repeats(&self) -> Vec<Repeat> {
        let view = self.view;
        let Some((calls, requests)) = self.external_calls() else { return Vec::new() };
        let is_all_traced = view.values(Metric::Waits).is_none();
        let (remote, local) = (FunctionSet::named(view, ROUND_TRIPS), FunctionSet::named(view, LOCAL));
        let is_external = |id: FunctionId| view.stacks[id].kind.is_external();
        let round_trips =
            FunctionSet::matching(view, |id| is_external(id) || remote.contains(id) && !local.contains(id));
        let wall = view.wall_with_exact_waits().map(|wall| view.inclusive(&wall));
        let mut repeats = Vec::new();
        // Below a gap, a node has the calls of many stacks.
        let mut is_explained = view.below_gaps();
        for node in view.node_ids().rev() {
            let (count, Some(parent)) = (calls[node.index()], view.stacks[node].parent) else { continue };
            if count >= MANY && !is_explained[node.index()] && round_trips.is_at(node) {
                // No more requests came this way than called its least called frame.
                let entered = view.stacks.ancestry(parent).map(|node| calls[node.index()]).filter(|&calls| calls > 0);
                let calls_per_request = count / entered.filter(|_| is_all_traced).fold(requests, u64::min);
                if calls_per_request >= MANY {
                    let wall_ns = wall.as_ref().map_or(0, |wall| wall[node.index()]);
                    repeats.push(Repeat {
                        node,
                        looping: self.looping(node, &calls),
                        calls_per_request,
                        calls: count,
                        wall_ns,
                    });
                    is_explained[node.index()] = true;
                }
            }
            is_explained[parent.index()] |= is_explained[node.index()] && !view.is_gap(parent);
        }
        repeats.sort_by_key(|repeat| std::cmp::Reverse((repeat.wall_ns, repeat.calls)));
        repeats
    }

    /// For each node, the calls that a trace has counted and the waits that another mode has; and in how many requests.
    pub(super) fn external_calls(&self) -> Option<(Vec<u64>, u64)> {
        let counted = [Metric::Calls, Metric::Waits].into_iter().filter(|&metric| self.view.values(metric).is_some());
        let columns = Vec::from_iter(counted.clone().filter_map(|metric| self.view.values(metric)));
        let calls = (0..columns.first()?.len()).map(|node| sum(columns.iter().map(|column| column[node])));
        Some((calls.collect(), sum(counted.map(|metric| self.basis.count_of(metric))).min(self.basis.count.max(1))))
    }

    /// The PHP code in which the calls of a stack multiply most. Only a trace can tell; elsewhere, the blamed frame.
    fn looping(&self, node: NodeId, calls: &[u64]) -> NodeId {
        let stacks = &self.view.stacks;
        let is_counted_code = |at: &NodeId| stacks.function_of(*at).file.is_some() && calls[at.index()] > 0;
        let steps =
            stacks.ancestry(node).zip(stacks.ancestry(node).skip(1)).filter(|(_, caller)| calls[caller.index()] > 0);
        let factors = steps
            .map(|(callee, caller)| (calls[callee.index()].min(calls[node.index()]) / calls[caller.index()], caller));
        // `array_map` loops on behalf of its caller.
        let looping = factors.max().and_then(|(_, caller)| stacks.ancestry(caller).find(is_counted_code));
        looping.unwrap_or_else(|| self.blame.of(node))
    }
}
