//! The names of endpoints, each kept once.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

/// Valid only in the [`Names`] that issued it, until that drops names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NameId(u32);

impl NameId {
    /// The name of all that have none of their own.
    pub const OTHERS: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

pub struct Names(IndexSet<String, FxBuildHasher>);

impl Names {
    pub fn new(others: &str) -> Self {
        Self(IndexSet::from_iter([others.to_owned()]))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// In the order of their ids.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    pub fn get(&self, id: NameId) -> &str {
        &self.0[id.index()]
    }

    pub fn intern(&mut self, name: String) -> NameId {
        NameId(self.0.insert_full(name).0 as u32)
    }

    /// Keeps these names, and returns the new id for each old one.
    pub fn retain(&mut self, kept: &[NameId]) -> Vec<NameId> {
        let old = std::mem::replace(self, Self::new(self.get(NameId::OTHERS)));
        let mut new_ids = vec![NameId::OTHERS; old.len()];
        kept.iter().for_each(|&id| new_ids[id.index()] = self.intern(old.get(id).to_owned()));
        new_ids
    }
}

/// At most `limit` of the names that have a cost, the costliest first. `costs` has an entry for each name.
pub fn costliest(costs: &[Option<u64>], limit: usize) -> Vec<NameId> {
    let mut ids: Vec<NameId> = (1..costs.len() as u32).map(NameId).filter(|id| costs[id.index()].is_some()).collect();
    ids.sort_by_key(|id| std::cmp::Reverse(costs[id.index()]));
    ids.truncate(limit);
    ids
}
