//! Likely N+1 patterns: one stack that reaches a database, an HTTP server or a cache many times.

use prof_profile::{FunctionId, Kind, Metric, NodeId};

use super::View;
use crate::pattern::Wildcard;

/// Calls in one request from which a stack is pointed out.
const MANY: u64 = 10;

/// Functions that make a round trip each time. Statements and HTTP calls are known by their own frames.
const ROUND_TRIPS: &[&str] = &[
    "PDO::query",
    "PDO::exec",
    "PDOStatement::execute",
    "mysqli*query",
    "mysqli_stmt*execute",
    "SQLite3::query*",
    "SQLite3::exec",
    "SQLite3Stmt::execute",
    "pg_query*",
    "pg_execute",
    "oci_execute",
    "sqlsrv_query",
    "sqlsrv_execute",
    "odbc_exec*",
    "ldap_search",
    "MongoDB\\Driver\\Manager::execute*",
    "MongoDB\\Driver\\Server::execute*",
    "curl_exec",
    "curl_multi_add_handle",
    "SoapClient::__*call",
    "Redis::*",
    "RedisCluster::*",
    "Relay\\Relay::*",
    "Predis\\Client::executeCommand",
    "Memcache*::get",
    "Memcache*::getMulti",
    "Memcache*::set",
    "Memcache*::add",
    "Memcache*::delete",
    "apcu_fetch",
    "apcu_store",
];
/// Methods of those classes that stay in the process.
const LOCAL: &[&str] = &["*::_*ialize", "*::_prefix", "*::_*pack", "*::*Option", "*::getLastError", "*::isConnected"];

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

impl View {
    /// The costliest first. Empty unless the profile counted calls.
    pub fn repeats(&self) -> Vec<Repeat> {
        let Some(calls) = self.values(Metric::Calls) else { return Vec::new() };
        let is_round_trip = self.round_trips();
        let wall = self.values(Metric::Wall).map(|wall| self.inclusive(wall));
        let mut repeats = Vec::new();
        // Below a gap, a node has the calls of many stacks.
        let mut is_explained = self.below_gaps();
        for node in self.node_ids().rev() {
            let (count, Some(parent)) = (calls[node.index()], self.stacks[node].parent) else { continue };
            if count >= MANY && !is_explained[node.index()] && is_round_trip[self.function_at(node).index()] {
                let calls_of = |node: NodeId| calls[node.index()].max(1);
                // No more requests came this way than called its least called frame.
                let entered = self.stacks.ancestry(parent).map(|node| calls[node.index()]).filter(|&calls| calls > 0);
                let calls_per_request = count / entered.fold(self.runs.len().max(1) as u64, u64::min);
                let steps = self.stacks.ancestry(node).zip(self.stacks.ancestry(parent));
                let steps = steps.map(|(callee, caller)| (calls_of(callee).min(count) / calls_of(caller), caller));
                let mut looping = steps.max().map_or(parent, |(_, caller)| caller);
                // `array_map` loops on behalf of its caller.
                looping = self.stacks.ancestry(looping).find(|&at| self.has_source(at)).unwrap_or(looping);
                if calls_per_request >= MANY {
                    let wall_ns = wall.as_ref().map_or(0, |wall| wall[node.index()]);
                    repeats.push(Repeat { node, looping, calls_per_request, calls: count, wall_ns });
                    is_explained[node.index()] = true;
                }
            }
            is_explained[parent.index()] |= is_explained[node.index()] && !self.is_gap(parent);
        }
        repeats.sort_by_key(|repeat| std::cmp::Reverse((repeat.wall_ns, repeat.calls)));
        repeats
    }

    fn has_source(&self, node: NodeId) -> bool {
        self.stacks.function_of(node).file.is_some()
    }

    fn round_trips(&self) -> Vec<bool> {
        let compile = |patterns: &[&str]| patterns.iter().map(|text| Wildcard::new(text)).collect::<Vec<_>>();
        let (remote, local) = (compile(ROUND_TRIPS), compile(LOCAL));
        let any = |patterns: &[Wildcard], id: FunctionId| patterns.iter().any(|pattern| pattern.matches(self.name(id)));
        let is_external = |id: FunctionId| matches!(self.stacks[id].kind, Kind::Query | Kind::Http);
        self.function_ids().map(|id| is_external(id) || any(&remote, id) && !any(&local, id)).collect()
    }
}
