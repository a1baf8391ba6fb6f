//! An append-only table that can find a row again by its value.

use std::hash::{BuildHasher, Hash};

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

#[derive(Clone, Debug)]
pub(crate) struct Table<T> {
    rows: Vec<T>,
    index: HashTable<u32>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { rows: Vec::new(), index: HashTable::new() }
    }
}

impl<T: Hash + Eq> Table<T> {
    pub fn rows(&self) -> &[T] {
        &self.rows
    }

    pub fn reserve(&mut self, more: usize) {
        self.rows.reserve(more);
        self.index.reserve(more, |&at| FxBuildHasher.hash_one(&self.rows[at as usize]));
    }

    pub fn find(&self, row: &T) -> Option<u32> {
        self.index.find(FxBuildHasher.hash_one(row), |&at| self.rows[at as usize] == *row).copied()
    }

    /// The position of `row`, which is added unless it is there already.
    pub fn intern(&mut self, row: T) -> u32 {
        let hash = FxBuildHasher.hash_one(&row);
        if let Some(&at) = self.index.find(hash, |&at| self.rows[at as usize] == row) {
            return at;
        }
        let at = self.push(row);
        self.index.insert_unique(hash, at, |&at| FxBuildHasher.hash_one(&self.rows[at as usize]));
        at
    }

    /// Only for a row that was pushed.
    pub fn replace(&mut self, at: u32, row: T) {
        self.rows[at as usize] = row;
    }

    /// Adds `row` without looking for it, and without making it findable.
    pub fn push(&mut self, row: T) -> u32 {
        self.rows.push(row);
        (self.rows.len() - 1) as u32
    }
}
