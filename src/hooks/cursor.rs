//! Where PHP's thread is in a call tree.
//!
//! It mirrors PHP's stack. Whenever a frame's caller is not the mirror's top, as after a fiber switch, a bailout or a
//! start in mid-request, it is rebuilt from the real frames. So no hook has to see every event.

use std::hash::{BuildHasher, Hasher};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use hashbrown::HashTable;
use prof_profile::{FunctionId, Mode};
use prof_zend::{Function, Identity, Live, Stack};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHasher};

use super::tree::{CAPACITY, MAX_DEPTH, MAX_NODES, ROOT, Tree};
use crate::record::{MarkerId, Markers, Names, SHUTDOWN, TRUNCATED};
use crate::session::Session;

/// The children of a node that has more are also in a hash table.
const NARROW: u8 = 6;
const MAX_CACHED: usize = 1 << 17;

#[derive(Clone, Copy)]
pub struct Entry {
    /// A marker has the address of the frame that it stands on.
    pub frame: usize,
    pub node: u32,
    /// In `trace` mode, the nearest node from here outwards whose time is read from the clock.
    pub owner: u32,
    /// A generator that waits in `yield from`, which leaves the stack together with the one that it waits for.
    pub is_delegator: bool,
}

pub struct Cursor {
    pub tree: Arc<Tree>,
    /// The innermost entry, kept apart from the others for speed.
    pub top: Entry,
    pub below: Vec<Entry>,
    /// `None` in a rehearsal.
    pub session: Option<Arc<Session>>,
    /// Makes the tree count as full.
    pub is_crowded: bool,
    markers: Markers<FunctionId>,
    /// `None` for a function that is left out of stacks.
    functions: FxHashMap<Identity, Option<(u64, FunctionId)>>,
    wide: HashTable<(u64, u32, u32)>,
}

/// The key of a node whose function does not last. Those of the others are even.
fn key_of(function: FunctionId) -> u64 {
    u64::from(function.0) << 1 | 1
}

impl Cursor {
    /// The address of the outermost entry. It is not 0, so that the mirror is rebuilt for each top-level call.
    pub const NO_FRAME: usize = usize::MAX;
    const OUTERMOST: Entry = Entry { frame: Self::NO_FRAME, node: ROOT, owner: ROOT, is_delegator: false };

    pub fn new(tree: Arc<Tree>, session: Option<Arc<Session>>) -> Self {
        let (below, markers, functions, wide) = Default::default();
        Self { tree, top: Self::OUTERMOST, below, session, is_crowded: false, markers, functions, wide }
    }

    #[inline(always)]
    pub fn push(&mut self, entry: Entry) {
        self.below.push(std::mem::replace(&mut self.top, entry));
    }

    #[inline(always)]
    pub fn pop(&mut self) {
        self.top = self.below.pop().unwrap_or(Self::OUTERMOST);
    }

    /// The node for a call from the top; `None` if the function is left out.
    #[inline(always)]
    pub fn callee(&mut self, function: Function<Live>) -> Option<u32> {
        let identity = function.identity()?;
        let key = if identity.is_lasting() { identity.bits() } else { self.name(identity, function)?.0 };
        self.likely_child(key).or_else(|| self.unlikely_callee(key, identity, function))
    }

    /// Whether `node` stands for this function.
    #[inline(always)]
    pub fn is_node_of(&mut self, node: u32, function: Function<Live>) -> bool {
        let key = function.identity().and_then(|identity| {
            if identity.is_lasting() { Some(identity.bits()) } else { Some(self.name(identity, function)?.0) }
        });
        key == Some(self.tree.node(node).key.load(Relaxed))
    }

    /// The node below the top for a frame that is no function of PHP's.
    pub fn named_child(&mut self, function: FunctionId) -> u32 {
        let key = key_of(function);
        self.likely_child(key).unwrap_or_else(|| self.child(self.top.node, key, function))
    }

    pub fn engine_function(&self, name: &str) -> Option<FunctionId> {
        Some(Names::engine(name, &mut self.session.as_ref()?.state()?.record.recorder.stacks))
    }

    /// Pushes a marker on its anchor, which must be the top.
    pub fn open_marker(&mut self, id: MarkerId, function: FunctionId) {
        self.markers.open(id, function);
        self.push_marker(function);
    }

    /// Says whether it was open. Its entry stays until it is popped.
    pub fn close_marker(&mut self, id: MarkerId) -> bool {
        self.markers.close(id).is_some()
    }

    /// Makes the mirror show `stack`, walking no further than to the frame that is its top.
    pub fn follow(&mut self, stack: Stack<Live>) {
        self.mirror(stack, self.top.frame);
    }

    /// Makes the mirror show `stack`, whatever it shows now.
    pub fn rebuild(&mut self, stack: Stack<Live>) {
        self.mirror(stack, Self::NO_FRAME);
    }

    #[inline(never)]
    fn mirror(&mut self, mut stack: Stack<Live>, known: usize) {
        let mut frames = Vec::new();
        let is_rooted = loop {
            match stack.next() {
                Some((frame, _)) if frame.address() == known => break true,
                Some((frame, function)) => frames.push((frame.address(), function, stack.is_delegator())),
                None => break false,
            }
        };
        if let Some(mut state) = self.session.as_ref().filter(|_| stack.is_abridged()).and_then(|it| it.state()) {
            state.record.note_walk(&stack);
        }
        if !is_rooted {
            self.below.clear();
            self.top = Self::OUTERMOST;
            let is_in_shutdown = self.session.as_ref().is_some_and(|it| it.target.probe.is_in_shutdown());
            if let Some(shutdown) = is_in_shutdown.then(|| self.engine_function(SHUTDOWN)).flatten() {
                self.push_marker(shutdown);
            }
            self.push_markers_on(0);
        }
        for (frame, function, is_delegator) in frames.into_iter().rev() {
            let node = self.callee(function);
            self.push(Entry { frame, is_delegator, ..node.map_or(self.top, |node| self.entry_for(node)) });
            self.push_markers_on(frame);
        }
    }

    fn entry_for(&self, node: u32) -> Entry {
        let owner = if self.tree.node(node).is_untimed.load(Relaxed) { self.top.owner } else { node };
        Entry { frame: self.top.frame, node, owner, is_delegator: false }
    }

    fn push_marker(&mut self, function: FunctionId) {
        let node = self.named_child(function);
        self.push(self.entry_for(node));
    }

    fn push_markers_on(&mut self, anchor: usize) {
        for function in Vec::from_iter(self.markers.on(anchor).copied()) {
            self.push_marker(function);
        }
    }

    /// The child that the top entered last, or the one after it.
    #[inline(always)]
    fn likely_child(&self, key: u64) -> Option<u32> {
        let parent = self.tree.node(self.top.node);
        let last = parent.last_child.load(Relaxed);
        if self.tree.node(last).key.load(Relaxed) == key {
            return Some(last);
        }
        let next = self.tree.node(last).sibling.load(Relaxed);
        (self.tree.node(next).key.load(Relaxed) == key).then(|| {
            parent.last_child.store(next, Relaxed);
            next
        })
    }

    #[inline(never)]
    fn unlikely_callee(&mut self, key: u64, identity: Identity, function: Function<Live>) -> Option<u32> {
        self.find(self.top.node, key).or_else(|| {
            let function = self.name(identity, function)?.1;
            Some(self.add_or_fold(self.top.node, key, function))
        })
    }

    fn child(&mut self, parent: u32, key: u64, function: FunctionId) -> u32 {
        self.find(parent, key).unwrap_or_else(|| self.add_or_fold(parent, key, function))
    }

    #[inline(always)]
    fn find(&self, parent_id: u32, key: u64) -> Option<u32> {
        let parent = self.tree.node(parent_id);
        let children = parent.children.load(Relaxed);
        let found = if children > NARROW {
            let hash = FxBuildHasher.hash_one((key, parent_id));
            self.wide.find(hash, |row| (row.0, row.1) == (key, parent_id))?.2
        } else {
            self.ring(parent_id).find(|&child| self.tree.node(child).key.load(Relaxed) == key)?
        };
        parent.last_child.store(found, Relaxed);
        Some(found)
    }

    /// The children of a node that has no more than can be counted.
    fn ring(&self, parent: u32) -> impl Iterator<Item = u32> {
        let parent = self.tree.node(parent);
        let next = |&child: &u32| Some(self.tree.node(child).sibling.load(Relaxed));
        std::iter::successors(Some(parent.last_child.load(Relaxed)), next).take(parent.children.load(Relaxed).into())
    }

    fn add_or_fold(&mut self, parent_id: u32, key: u64, function: FunctionId) -> u32 {
        let parent = self.tree.node(parent_id);
        let is_full = self.is_crowded || self.tree.len.load(Relaxed) >= MAX_NODES;
        let fold = if parent.is_folded.load(Relaxed) {
            parent.parent.load(Relaxed)
        } else if is_full || parent.depth.load(Relaxed) >= MAX_DEPTH {
            let above = if is_full { self.below.get(1).map_or(ROOT, |outermost| outermost.node) } else { parent_id };
            let truncated = self.engine_function(TRUNCATED).unwrap_or(function);
            self.tree.has_folded.store(true, Relaxed);
            self.find(above, key_of(truncated)).unwrap_or_else(|| self.add(above, key_of(truncated), truncated))
        } else {
            return self.add(parent_id, key, function);
        };
        self.find(fold, key).unwrap_or_else(|| {
            let node = self.add(fold, key, function);
            self.tree.node(node).is_folded.store(node != fold, Relaxed);
            node
        })
    }

    /// With no room left at all, the parent stands in for its child.
    fn add(&mut self, parent_id: u32, key: u64, function: FunctionId) -> u32 {
        let (tree, id) = (&*self.tree, self.tree.len.load(Relaxed));
        if id as usize == CAPACITY {
            return parent_id;
        }
        let (parent, node) = (tree.node(parent_id), tree.node(id));
        node.key.store(key, Relaxed);
        node.parent.store(parent_id, Relaxed);
        node.function.store(function.0, Relaxed);
        node.depth.store(parent.depth.load(Relaxed) + 1, Relaxed);
        let children = parent.children.load(Relaxed);
        let before = if children == 0 { node } else { tree.node(parent.last_child.load(Relaxed)) };
        node.sibling.store(before.sibling.load(Relaxed), Relaxed);
        before.sibling.store(id, Relaxed);
        parent.last_child.store(id, Relaxed);
        parent.children.store(children.saturating_add(1), Relaxed);
        tree.len.store(id + 1, Release);

        let unlisted = if children == NARROW { NARROW + 1 } else { u8::from(children > NARROW) };
        let hash = |row: &(u64, u32, u32)| FxBuildHasher.hash_one((row.0, row.1));
        let mut child = id;
        for _ in 0..unlisted {
            let row = (tree.node(child).key.load(Relaxed), parent_id, child);
            self.wide.insert_unique(hash(&row), row, hash);
            child = tree.node(child).sibling.load(Relaxed);
        }
        id
    }

    /// The key that a function has if it does not last, and its id.
    #[inline]
    fn name(&mut self, identity: Identity, function: Function<Live>) -> Option<(u64, FunctionId)> {
        self.functions.get(&identity).copied().unwrap_or_else(|| self.name_anew(identity, function))
    }

    #[inline(never)]
    fn name_anew(&mut self, identity: Identity, function: Function<Live>) -> Option<(u64, FunctionId)> {
        let Some(session) = &self.session else { return Some((1, FunctionId(0))) };
        let record = &mut session.state()?.record;
        let named = record.names.of(function, &mut record.recorder.stacks).flatten().map(|id| {
            // Counts by opline need the same code, which two `eval`s on one line do not have.
            let code = function.code().filter(|_| session.settings.mode == Mode::Opcode && !identity.is_lasting());
            let key = code.map_or(key_of(id), |code| {
                let mut hash = FxHasher::with_seed(id.index());
                code.oplines().for_each(|opline| std::hash::Hash::hash(&(opline.opcode(), opline.line()), &mut hash));
                hash.finish() | 1
            });
            (key, id)
        });
        if self.functions.len() >= MAX_CACHED {
            self.functions.clear();
        }
        self.functions.insert(identity, named);
        named
    }
}
