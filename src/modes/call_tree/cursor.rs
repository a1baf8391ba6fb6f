//! Where PHP's thread is in a call tree.
//!
//! It mirrors PHP's stack. Whenever a frame's caller is not the mirror's top, as after a fiber switch, a bailout or a
//! start in mid-request, it is rebuilt from the real frames. So no hook has to see every event.

use std::hash::{BuildHasher, Hasher};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use hashbrown::HashTable;
use prof_profile::FunctionId;
use prof_recorder::{Addition, Marker, MarkerId, Markers, Recorder, Step, TRUNCATED, Walk, make_room};
use prof_vm::{Frame, Function, Identity, Stack};
use prof_zend::{Live, request};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet, FxHasher};

use super::recent::Recent;
use super::tree::{MAX_DEPTH, MAX_NODES, Node, ROOT, SharedTree, Tree};
use crate::session::RunningProfile;

/// The children of a node that has more are also in a hash table.
const NARROW: u8 = 6;
/// The tree grows while it still has this much room, which is left for folded nodes if it cannot.
const KEPT_ROOM: usize = 8192;

/// A node, and its owner: the nearest node from there outwards whose time is read from the clock.
#[derive(Clone, Copy)]
pub struct Position(pub u64);

impl Position {
    /// Of a node that owns itself.
    #[inline(always)]
    pub fn of(node: u32) -> Self {
        Self(u64::from(node) << 32 | u64::from(node))
    }

    /// Of another node with the same owner.
    #[inline(always)]
    pub fn with_node(self, node: u32) -> Self {
        Self(self.0 >> 32 << 32 | u64::from(node))
    }

    #[inline(always)]
    pub fn node(self) -> u32 {
        self.0 as u32
    }

    #[inline(always)]
    pub fn owner(self) -> u32 {
        (self.0 >> 32) as u32
    }
}

#[derive(Clone, Copy)]
pub struct Entry {
    /// The frame's address, plus one for a delegator. A marker has that of the frame that it stands on.
    pub frame: usize,
    pub position: Position,
}

impl Entry {
    /// A generator that waits in `yield from` leaves the stack together with the one that it waits for.
    #[inline(always)]
    pub fn is_delegator(self) -> bool {
        self.frame & 1 != 0
    }
}

pub struct Cursor {
    pub tree: Arc<Tree>,
    /// Outermost first, and never empty.
    pub entries: Vec<Entry>,
    /// `None` while the hooks are being timed.
    pub profile: Option<Arc<RunningProfile>>,
    /// Whether two functions of one name get nodes of their own if their code differs.
    pub tells_code_apart: bool,
    shared: SharedTree,
    /// Makes the tree count as full.
    pub is_crowded: bool,
    markers: Markers,
    /// `None` for a function that is left out of stacks.
    functions: FxHashMap<Identity, Option<(u64, FunctionId)>>,
    /// The functions whose calls may have a context frame.
    with_context: FxHashSet<FunctionId>,
    wide: HashTable<(u64, u32, u32)>,
    /// By the bits of a function's identity.
    recent: Recent,
}

/// The key of a node whose function does not last. Those of the others are even.
fn key_of(function: FunctionId) -> u64 {
    u64::from(function.0) << 1 | 1
}

impl Cursor {
    /// The address of the outermost entry. It is not 0, so that the mirror is rebuilt for each top-level call.
    pub const NO_FRAME: usize = 2;
    const OUTERMOST: Entry = Entry { frame: Self::NO_FRAME, position: Position(0) };

    pub fn new(tree: &SharedTree, profile: &Arc<RunningProfile>) -> Self {
        Self { profile: Some(Arc::clone(profile)), ..Self::for_test_calls(tree) }
    }

    pub fn for_test_calls(shared: &SharedTree) -> Self {
        let (profile, tells_code_apart, is_crowded, markers, functions, with_context, wide) = Default::default();
        let (tree, shared, entries, recent) = (shared.get(), shared.clone(), vec![Self::OUTERMOST], Recent::default());
        Self {
            tree,
            entries,
            profile,
            tells_code_apart,
            shared,
            is_crowded,
            markers,
            functions,
            with_context,
            wide,
            recent,
        }
    }

    pub fn with_recorder<R>(&self, work: impl FnOnce(&mut Recorder) -> R) -> Option<R> {
        Some(work(&mut self.profile.as_ref()?.state()?.recorder))
    }

    #[inline(always)]
    pub fn top(&self) -> Entry {
        self.entries.last().copied().unwrap_or(Self::OUTERMOST)
    }

    #[inline(always)]
    pub fn push(&mut self, frame: usize, position: Position) {
        self.entries.push(Entry { frame, position });
    }

    #[inline(always)]
    pub fn pop(&mut self) {
        self.entries.truncate(self.entries.len().saturating_sub(1).max(1));
    }

    /// The usual case of a call, which needs no search, no allocation and no look at the function: the top has called
    /// it lately. No other function ever has the address of a lasting one. Pushes the callee if `place`
    /// gives its position, from the top's and the callee's node.
    #[inline(always)]
    pub fn usual_call(
        &mut self,
        frame: Frame<Live>,
        place: impl FnOnce(Position, u32, &Node) -> Option<Position>,
    ) -> Option<(Position, &Node)> {
        let top = *self.entries.last().filter(|top| top.frame == frame.caller())?;
        let parent = top.position.node();
        let id = self.recent.get((parent, self.tree.node(parent)), frame.function_address() as u64)?;
        let node = self.tree.node(id);
        let position = place(top.position, id, node)?;
        if self.entries.len() == self.entries.capacity() {
            return None;
        }
        self.entries.push(Entry { frame: frame.address(), position });
        Some((position, node))
    }

    /// The node for a call from the top; `None` if the function is left out.
    #[inline(always)]
    pub fn callee(&mut self, function: Function<Live>) -> Option<u32> {
        let (parent, identity) = (self.top().position.node(), function.identity()?);
        let recent = self.recent.get((parent, self.tree.node(parent)), identity.bits());
        recent.or_else(|| self.find_callee(parent, identity, function))
    }

    #[inline(never)]
    fn find_callee(&mut self, parent: u32, identity: Identity, function: Function<Live>) -> Option<u32> {
        let key = if identity.is_lasting() { identity.bits() } else { self.name(identity, function)?.0 };
        let (len, found) = (self.tree.len.load(Relaxed), self.find(parent, key));
        let node = found.or_else(|| {
            let (_, function) = self.name(identity, function)?;
            let node = self.add_or_fold(parent, key, function);
            if self.with_context.contains(&function) {
                self.tree.node(node).has_context.store(true, Relaxed);
            }
            Some(node)
        })?;
        if node < len {
            self.recent.set((parent, self.tree.node(parent)), identity.bits(), node);
        }
        Some(node)
    }

    /// The node that a frame is in, given that of its function: the same, its context frame, or one of another name.
    #[inline(always)]
    pub fn in_context(&mut self, node: u32, frame: Frame<Live>) -> u32 {
        if self.tree.node(node).has_context.load(Relaxed) { self.read_context(node, frame) } else { node }
    }

    #[inline(never)]
    fn read_context(&mut self, node: u32, frame: Frame<Live>) -> u32 {
        let node = match self.with_recorder(|recorder| recorder.addition(frame)).flatten() {
            Some(Addition::Below(function)) => self.named_child(node, function),
            Some(Addition::Instead(function)) => self.named_child(self.top().position.node(), function),
            None => node,
        };
        self.tree.node(node).has_context.store(true, Relaxed);
        node
    }

    /// Whether `node` stands for this function.
    #[inline(always)]
    pub fn is_node_of(&mut self, node: u32, function: Function<Live>) -> bool {
        let key = self.tree.node(node).key.load(Relaxed);
        key == function.address() as u64
            || function
                .identity()
                .filter(|it| !it.is_lasting())
                .and_then(|it| self.name(it, function))
                .is_some_and(|it| it.0 == key)
    }

    /// The node for a frame that is no function of PHP's.
    pub fn named_child(&mut self, parent: u32, function: FunctionId) -> u32 {
        self.find(parent, key_of(function)).unwrap_or_else(|| self.add_or_fold(parent, key_of(function), function))
    }

    pub fn engine_function(&self, name: &str) -> Option<FunctionId> {
        self.with_recorder(|recorder| recorder.engine_function(name))
    }

    /// Pushes a marker's frames on its anchor, which must be the top.
    pub fn open_marker(&mut self, id: MarkerId, marker: Marker) {
        self.markers.open(id, marker);
        marker.functions().for_each(|function| self.push_marker(function));
    }

    /// Gives it if it was open. Its entries stay until they are popped.
    pub fn close_marker(&mut self, id: MarkerId) -> Option<Marker> {
        self.markers.close(id)
    }

    /// Makes the mirror show `stack`, walking no further than to the frame that is its top.
    pub fn follow(&mut self, stack: Stack<Live>) {
        self.mirror(stack, self.top().frame);
    }

    /// Makes the mirror show `stack`, whatever it shows now.
    pub fn rebuild(&mut self, stack: Stack<Live>) {
        self.mirror(stack, Self::NO_FRAME);
    }

    #[inline(never)]
    fn mirror(&mut self, stack: Stack<Live>, known: usize) {
        let walk = Walk::until(stack, request::is_in_shutdown(), |frame, _| frame == known);
        if walk.has_gaps() {
            self.with_recorder(|recorder| recorder.note_gaps(&walk));
        }
        if walk.is_complete {
            self.entries.truncate(1);
        }
        let markers = std::mem::take(&mut self.markers);
        walk.for_each_step(0, &markers, |step| match step {
            Step::Frame(walked, _) => {
                let node = self.callee(walked.function).map(|node| self.in_context(node, walked.frame));
                let position = node.map_or(self.top().position, |node| self.position_of(node));
                self.push(walked.frame.address() + usize::from(walked.is_delegator), position);
            }
            Step::Marker(function) => self.push_marker(function),
            Step::Engine(name) => {
                self.engine_function(name).into_iter().for_each(|function| self.push_marker(function))
            }
        });
        self.markers = markers;
    }

    /// The position that a child of the top's node has when it is called from there.
    #[inline(always)]
    pub fn position_of(&self, node: u32) -> Position {
        if self.tree.node(node).is_untimed.load(Relaxed) {
            self.top().position.with_node(node)
        } else {
            Position::of(node)
        }
    }

    fn push_marker(&mut self, function: FunctionId) {
        let node = self.named_child(self.top().position.node(), function);
        self.push(self.top().frame, self.position_of(node));
    }

    #[inline(always)]
    fn find(&self, parent: u32, key: u64) -> Option<u32> {
        if self.tree.node(parent).children.load(Relaxed) > NARROW {
            let hash = FxBuildHasher.hash_one((key, parent));
            Some(self.wide.find(hash, |row| (row.0, row.1) == (key, parent))?.2)
        } else {
            self.tree.children(parent).find(|&child| self.tree.node(child).key.load(Relaxed) == key)
        }
    }

    #[inline(never)]
    fn add_or_fold(&mut self, parent_id: u32, key: u64, function: FunctionId) -> u32 {
        if self.tree.room() < KEPT_ROOM && !self.is_crowded && self.tree.len.load(Relaxed) < MAX_NODES {
            self.is_crowded = self.grow().is_none();
        }
        let parent = self.tree.node(parent_id);
        let is_full = self.is_crowded || self.tree.len.load(Relaxed) >= MAX_NODES;
        let fold = if parent.is_folded.load(Relaxed) {
            parent.parent.load(Relaxed)
        } else if is_full || parent.depth.load(Relaxed) >= MAX_DEPTH {
            let above = if is_full {
                self.entries.get(1).map_or(ROOT, |outermost| outermost.position.node())
            } else {
                parent_id
            };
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

    fn grow(&mut self) -> Option<()> {
        let larger = Arc::new(self.tree.grown()?);
        self.shared.replace(Arc::clone(&larger));
        self.tree = larger;
        Some(())
    }

    /// With no room left at all, the parent stands in for its child.
    fn add(&mut self, parent_id: u32, key: u64, function: FunctionId) -> u32 {
        let (tree, id) = (&*self.tree, self.tree.len.load(Relaxed));
        if tree.room() == 0 {
            return parent_id;
        }
        let (parent, node) = (tree.node(parent_id), tree.node(id));
        node.key.store(key, Relaxed);
        node.parent.store(parent_id, Relaxed);
        node.function.store(function.0, Relaxed);
        node.depth.store(parent.depth.load(Relaxed) + 1, Relaxed);
        let children = parent.children.load(Relaxed);
        node.sibling.store(parent.child.load(Relaxed), Relaxed);
        parent.child.store(id, Relaxed);
        parent.children.store(children.saturating_add(1), Relaxed);
        tree.len.store(id + 1, Release);

        let unlisted = if children == NARROW { NARROW + 1 } else { u8::from(children > NARROW) };
        let hash = |row: &(u64, u32, u32)| FxBuildHasher.hash_one((row.0, row.1));
        for child in tree.children(parent_id).take(unlisted.into()) {
            let row = (tree.node(child).key.load(Relaxed), parent_id, child);
            self.wide.insert_unique(hash(&row), row, hash);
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
        if self.profile.is_none() {
            return Some((1, FunctionId(0)));
        }
        let name = |it: &mut Recorder| it.name_for_later(function).ok()?.map(|id| (id, it.has_context(id)));
        let named = self.with_recorder(name)?.map(|(id, has_context)| {
            self.with_context.extend((has_context && !self.tells_code_apart).then_some(id));
            // Counts by opline need the same code, which two `eval`s on one line do not have.
            let code = function.code().filter(|_| self.tells_code_apart && !identity.is_lasting());
            let key = code.map_or(key_of(id), |code| {
                let mut hash = FxHasher::with_seed(id.index());
                code.oplines().for_each(|opline| std::hash::Hash::hash(&(opline.opcode(), opline.line()), &mut hash));
                hash.finish() | 1
            });
            (key, id)
        });
        make_room(&mut self.functions).insert(identity, named);
        named
    }
}
