//! The tree of calling contexts. PHP's thread alone writes it, without a lock, and the
//! ticker reads it while it grows.

use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU16, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};

use bytemuck::Zeroable;
use prof_profile::{Frame, FrameId, FunctionId, NodeId, Stacks, Summary};
use prof_recorder::TRUNCATED;

use super::arena::{Arena, resident};
use crate::per_process::lock;

/// The node above the outermost frames.
pub const ROOT: u32 = 0;
pub const CAPACITY: usize = 1 << 20;
const FIRST_CAPACITY: usize = 1 << 16;
/// Past either of these, calls are folded into one node for each function. The rest of the room is for those.
pub const MAX_NODES: u32 = 900_000;
pub const MAX_DEPTH: u16 = 1024;

#[derive(Zeroable)]
#[repr(C, align(64))]
pub struct Node {
    /// Tells it from its siblings.
    pub key: AtomicU64,
    /// Two numbers whose meaning is the mode's.
    pub values: [AtomicU64; 2],
    /// The newest child, which leads to the older ones. Or 0.
    pub child: AtomicU32,
    pub sibling: AtomicU32,
    pub parent: AtomicU32,
    pub function: AtomicU32,
    /// The filter of the cache of repeated calls.
    pub repeated: AtomicU32,
    pub depth: AtomicU16,
    /// Stops counting at 255.
    pub children: AtomicU8,
    /// Whether it stands for all calls of its function below a `[truncated]` node.
    pub is_folded: AtomicBool,
    /// For a mode that times calls: whether they are too many and too short to read the clock for.
    pub is_untimed: AtomicBool,
    /// Whether its calls may have a context frame, or it is such a frame.
    pub has_context: AtomicBool,
    /// The ticks that found it running untimed. Stops counting at 255.
    pub ticks: AtomicU8,
    /// The time of its first call while it is timed; then the mean of the others, which were this many in all.
    pub call_time: AtomicU32,
    pub timed_calls: AtomicU32,
}

type Nodes = Arena<Node>;

/// The last tree's memory, if it was no more than this, as wiping it costs far less than getting it anew. The lock is
/// only ever tried, so a forked child cannot hang on it.
static SPARE: Mutex<Option<Nodes>> = Mutex::new(None);
const MAX_SPARE: usize = 9 << 20;

pub struct Tree {
    nodes: ManuallyDrop<Nodes>,
    /// Nodes below this are whole.
    pub len: AtomicU32,
    pub has_folded: AtomicBool,
}

/// The tree as it is now, for the thread that writes it and for those that read it. A tree that grows is replaced.
#[derive(Clone)]
pub struct SharedTree(Arc<Mutex<Arc<Tree>>>);

impl SharedTree {
    pub fn new() -> Option<Self> {
        Some(Self(Arc::new(Mutex::new(Arc::new(Tree::new()?)))))
    }

    pub fn get(&self) -> Arc<Tree> {
        Arc::clone(&lock(&self.0))
    }

    pub fn replace(&self, larger: Arc<Tree>) {
        *lock(&self.0) = larger;
    }
}

impl Tree {
    fn new() -> Option<Self> {
        let spare = SPARE.try_lock().ok().and_then(|mut spare| spare.take());
        Some(Self {
            nodes: ManuallyDrop::new(spare.or_else(|| Arena::new(FIRST_CAPACITY))?),
            len: AtomicU32::new(ROOT + 1),
            has_folded: AtomicBool::new(false),
        })
    }

    #[inline(always)]
    pub fn node(&self, id: u32) -> &Node {
        self.nodes.get(id as usize)
    }

    /// For how many more nodes there is room.
    pub fn room(&self) -> usize {
        self.nodes.len() - self.len.load(Relaxed) as usize
    }

    /// A copy with twice the room, unless that is past the limit or cannot be had.
    pub fn grown(&self) -> Option<Self> {
        let len = Some(self.len.load(Relaxed)).filter(|_| self.nodes.len() < CAPACITY)?;
        let (nodes, has_folded) = (self.nodes.grown(len as usize, 0)?, self.has_folded.load(Relaxed));
        Some(Self { nodes: ManuallyDrop::new(nodes), len: len.into(), has_folded: has_folded.into() })
    }

    /// Newest first.
    #[inline(always)]
    pub fn children(&self, parent: u32) -> impl Iterator<Item = u32> {
        let older = |&child: &u32| Some(self.node(child).sibling.load(Relaxed));
        std::iter::successors(Some(self.node(parent).child.load(Relaxed)), older).take_while(|&child| child != ROOT)
    }

    pub fn bytes(&self) -> usize {
        resident(self.len.load(Relaxed) as usize * size_of::<Node>())
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        let is_small = self.nodes.len() * size_of::<Node>() <= MAX_SPARE;
        // SAFETY: the field is not used again.
        let mut nodes = unsafe { ManuallyDrop::take(&mut self.nodes) };
        if is_small {
            nodes.wipe(*self.len.get_mut() as usize);
            SPARE.try_lock().into_iter().next().and_then(|mut spare| spare.replace(nodes));
        }
    }
}

/// Copies a tree's nodes into a profile's stacks.
#[derive(Default)]
pub struct Export {
    /// For each node after the root.
    ids: Vec<NodeId>,
    frames: Vec<Option<FrameId>>,
}

impl Export {
    /// Adds the nodes that are new, and gives the number of all, the root included.
    pub fn catch_up(&mut self, tree: &Tree, stacks: &mut Stacks, summary: &mut Summary) -> u32 {
        let len = tree.len.load(Acquire);
        self.frames.resize(stacks.functions().len(), None);
        for node in (self.ids.len() as u32 + 1..len).map(|id| tree.node(id)) {
            let function = FunctionId(node.function.load(Relaxed));
            let frame = &mut self.frames[function.index()];
            let frame = *frame.get_or_insert_with(|| stacks.push_frame(Frame::at(function, 0)));
            let parent = self.id(node.parent.load(Relaxed));
            self.ids.push(stacks.push_node(prof_profile::Node { parent, frame }));
        }
        if tree.has_folded.load(Relaxed) {
            summary.warn(&format!(
                "Calls deeper than {MAX_DEPTH} frames, or past the limit on distinct stacks, are folded below \
                 {TRUNCATED}. Each function's counts are still exact."
            ));
        }
        len
    }

    /// `None` for the root.
    pub fn id(&self, node: u32) -> Option<NodeId> {
        node.checked_sub(1).map(|index| self.ids[index as usize])
    }
}
