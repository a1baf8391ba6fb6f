//! The request's values as a graph, for a snapshot of the heap.
//!
//! A snapshot may be taken inside the allocator, when it has just refused a block. Any value may be half made then. So
//! nothing here calls a handler of the engine, not even `get_gc`, which allocates; nothing is written; and a pointer is
//! followed only if the allocator's own tables say that it leads to a block in use, with a header of the right type.

mod blocks;
mod code;
mod frames;
mod names;
mod objects;
mod reader;
mod recognise;
mod roots;
mod shared;
mod timer;
mod values;

use prof_heap::{Graph, Name, Value, Visitor};
use rustc_hash::FxHashMap;

use self::blocks::{Blocks, Position};
use self::names::Names;
pub use self::names::{Label, Place, Row};
use self::reader::{Outside, Reader, at};
use self::recognise::{ARRAY_BLOCK, Heap, ObjectStore, REFERENCE_BLOCK, Sort, address_of};
use self::roots::Roots;
pub use self::timer::{PausedTimer, has_timed_out};
use self::values::Scanner;
use crate::globals::global;
use crate::live::{CHECKED_READS, checked_reader, current_stack};
use crate::sys;

/// Why there can be no snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// The system call for checked reads is denied.
    NoCheckedReads,
    /// PHP's allocator is not in use, or is not laid out as we know it.
    UnknownAllocator,
}

/// The labels of the names that a graph has issued.
pub type Labels = FxHashMap<Name, Label>;

pub struct HeapGraph {
    heap: Heap,
    /// The groups of roots that are yet to be visited, last first.
    roots: Vec<Roots>,
}

/// Runs `work` on the calling thread's heap, which must not change meanwhile: `work` may not call into PHP.
pub fn with_graph<R>(work: impl FnOnce(&mut HeapGraph) -> R) -> Result<(R, Labels), Obstacle> {
    let outside = CHECKED_READS.is_granted().then(|| checked_reader(std::process::id())).flatten();
    let outside = outside.ok_or(Obstacle::NoCheckedReads)?;
    let blocks = Blocks::census(&outside).ok_or(Obstacle::UnknownAllocator)?;
    let outside = Outside { checked: outside, shared: shared::of_opcache().unwrap_or_default() };
    let objects = ObjectStore {
        buckets: global!(executor.objects_store.object_buckets) as usize,
        len: global!(executor.objects_store.top),
        lazy: objects::lazy_objects(Reader::new(&blocks, &outside)),
    };
    let frames = current_stack().map(|(frame, _)| Roots::Frame(frame.address()));
    let roots = [Roots::Engine, Roots::Code].into_iter().chain(frames).chain([Roots::Lasting]).collect();
    let mut graph = HeapGraph { heap: Heap { blocks, outside, names: Names::new(), objects }, roots };
    let result = work(&mut graph);
    Ok((result, graph.heap.names.into_labels()))
}

/// `memory_get_usage()`.
pub fn bytes_in_use() -> u64 {
    // SAFETY: it reads the header of the calling thread's heap.
    unsafe { sys::zend_memory_usage(false as _) as u64 }
}

/// `gc_enabled()`.
pub fn collects_cycles() -> bool {
    // SAFETY: it reads a global of the calling thread.
    u8::from(unsafe { sys::gc_enabled() }) != 0
}

/// How far the list of all values has come: first through the objects, and then through the arrays and references.
#[derive(Default)]
pub struct Cursor {
    handle: u32,
    position: Position,
}

impl Graph for HeapGraph {
    type Cursor = Cursor;

    fn slots(&self) -> usize {
        self.heap.blocks.slots as usize
    }

    fn bytes(&self) -> u64 {
        self.heap.blocks.bytes
    }

    fn visit_roots(&mut self, visitor: &mut impl Visitor) -> bool {
        let Some(roots) = self.roots.pop() else { return false };
        Scanner::new(&self.heap, visitor).roots(roots);
        true
    }

    #[inline]
    fn visit(&mut self, value: Value, visitor: &mut impl Visitor) {
        Scanner::new(&self.heap, visitor).value(value);
    }

    fn next_value(&self, cursor: &mut Cursor, is_wanted: impl Fn(u32) -> bool) -> Option<Value> {
        let store =
            self.heap.reader().within(self.heap.objects.buckets).map_or(self.heap.reader(), |(reader, _)| reader);
        while cursor.handle < self.heap.objects.len {
            let object = store.word(self.heap.objects.buckets + cursor.handle as usize * size_of::<usize>());
            cursor.handle += 1;
            // The entry of a freed object has its lowest bit set.
            if object & 1 == 0
                && let Some(block) = self.heap.blocks.containing(object).filter(|block| is_wanted(block.slot))
            {
                return Some(Sort::Object.at(object, block));
            }
        }
        let sizes = [ARRAY_BLOCK, REFERENCE_BLOCK];
        std::iter::from_fn(|| self.heap.blocks.next_of_size(&mut cursor.position, &sizes, &is_wanted))
            .filter_map(|block| self.heap.recognise(block.address as usize))
            .find(|&value| matches!(Sort::of(value), Sort::Array | Sort::Reference))
    }

    fn references(&self, value: Value) -> Option<u32> {
        let count = at!(address_of(value), zend_refcounted_h.refcount);
        (Sort::of(value) != Sort::Memory).then(|| Some(self.heap.reader().within(count)?.0.int(count)))?
    }
}
