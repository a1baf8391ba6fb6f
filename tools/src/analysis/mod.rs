//! What a profile means: who is charged for each cost, which line of the user's caused it, how the time divides, and
//! what to do about it. The terminal, JSON and the report only present what is decided here.

mod activity;
mod basis;
mod blame;
pub mod findings;
pub mod heap;
mod owners;
mod repeats;
mod words;

pub use activity::{Activity, TimeSplit, activities};
pub use basis::Basis;
pub use blame::{Blame, Place};
pub use findings::{Finding, Step};
pub use owners::Owners;
pub use repeats::Repeat;
pub use words::code;

use crate::view::View;

pub struct Analysis<'a> {
    pub view: &'a View,
    pub basis: Basis,
    pub blame: Blame,
    pub owners: Owners,
    /// For each node, what PHP was doing while that stack ran.
    pub activities: Vec<Activity>,
}

impl<'a> Analysis<'a> {
    /// Takes time in proportion to the number of stacks.
    pub fn new(view: &'a View) -> Self {
        let blame = Blame::new(view);
        let owners = Owners::new(view, &blame);
        Self { view, basis: Basis::new(view), blame, owners, activities: activities(view) }
    }
}
