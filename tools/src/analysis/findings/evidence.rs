//! What the rules work with: the time that is still unexplained, the lines that caused it, and common sentences.

use std::cmp::Reverse;
use std::hash::Hash;

use prof_profile::{FunctionId, Kind, Metric, Mode, NodeId};
use rustc_hash::FxHashMap;

use super::causes::{self, Cause};
use super::{Finding, Step};
use crate::analysis::{Activity, Analysis, Place, code};
use crate::text;
use crate::view::{View, add, sum};

/// No finding is about a smaller share.
pub const LEAST: f64 = 0.03;
/// The share from which a particular problem is named, at a line of the user's.
pub const NOTABLE: f64 = 0.05;
/// The same where no line of the user's is involved, so that there is less that they can do.
pub const NOTABLE_IN_LIBRARY: f64 = 0.3;
/// The share from which a cost is named although no single line has much of it.
const WIDESPREAD: f64 = 0.2;
/// The most findings of one kind.
const MAX_OF_A_KIND: usize = 3;
const FEWEST_SAMPLES: f64 = 5.0;

/// The time that one sample stands for. A trace measures its times, but not so well that less would count.
pub fn grain_ns(view: &View) -> u64 {
    const MEASURED_NS: u64 = 200_000;
    if matches!(view.mode(), Some(Mode::Trace | Mode::Spans)) { MEASURED_NS } else { view.time_per_sample_ns().max(1) }
}

pub struct Evidence<'a> {
    pub analysis: &'a Analysis<'a>,
    pub view: &'a View,
    /// For each node, the wall time that no finding has claimed.
    pub unexplained: Vec<u64>,
    /// The time against which a rule's threshold is held: the wall time, but for what other processes took.
    pub own_time: u64,
    pub findings: Vec<Finding>,
    wall: u64,
    grain_ns: u64,
    causes: Vec<Cause>,
}

/// The stacks of one kind that one line has caused.
pub struct Site {
    /// The blamed frame of the costliest stack.
    pub frame: NodeId,
    /// Whether that frame is the user's.
    pub is_own: bool,
    pub amount: u64,
    pub costliest: NodeId,
    pub nodes: Vec<NodeId>,
}

/// What a rule has to say about a site. `evidence` follows the site's place, as in `sleeps for`, and precedes its cost.
pub struct Words {
    pub title: String,
    pub evidence: String,
    /// Whole sentences that follow the cost.
    pub details: String,
    pub remedy: String,
}

impl<'a> Evidence<'a> {
    pub fn new(analysis: &'a Analysis<'a>) -> Self {
        let view = analysis.view;
        let mut unexplained = view.wall_with_exact_waits().unwrap_or_else(|| vec![0; view.stacks.nodes().len()]);
        // Where opcache was off for the profile's sake, other requests do not compile, so shares leave that out.
        if view.summaries().all(|summary| summary.compiled_afresh) {
            let compiling =
                unexplained.iter_mut().zip(&analysis.activities).filter(|(_, it)| **it == Activity::Compiling);
            compiling.for_each(|(time, _)| *time = 0);
        }
        let causes = causes::of_nodes(analysis, &unexplained);
        // Shares have the base of the other views, unless the exact waits or the compiling have moved it far.
        let (sampled, all) = (view.total(Metric::Wall), sum(unexplained.iter().copied()));
        let wall = if all.abs_diff(sampled) <= sampled / 20 { sampled } else { all };
        let wall = wall.saturating_add(view.time_between_turns());
        let grain_ns = grain_ns(view);
        Self { analysis, view, unexplained, own_time: wall, findings: Vec::new(), wall, grain_ns, causes }
    }

    /// The frame whose line is named for this stack.
    pub fn cause(&self, node: NodeId) -> NodeId {
        self.causes[node.index()].frame
    }

    /// The frame of this stack that the blamed one called.
    pub fn entry(&self, node: NodeId) -> Option<NodeId> {
        self.causes[node.index()].entry
    }

    /// Whether a time reaches a share, on enough samples that it would not fall far below it by chance.
    pub fn is_notable(&self, time: u64, share: f64) -> bool {
        let (samples, least) = (time as f64 / self.grain_ns as f64, self.own_time as f64 * share);
        let surely = (samples - 2.0 * samples.sqrt()) * self.grain_ns as f64;
        time as f64 >= least.max(self.wall as f64 * LEAST) && samples >= FEWEST_SAMPLES && surely >= least / 2.0
    }

    /// Whether a site reaches a share. Its waits were timed by the clock, and need no number of samples.
    fn is_notable_site(&self, site: &Site, share: f64) -> bool {
        const LEAST_NS: u64 = 1_000_000;
        // A shortage of CPU lengthens a wait for a local server too, and stays in that wait's time.
        let is_wait = self.analysis.activities[site.costliest.index()] == Activity::MayBlock;
        if is_wait && (site.amount as f64) < self.wall as f64 * share {
            return false;
        }
        let waited = self.view.values(Metric::Waited).filter(|_| self.view.has_exact_waits());
        let timed = waited.map_or(0, |waited| sum(site.nodes.iter().map(|node| waited[node.index()]))).min(site.amount);
        self.is_notable(site.amount, share) || timed >= LEAST_NS && timed as f64 >= self.wall as f64 * share
    }

    pub fn time_of(&self, nodes: &[NodeId]) -> u64 {
        sum(nodes.iter().map(|node| self.unexplained[node.index()]))
    }

    /// The part of these stacks' wall time that they spent off the processor.
    pub fn waiting_share(&self, nodes: &[NodeId]) -> f64 {
        let of =
            |metric| self.view.values(metric).map_or(0, |values| sum(nodes.iter().map(|node| values[node.index()])));
        1.0 - of(Metric::Cpu) as f64 / of(Metric::Wall).max(1) as f64
    }

    pub fn claim(&mut self, nodes: &[NodeId]) {
        nodes.iter().for_each(|node| self.unexplained[node.index()] = 0);
    }

    /// The unexplained time of the stacks that have a key, by key and blamed line; the costliest first.
    pub fn sites<K: Eq + Hash>(&self, key: impl Fn(NodeId) -> Option<K>) -> Vec<Site> {
        self.sites_in(&self.unexplained, key)
    }

    /// The same for any values. Stacks without a value are left out.
    pub fn sites_in<K: Eq + Hash>(&self, values: &[u64], key: impl Fn(NodeId) -> Option<K>) -> Vec<Site> {
        let mut groups: FxHashMap<(Place, K), Vec<NodeId>> = FxHashMap::default();
        for node in self.view.node_ids().filter(|node| values[node.index()] > 0) {
            // Below a gap, no line is known to be the cause.
            let blamed = Some(self.cause(node)).filter(|&blamed| self.view.is_code(self.view.function_at(blamed)));
            if let Some((blamed, key)) = blamed.zip(key(node)) {
                groups.entry((Place::of(self.view, blamed), key)).or_default().push(node);
            }
        }
        let mut sites = Vec::from_iter(groups.into_values().filter_map(|nodes| self.site(values, nodes)));
        sites.sort_by_key(|site| (Reverse(site.amount), site.costliest));
        sites
    }

    pub fn site(&self, values: &[u64], nodes: Vec<NodeId>) -> Option<Site> {
        let costliest = *nodes.iter().max_by_key(|node| values[node.index()])?;
        let (blame, amount) = (&self.analysis.blame, sum(nodes.iter().map(|node| values[node.index()])));
        Some(Site { frame: self.cause(costliest), is_own: blame.own(costliest).is_some(), amount, costliest, nodes })
    }

    /// Of the functions that `pick` gives for a site's stacks, the one with the most time, and that time.
    pub fn costliest_function(
        &self,
        site: &Site,
        pick: impl Fn(NodeId) -> Option<NodeId>,
    ) -> Option<(FunctionId, u64)> {
        let mut times: FxHashMap<FunctionId, u64> = FxHashMap::default();
        for (node, picked) in site.nodes.iter().filter_map(|&node| Some((node, pick(node)?))) {
            add(times.entry(self.view.function_at(picked)).or_default(), self.unexplained[node.index()]);
        }
        times.into_iter().max_by_key(|&(function, time)| (time, function))
    }

    /// Makes a finding of each of the first sites that are notable and of which `describe` has something to say.
    /// Where many lines share a large cost, the first is named although its own share is small.
    pub fn report(&mut self, kind: &'static str, sites: Vec<Site>, describe: impl Fn(&Self, &Site) -> Option<Words>) {
        let all = sum(sites.iter().map(|site| site.amount));
        let is_widespread = self.is_notable(all, WIDESPREAD);
        let is_notable = |(rank, site): &(usize, &Site)| match (site.is_own, is_widespread && *rank == 0) {
            (true, true) => self.is_notable_site(site, LEAST),
            (true, false) => self.is_notable_site(site, NOTABLE),
            (false, _) => self.is_notable_site(site, NOTABLE_IN_LIBRARY),
        };
        let notable = sites.iter().enumerate().filter(is_notable);
        let mut told =
            Vec::from_iter(notable.filter_map(|(_, site)| Some((site, describe(self, site)?))).take(MAX_OF_A_KIND));
        let (rest, others) =
            (all.saturating_sub(sum(told.iter().map(|(site, _)| site.amount))), sites.len() - told.len());
        if let Some((_, words)) = told.first_mut().filter(|_| self.is_notable(rest, NOTABLE)) {
            words.details += &format!(
                " More of the kind, at {}, takes {}.",
                text::plural(others, "other place"),
                self.percent(rest)
            );
        }
        for (site, words) in told {
            self.report_site(kind, site, site.costliest, words);
        }
    }

    /// `innermost` is where the finding's stack starts.
    pub fn report_site(&mut self, kind: &'static str, site: &Site, innermost: NodeId, words: Words) {
        let Words { title, evidence, details, remedy } = words;
        let place = self.step(site.frame);
        let evidence = format!("{} {evidence} {}.{details}", self.subject(&place), self.cost(site.amount));
        let finding = Finding {
            kind,
            title,
            evidence,
            remedy,
            place: Some(place),
            stack: self.stack(innermost),
            ..self.costing(site.amount)
        };
        self.findings.push(finding);
        self.claim(&site.nodes);
    }

    /// A finding that has only the share and the gain of this much time.
    pub fn costing(&self, time: u64) -> Finding {
        let gain = format!(
            "At most {}, which is {} of the time.",
            self.analysis.basis.mean(Metric::Wall, time),
            self.percent(time)
        );
        Finding { share: (time as f64 / self.wall.max(1) as f64).min(1.0), gain, ..Finding::default() }
    }

    /// Whether a finding names this frame's line already.
    pub fn is_named(&self, frame: NodeId) -> bool {
        let step = self.step(frame);
        let mut places = self.findings.iter().filter_map(|finding| finding.place.as_ref());
        places.any(|place| (&place.file, place.line) == (&step.file, step.line))
    }

    pub fn percent(&self, time: u64) -> String {
        text::percent(time.min(self.wall), self.wall)
    }

    /// `412 ms per request (41.2%)`.
    pub fn cost(&self, time: u64) -> String {
        format!("{} ({})", self.analysis.basis.mean(Metric::Wall, time), self.percent(time))
    }

    /// A function's name as a code span.
    pub fn name(&self, function: FunctionId) -> String {
        code(self.view.short_name(function))
    }

    pub fn name_at(&self, node: NodeId) -> String {
        self.name(self.view.function_at(node))
    }

    /// `` `Repo::find` at `src/Repo.php:41` (plugin shop) ``, to begin a sentence with.
    pub fn subject(&self, step: &Step) -> String {
        let package = step.function.and_then(|function| self.view.package(function));
        let package = package.map(|name| format!(" (in {})", code(&name))).unwrap_or_default();
        match step.location() {
            Some(location) if step.file.as_ref() == Some(&step.name) => format!("{}{package}", code(&location)),
            Some(location) => format!("{} at {}{package}", code(&step.name), code(&location)),
            // A template that is no file has lines all the same.
            None => code(&step.name) + &step.line.map(|line| format!(" on its line {line}")).unwrap_or_default(),
        }
    }

    /// `` through `get_option` ``, if the site's line reaches its costliest stack through a library.
    pub fn through(&self, site: &Site) -> String {
        let entry = self.entry(site.costliest).filter(|&entry| self.view.stacks.function_of(entry).kind == Kind::User);
        entry.map(|entry| format!(" through {}", self.name_at(entry))).unwrap_or_default()
    }

    pub fn step(&self, node: NodeId) -> Step {
        let place = Place::of(self.view, node);
        Step {
            name: self.view.name(place.function).to_owned(),
            function: Some(place.function),
            file: self.view.path(place.function),
            line: place.known_line(self.view),
            last_line: Some(self.view.stacks[self.view.stacks[node].frame].last_line).filter(|&line| line != 0),
        }
    }

    /// The frames that say most: the innermost two, the library's function that the blamed line called, that line,
    /// its caller, and further out the user's lines and the hooks or events that ran them.
    pub fn stack(&self, innermost: NodeId) -> Vec<Step> {
        const MAX_FRAMES: usize = 7;
        let blame = &self.analysis.blame;
        let (blamed, entry) = (blame.of(innermost), self.entry(innermost));
        let is_telling = |&(depth, node): &(usize, NodeId)| match node > blamed {
            true => depth < 2 || Some(node) == entry,
            false => {
                let is_near = node == blamed || Some(node) == self.view.stacks[blamed].parent;
                let is_context = self.view.stacks.function_of(node).kind == Kind::Context;
                is_near || is_context || blame.own(node) == Some(node) || blame.own(blamed).is_none()
            }
        };
        let mut frames =
            Vec::from_iter(self.view.stacks.ancestry(innermost).enumerate().filter(is_telling).map(|(_, node)| node));
        frames.dedup_by_key(|node| Place::of(self.view, *node));
        frames.into_iter().take(MAX_FRAMES).map(|node| self.step(node)).collect()
    }
}
