//! The findings. Each rule looks for one kind of problem, and claims the time that it has explained, so that no later
//! rule names the same cost again. Rules for particular problems therefore come before the general ones.

mod causes;
mod endings;
mod engine;
mod evidence;
mod functions;
mod heap;
mod lines;
mod loading;
mod loops;
mod memory;
mod opcache;
mod queries;
mod waits;

use prof_profile::{FunctionId, Metric, Mode};

use super::Analysis;
use crate::text;
use evidence::Evidence;
pub use heap::growing_holders;

/// In its sentences, users' text and settings stand in Markdown's code spans; nothing else is markup.
#[derive(Clone, Debug, Default)]
pub struct Finding {
    /// Names the rule, for scripts.
    pub kind: &'static str,
    pub title: String,
    /// What the profile shows.
    pub evidence: String,
    /// The most that a fix could gain.
    pub gain: String,
    pub remedy: String,
    /// From 0 to 1: the part of the time, or for a finding on memory of the memory, that it is about.
    pub share: f64,
    /// The line to change. A finding on a setting or on the machine has none.
    pub place: Option<Step>,
    /// The setting or command that the remedy names.
    pub setting: Option<String>,
    /// A few frames around the place, innermost first.
    pub stack: Vec<Step>,
}

/// A frame, as a finding names it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub name: String,
    /// `None` if it is in none of the profile's stacks.
    pub function: Option<FunctionId>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// Set if PHP cannot tell the lines from `line` to this one apart.
    pub last_line: Option<u32>,
}

impl Step {
    /// `src/Repo.php:41`, with a path that holds from the current directory.
    pub fn location(&self) -> Option<String> {
        let file = text::nearby(self.file.as_ref()?);
        Some(match (self.line, self.last_line) {
            (Some(line), Some(last)) => format!("{file}:{line}-{last}"),
            (Some(line), None) => format!("{file}:{line}"),
            _ => file.to_owned(),
        })
    }
}

type Rule = fn(&mut Evidence);

const RULES_ON_MEMORY: &[Rule] = &[endings::memory_limit, heap::holders, memory::leak, memory::holder, memory::churn];
const RULES_ON_TIME: &[Rule] = &[
    endings::time_limit,
    memory::growing_usage,
    engine::starved,
    engine::debugger,
    loading::templates,
    loading::autoloading,
    opcache::compiling,
    engine::collector,
    loops::suspended,
    loops::blocked,
    waits::session_lock,
    waits::sleeping,
    queries::repeated,
    queries::slow,
    loading::file_checks,
    waits::others,
    waits::outside_the_script,
    lines::quadratic,
    lines::dominant,
    functions::costly,
    lines::hot,
];

impl Analysis<'_> {
    /// The costliest first.
    pub fn findings(&self) -> Vec<Finding> {
        let mut evidence = Evidence::new(self);
        RULES_ON_MEMORY.iter().for_each(|rule| rule(&mut evidence));
        // `alloc` mode is a question about memory, and its hooks distort the times.
        if evidence.findings.is_empty() || self.view.mode() != Some(Mode::Alloc) {
            RULES_ON_TIME.iter().for_each(|rule| rule(&mut evidence));
        }
        evidence.findings.sort_by(|a, b| b.share.total_cmp(&a.share));
        evidence.findings
    }

    /// What to tell a user for whom there is no finding.
    pub fn why_no_findings(&self) -> String {
        /// With this many samples, a tenth of the time is enough for a finding.
        const ENOUGH: u64 = 100;
        let samples = self.view.total(Metric::Wall) / evidence::grain_ns(self.view);
        match self.view.why_empty(Metric::Wall) {
            _ if self.view.mode() == Some(Mode::Heap) => {
                "No one path holds much of the memory. `prof top` shows how it is spread.".to_owned()
            }
            Some(why) => format!("Nothing to explain: {why}."),
            None if samples < ENOUGH && self.view.mode() == Some(Mode::Trace) => {
                "Nothing stands out in so short a run. Merge more runs, or repeat the work.".to_owned()
            }
            None if samples < ENOUGH => format!(
                "Nothing stands out, but that rests on only about {}. Merge more {}s, or set a shorter `PROF_PERIOD`.",
                text::plural(samples.max(1) as usize, "sample"),
                self.basis.noun
            ),
            None => "Nothing stands out: no line of yours, statement or setting accounts for much of the time. \
                     `prof top --by package` and `prof flamegraph` show how it is spread."
                .to_owned(),
        }
    }
}
