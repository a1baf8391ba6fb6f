//! Which step of a path to name.
//!
//! In `$bus → Bus->listeners[*] → {closure} → $importer → Importer->rows[*]`, every step holds nearly all the memory.
//! The one to clear is `Bus->listeners`: the last variable or property of which there is only one.

use prof_profile::heap::{BACKTRACE, UNSEEN};

use super::Paths;

/// A step with at most this many values is still taken for one place in the program.
const FEW: u64 = 3;

/// What holds a root's memory. All numbers are ids of [`Paths`].
pub struct Holder {
    pub root: usize,
    /// The step to clear, or the root if there is none.
    pub step: usize,
    /// The end of the path on which most of that step's memory lies.
    pub bulk: usize,
    /// If the memory divides below the step among several others that could be cleared: those, the largest first.
    pub parts: Vec<usize>,
}

impl Paths {
    /// One for each root that can be a cause, the largest first.
    pub fn holders(&self) -> impl Iterator<Item = Holder> + '_ {
        let is_cause = |&&root: &&usize| ![BACKTRACE, UNSEEN].contains(&self.nodes[root].name.as_str());
        self.nodes[0].children.iter().filter(is_cause).map(|&root| {
            let step = self.step_to_clear(root).unwrap_or(root);
            let least = self.nodes[step].total.bytes / 10;
            let fork = self.main_line(step, 80).last().unwrap_or(step);
            let branches = self.nodes[fork].children.iter().filter(|&&id| self.nodes[id].total.bytes >= least);
            let mut parts = Vec::from_iter(branches.filter_map(|&branch| self.step_to_clear(branch)));
            // What a step holds alone and what it shares are two paths, and one place to clear.
            let mut names = rustc_hash::FxHashSet::default();
            parts.retain(|&part| names.insert(&self.nodes[part].name));
            Holder { root, step, bulk: self.main_line(step, 50).last().unwrap_or(step), parts }
        })
    }

    /// Another holder that must let go too, if this step does not hold its values alone.
    pub fn other_holder(&self, step: usize) -> Option<&str> {
        let shared = self.main_line(step, 50).map(|id| &self.nodes[id]).take_while(|path| path.is_shared);
        shared.filter_map(|path| path.with.as_deref()).next()
    }

    fn step_to_clear(&self, start: usize) -> Option<usize> {
        let is_place = |&id: &usize| is_clearable(&self.nodes[id].name) && self.count_at(id) <= FEW;
        self.main_line(start, 80).filter(is_place).last()
    }

    /// A closure or a generator lies one step further, at the name of its function. A shared step may only lead on.
    fn count_at(&self, id: usize) -> u64 {
        let path = &self.nodes[id];
        let next = path.children.iter().map(|&child| &self.nodes[child]);
        let is_function = |name: &str| name.ends_with("()") || name.starts_with('{');
        let count = path.instances + next.filter(|it| is_function(&it.name)).map(|it| it.instances).sum::<u64>();
        if count > 0 || !path.is_shared {
            return count;
        }
        // The values at this very step, if it has any, are below the same names without the marks.
        let twins = self.names(id).into_iter().fold(vec![0], |paths: Vec<usize>, name| {
            let children = paths.into_iter().flat_map(|id| &self.nodes[id].children).copied();
            children.filter(|&child| self.nodes[child].name == name).collect()
        });
        twins.into_iter().map(|twin| self.nodes[twin].instances).sum()
    }

    /// A path, and each further step that still has this percentage of the bytes of the one before.
    fn main_line(&self, start: usize, percent: u64) -> impl Iterator<Item = usize> + '_ {
        std::iter::successors(Some(start), move |&id| {
            let least = (self.nodes[id].total.bytes / 100 * percent).max(1);
            self.nodes[id].children.first().copied().filter(|&child| self.nodes[child].total.bytes >= least)
        })
    }
}

/// Whether a step is a variable or a property that the program can assign to.
fn is_clearable(name: &str) -> bool {
    (name.contains('$') || name.contains("->")) && name != "$this" && !name.ends_with('}')
}
