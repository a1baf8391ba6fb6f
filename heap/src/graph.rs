//! What a walk needs to know of a heap.

/// A name that the graph has issued for a step or a type, or one of the constants here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Name(pub u32);

impl Name {
    /// Fills an unused place in a [`Step`].
    pub const NONE: Self = Self(0);
    /// Any element of a container.
    pub const ELEMENT: Self = Self(1);
    /// Paths that were too small or too many to keep apart.
    pub const MORE: Self = Self(2);
    /// The root of values that only hold each other.
    pub const CYCLES: Self = Self(3);
    /// The root of what something unknown holds.
    pub const UNEXPLAINED: Self = Self(4);
    /// The root of what lay beyond a limit.
    pub const UNSEEN: Self = Self(5);
    /// A graph's own names start at this number.
    pub const RESERVED: u32 = 6;
}

/// The way from a holder to what it holds, in up to two names, such as a function and its variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Step(pub [Name; 2]);

impl Step {
    /// What lies this way is counted at its holder's own path.
    pub const NONE: Self = Self([Name::NONE; 2]);
    pub const ELEMENT: Self = Self::named(Name::ELEMENT);

    pub const fn named(name: Name) -> Self {
        Self([Name::NONE, name])
    }
}

/// One allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    /// Its number, below [`Graph::slots`].
    pub slot: u32,
    pub address: u64,
    pub bytes: u64,
}

/// Something that may hold other values, or have several holders. It is packed, as millions may wait in a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C, packed(4))]
pub struct Value {
    /// Whatever the graph needs to find it again.
    pub token: u64,
    /// The slot of its own block.
    pub slot: u32,
}

/// Is told what a value, or a group of roots, consists of.
pub trait Visitor {
    /// A block that counts with its holder: the holder's own, a table of it, or a string that only it can hold. A block
    /// that is reported twice counts once. `is_value` is false for one that is only a part of a value.
    fn owns(&mut self, step: Step, kind: Name, block: Block, is_value: bool);

    fn holds(&mut self, step: Step, value: Value);

    /// A pointer in memory whose layout is not known, which may be stale. It is believed only if no root leads to the
    /// value, and its other holders do not explain its [`Graph::references`].
    fn may_hold(&mut self, step: Step, value: Value);
}

/// It must tell the same each time it is asked.
pub trait Graph {
    /// How far [`Graph::next_value`] has come.
    type Cursor: Default;

    fn slots(&self) -> usize;

    /// The sum of all blocks.
    fn bytes(&self) -> u64;

    /// Reports the next group of roots, unless there is none left. A group is charged only with what earlier groups do
    /// not reach, so those that live longest should come first.
    fn visit_roots(&mut self, visitor: &mut impl Visitor) -> bool;

    fn visit(&mut self, value: Value, visitor: &mut impl Visitor);

    /// Goes through all the values that can hold others, with or without a root, and gives those whose slot is wanted.
    /// A value that can be a part of another comes after it.
    fn next_value(&self, cursor: &mut Self::Cursor, is_wanted: impl Fn(u32) -> bool) -> Option<Value>;

    /// How many holders a value says that it has. `None` for plain memory, which keeps no count.
    fn references(&self, value: Value) -> Option<u32>;
}
