//! What the walk knows of each block, in four bytes.

/// Vertices are numbered below this.
pub(crate) const MAX_VERTICES: usize = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mark {
    Unseen(Stray),
    /// It waits in the search's stack, put there last by this vertex.
    Pending(u32),
    /// A value, with its number in the order of the search.
    Vertex(u32),
    /// A part of a value.
    Owned,
    /// A part whose bytes have been counted.
    Counted,
}

/// What values without a root have said about a block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Stray {
    /// How many of them hold it.
    pub holders: u32,
    pub is_part: bool,
    pub may_be_held: bool,
}

const PAYLOAD: u32 = (1 << 30) - 1;
const IS_PART: u32 = 1 << 29;
const MAY_BE_HELD: u32 = 1 << 28;
const HOLDERS: u32 = MAY_BE_HELD - 1;

/// A mark for each slot. Zero stands for an unseen block, so pages that are never touched cost nothing.
pub(crate) struct Marks(Vec<u32>);

impl Marks {
    pub fn new(slots: usize) -> Self {
        Self(vec![0; slots])
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }

    #[inline]
    pub fn get(&self, slot: u32) -> Mark {
        let bits = self.0[slot as usize];
        match (bits >> 30, bits & PAYLOAD) {
            (0, _) => Mark::Unseen(Stray {
                holders: bits & HOLDERS,
                is_part: bits & IS_PART != 0,
                may_be_held: bits & MAY_BE_HELD != 0,
            }),
            (1, holder) => Mark::Pending(holder),
            (2, vertex) => Mark::Vertex(vertex),
            (_, 0) => Mark::Owned,
            _ => Mark::Counted,
        }
    }

    #[inline]
    pub fn set(&mut self, slot: u32, mark: Mark) {
        self.0[slot as usize] = match mark {
            Mark::Unseen(Stray { holders, is_part, may_be_held }) => {
                holders.min(HOLDERS) | (IS_PART * u32::from(is_part)) | (MAY_BE_HELD * u32::from(may_be_held))
            }
            Mark::Pending(holder) => 1 << 30 | holder,
            Mark::Vertex(vertex) => 2 << 30 | vertex,
            Mark::Owned => 3 << 30,
            Mark::Counted => 3 << 30 | 1,
        };
    }

    /// `None` once the block has been reached, or if it is only a part of a value without a root.
    #[inline]
    pub fn stray(&self, slot: u32) -> Option<Stray> {
        match self.get(slot) {
            Mark::Unseen(stray) if !stray.is_part => Some(stray),
            _ => None,
        }
    }

    /// Changes the mark of a block that has not been reached.
    pub fn note(&mut self, slot: u32, change: impl FnOnce(&mut Stray)) {
        if let Mark::Unseen(mut stray) = self.get(slot) {
            change(&mut stray);
            self.set(slot, Mark::Unseen(stray));
        }
    }
}
