//! The tree of paths, in which values that are reached by the same names share a node.
//!
//! A path that repeats itself, as in a linked list, is folded back onto an ancestor. So the bytes below a shape are
//! always held by it, though a shape inside a recursion may hold more than it shows.

use std::num::NonZeroU32;

use rustc_hash::FxHashMap;

use crate::{Name, Step};

/// Longer paths end in [`Name::MORE`].
const MAX_DEPTH: u8 = 48;
/// Containers that are nested more deeply count as one level.
const MAX_NESTING: usize = 6;
/// Paths up to this length get twice the room, so that one sprawling structure cannot crowd out the other roots.
const SHORT_PATH: u8 = 6;

/// Valid only in the [`Shapes`] that issued it. A parent's id is smaller than its child's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct ShapeId(NonZeroU32);

impl ShapeId {
    pub const ROOT: Self = Self(NonZeroU32::MIN);

    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub parent: ShapeId,
    pub name: Name,
    /// Whether this is only one of several ways to the values below.
    pub is_shared: bool,
    depth: u8,
}

pub(crate) struct Shapes {
    rows: Vec<Shape>,
    children: FxHashMap<(ShapeId, Name, bool), ShapeId>,
    /// What [`Self::shared_below`] has answered.
    routes: FxHashMap<(ShapeId, ShapeId, Step), ShapeId>,
    /// How often a value of the first shape was found again, from the second shape and by this name.
    other_holders: FxHashMap<(ShapeId, ShapeId, Name), u64>,
    /// How many rows each of the tables may have for now.
    pub room: usize,
}

impl Shapes {
    pub fn new(room: usize) -> Self {
        let rows = vec![Shape { parent: ShapeId::ROOT, name: Name::NONE, is_shared: false, depth: 0 }];
        Self { rows, children: <_>::default(), routes: <_>::default(), other_holders: <_>::default(), room }
    }

    pub fn rows(&self) -> &[Shape] {
        &self.rows
    }

    pub fn bytes(&self) -> usize {
        (self.rows.len() + self.children.len() + self.routes.len() + self.other_holders.len()) * 32
    }

    /// The shape of what a value of the shape `holder` alone holds by this step.
    #[inline]
    pub fn below(&mut self, holder: ShapeId, Step([first, second]): Step) -> ShapeId {
        let holder = self.child(holder, first, false);
        self.child(holder, second, false)
    }

    /// The shape of a value with several holders: the path from its dominator by way of `holder`, marked as shared.
    pub fn shared_below(&mut self, dominator: ShapeId, holder: ShapeId, step: Step) -> ShapeId {
        if let Some(&known) = self.routes.get(&(dominator, holder, step)) {
            return known;
        }
        // Folding may have taken the holder above its dominator, so the route starts where their paths meet.
        let route = self.ancestry(holder).take_while(|&shape| !self.is_within(dominator, shape));
        let route: Vec<Name> = route.map(|shape| self.rows[shape.index()].name).collect();
        let shape = route.into_iter().rev().chain(step.0).fold(dominator, |shape, name| self.child(shape, name, true));
        if self.routes.len() < self.room {
            self.routes.insert((dominator, holder, step), shape);
        }
        shape
    }

    pub fn note_other_holder(&mut self, shape: ShapeId, holder: ShapeId, Step([_, name]): Step) {
        if let Some(count) = self.other_holders.get_mut(&(shape, holder, name)) {
            *count += 1;
        } else if self.other_holders.len() < self.room {
            self.other_holders.insert((shape, holder, name), 1);
        }
    }

    /// For each shared shape, the name by which its values are most often held from elsewhere.
    pub fn other_holders(&self) -> FxHashMap<ShapeId, Name> {
        let mut best: FxHashMap<ShapeId, (u64, Name)> = FxHashMap::default();
        for (&(shape, holder, name), &count) in &self.other_holders {
            let name = if is_telling(name) { name } else { self.last_name(holder) };
            if is_telling(name) && name != self.last_name(shape) && !self.is_within(holder, shape) {
                let entry = best.entry(shape).or_insert((count, name));
                *entry = (count, name).max(*entry);
            }
        }
        best.into_iter().map(|(shape, (_, name))| (shape, name)).collect()
    }

    #[inline]
    fn child(&mut self, parent: ShapeId, name: Name, is_shared: bool) -> ShapeId {
        if name == Name::NONE {
            return parent;
        }
        match self.children.get(&(parent, name, is_shared)) {
            Some(&known) => known,
            None => self.new_child(parent, name, is_shared),
        }
    }

    fn new_child(&mut self, parent: ShapeId, name: Name, is_shared: bool) -> ShapeId {
        let Shape { name: parent_name, depth, .. } = self.rows[parent.index()];
        if parent_name == Name::MORE {
            return parent;
        }
        let room = if depth < SHORT_PATH { self.room * 2 } else { self.room };
        if name != Name::MORE && (depth >= MAX_DEPTH || self.children.len() >= room) {
            return self.child(parent, Name::MORE, false);
        }
        let child = self.repeated(parent, name, is_shared).unwrap_or_else(|| {
            self.rows.push(Shape { parent, name, is_shared, depth: depth + 1 });
            ShapeId(NonZeroU32::MIN.saturating_add(self.rows.len() as u32 - 1))
        });
        self.children.insert((parent, name, is_shared), child);
        child
    }

    /// The ancestor that this step would only repeat. One name alone is no repetition unless it follows itself, as a
    /// class of collections may well appear twice in a path.
    fn repeated(&self, parent: ShapeId, name: Name, is_shared: bool) -> Option<ShapeId> {
        let row = |shape: ShapeId| self.rows[shape.index()];
        if name == Name::ELEMENT {
            let nesting = self.ancestry(parent).take_while(|&shape| row(shape).name == name).count();
            return (nesting >= MAX_NESTING).then_some(parent);
        }
        let previous = self.last_name(parent);
        self.ancestry(parent).find(|&shape| {
            let is_same = (row(shape).name, row(shape).is_shared) == (name, is_shared);
            is_same && (previous == name || previous == self.last_name(row(shape).parent))
        })
    }

    /// The last name of a path that says more than "an element".
    fn last_name(&self, shape: ShapeId) -> Name {
        let mut names = self.ancestry(shape).map(|shape| self.rows[shape.index()].name);
        names.find(|&name| is_telling(name)).unwrap_or(Name::NONE)
    }

    fn is_within(&self, shape: ShapeId, outer: ShapeId) -> bool {
        self.ancestry(shape).any(|ancestor| ancestor == outer)
    }

    /// A shape and its ancestors, without the root.
    fn ancestry(&self, shape: ShapeId) -> impl Iterator<Item = ShapeId> {
        std::iter::successors(Some(shape), |shape| Some(self.rows[shape.index()].parent))
            .take_while(|&shape| shape != ShapeId::ROOT)
    }
}

fn is_telling(name: Name) -> bool {
    ![Name::NONE, Name::ELEMENT, Name::MORE].contains(&name)
}
