//! The bytes and the number of values of each shape and type.

use rustc_hash::FxHashMap;

use crate::shapes::{ShapeId, Shapes};
use crate::{Block, Name, Step};

/// The tables of shapes may have this many rows, and one more for each 2 KB of the heap. A further row for each
/// 2 KB that has been counted keeps some room for the roots that come late.
const BASE_ROOM: usize = 16_384;
const BYTES_PER_ROW: u64 = 2048;

/// Where a sampled block was allocated.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    /// The caller's own number for the place.
    pub site: u32,
    /// The bytes that the sample stands for.
    pub bytes: u64,
}

/// Looks up a block by its address.
pub type Origins<'a> = &'a dyn Fn(u64) -> Option<Origin>;

#[derive(Clone, Copy, Default)]
pub(crate) struct Amount {
    pub bytes: u64,
    pub values: u64,
}

pub(crate) struct Tally<'a> {
    pub shapes: Shapes,
    /// By shape and type.
    pub amounts: FxHashMap<(ShapeId, Name), Amount>,
    /// Sampled bytes by shape, type and site.
    pub sampled: FxHashMap<(ShapeId, Name, u32), u64>,
    pub heap_bytes: u64,
    pub counted_bytes: u64,
    origins: Option<Origins<'a>>,
}

impl<'a> Tally<'a> {
    pub fn new(heap_bytes: u64, origins: Option<Origins<'a>>) -> Self {
        let shapes = Shapes::new(room(heap_bytes));
        Self { shapes, amounts: <_>::default(), sampled: <_>::default(), heap_bytes, counted_bytes: 0, origins }
    }

    /// The memory of its tables.
    pub fn bytes(&self) -> usize {
        self.shapes.bytes() + (self.amounts.len() + self.sampled.len()) * 48
    }

    #[inline]
    pub fn add(&mut self, holder: ShapeId, step: Step, kind: Name, block: Block, is_value: bool) {
        let shape = self.shapes.below(holder, step);
        let amount = self.amounts.entry((shape, kind)).or_default();
        amount.bytes += block.bytes;
        amount.values += u64::from(is_value);
        self.counted_bytes += block.bytes;
        self.shapes.room = room(self.heap_bytes + self.counted_bytes);
        if let Some(origin) = self.origins.and_then(|origins| origins(block.address)) {
            *self.sampled.entry((shape, kind, origin.site)).or_default() += origin.bytes;
        }
    }
}

fn room(bytes: u64) -> usize {
    BASE_ROOM + (bytes / BYTES_PER_ROW) as usize
}
