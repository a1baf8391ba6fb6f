//! Snapshots of the heap: which paths hold the memory, and which step of a path is the one to clear.

mod classes;
mod holders;

pub use classes::{ClassRow, by_class, is_class};
pub use holders::Holder;
use prof_profile::heap::{ELEMENT, StepName};
use prof_profile::{FrameId, FunctionId, Kind, Metric};
use rustc_hash::FxHashMap;

use crate::text;
use crate::view::{View, add};

/// An amount of memory, for one snapshot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size {
    pub bytes: u64,
    /// Strings, arrays, objects and resources.
    pub values: u64,
}

impl Size {
    fn add(&mut self, other: Self) {
        add(&mut self.bytes, other.bytes);
        add(&mut self.values, other.values);
    }

    fn less(self, other: Self) -> Self {
        Self { bytes: self.bytes.saturating_sub(other.bytes), values: self.values.saturating_sub(other.values) }
    }

    fn divided(self, by: u64) -> Self {
        Self { bytes: self.bytes / by, values: self.values / by }
    }
}

/// A path from a root, named by its last step. Its position in [`Paths::nodes`] is its id.
#[derive(Default)]
pub struct Path {
    /// Without the mark of a shared step.
    pub name: String,
    pub function: Option<FunctionId>,
    pub is_shared: bool,
    /// Another holder of the same values.
    pub with: Option<String>,
    pub parent: Option<usize>,
    /// The largest first.
    pub children: Vec<usize>,
    /// What lies at the path's end, by type, the largest first.
    pub types: Vec<(String, Size)>,
    /// The lines that allocated that, in `alloc` mode, with their bytes.
    pub origins: Vec<(FrameId, u64)>,
    /// With all that lies below.
    pub total: Size,
    /// How many values lie at the path's end. In a growth, that is how many there are afterwards.
    pub instances: u64,
    /// In a growth, the bytes that the path had before.
    pub earlier_bytes: u64,
}

/// The paths of a view's snapshots, with their mean sizes.
pub struct Paths {
    /// A parent comes before its children. The first is nameless, and has the roots as its children.
    pub nodes: Vec<Path>,
    /// What the amounts of the view were divided by.
    pub snapshots: u64,
}

impl Paths {
    /// `None` if the view has no snapshot.
    pub fn new(view: &View) -> Option<Self> {
        Some(Self::read(view, true)?.summed())
    }

    /// By how much each path of `after` exceeds the same in `before`. Whether a step is shared can change from moment
    /// to moment, so that is left out of the comparison.
    pub fn growth(before: &View, after: &View) -> Option<Self> {
        let (before, mut after) = (Self::read(before, false)?.summed(), Self::read(after, false)?.summed());
        let by_name: FxHashMap<_, _> =
            before.nodes.iter().enumerate().map(|(id, path)| ((path.parent, &path.name), id)).collect();
        let mut earlier: Vec<Option<usize>> = Vec::with_capacity(after.nodes.len());
        for path in &mut after.nodes {
            let same = |parent: usize| by_name.get(&(Some(earlier[parent]?), &path.name)).copied();
            earlier.push(path.parent.map_or(Some(0), same));
            let Some(old) = earlier[earlier.len() - 1].map(|id| &before.nodes[id]) else { continue };
            (path.total, path.earlier_bytes) = (path.total.less(old.total), old.total.bytes);
            for (name, size) in &mut path.types {
                *size = size.less(old.types.iter().find(|it| it.0 == *name).map_or(Size::default(), |it| it.1));
            }
        }
        Some(after.sorted())
    }

    fn read(view: &View, keeps_shared_apart: bool) -> Option<Self> {
        let snapshots = view.summaries().filter(|summary| summary.heap.is_some()).count().max(1) as u64;
        let (bytes, values) = (view.values(Metric::Retained)?, view.values(Metric::Values).unwrap_or_default());
        let (mut nodes, mut by_name) = (vec![Path::default()], FxHashMap::default());
        // For each of the view's nodes: its path, and its type's position there if it is a type or lies below one.
        let mut places: Vec<(usize, Option<usize>)> = Vec::with_capacity(bytes.len());
        for id in view.node_ids() {
            let (function, node) = (view.stacks.function_of(id), view.stacks[id]);
            let (mut path, mut kind) = node.parent.map_or((0, None), |parent| places[parent.index()]);
            let size = Size { bytes: bytes[id.index()], values: values.get(id.index()).copied().unwrap_or(0) };
            if function.kind == Kind::Holder {
                let name = text::safe(&function.name);
                let StepName { plain, is_shared, with } = StepName::parse(&name);
                let (parent, name) = (Some(path), plain.to_owned());
                path = *by_name.entry((path, name.clone(), is_shared && keeps_shared_apart)).or_insert(nodes.len());
                if path == nodes.len() {
                    nodes.push(Path {
                        name,
                        function: Some(view.function_at(id)),
                        is_shared,
                        parent,
                        ..<_>::default()
                    });
                }
                nodes[path].is_shared &= is_shared;
                nodes[path].with = nodes[path].with.take().or(with.map(str::to_owned));
            } else if function.kind == Kind::Type {
                let (name, types) = (text::safe(&function.name), &mut nodes[path].types);
                kind = types.iter().position(|it| it.0 == name).or(Some(types.len()));
                types.extend((kind == Some(types.len())).then_some((name, Size::default())));
            } else if function.kind == Kind::Origin {
                nodes[path].origins.push((node.frame, size.bytes / snapshots));
            }
            if let Some((_, sum)) = kind.and_then(|kind| nodes[path].types.get_mut(kind)) {
                sum.add(size);
            }
            nodes[path].total.add(size);
            places.push((path, kind));
        }
        Some(Self { nodes, snapshots })
    }

    fn summed(mut self) -> Self {
        for id in (0..self.nodes.len()).rev() {
            let Path { parent, total, .. } = self.nodes[id];
            if let Some(parent) = parent {
                self.nodes[parent].total.add(total);
                self.nodes[parent].children.push(id);
            }
            let path = &mut self.nodes[id];
            path.total = total.divided(self.snapshots);
            path.types.iter_mut().for_each(|(_, size)| *size = size.divided(self.snapshots));
            path.instances = path.own().values;
        }
        self.sorted()
    }

    fn sorted(mut self) -> Self {
        let totals = Vec::from_iter(self.nodes.iter().map(|path| path.total));
        for path in &mut self.nodes {
            path.children.sort_by_key(|&child| (std::cmp::Reverse(totals[child]), child));
            path.types.sort_by_key(|&(_, size)| std::cmp::Reverse(size));
        }
        self
    }

    pub fn total(&self) -> Size {
        self.nodes[0].total
    }

    /// A path's steps, from its root on.
    pub fn steps(&self, id: usize) -> Vec<usize> {
        let ancestry = std::iter::successors(Some(id), |&id| self.nodes[id].parent);
        let mut steps = Vec::from_iter(ancestry.filter(|&id| id != 0));
        steps.reverse();
        steps
    }

    pub fn names(&self, id: usize) -> Vec<&str> {
        self.steps(id).into_iter().map(|id| self.nodes[id].name.as_str()).collect()
    }

    /// Steps on one line, with classes that lack their namespaces: `$bus → Bus->listeners[*]`.
    pub fn spelled(&self, steps: &[usize]) -> String {
        let mut line = String::new();
        for name in steps.iter().map(|&id| &self.nodes[id].name) {
            line += if line.is_empty() || name == ELEMENT { "" } else { " → " };
            line += short(name);
        }
        line
    }

    /// The ids of a path and of all below it.
    pub fn below(&self, id: usize) -> impl Iterator<Item = usize> + '_ {
        let mut stack = vec![id];
        std::iter::from_fn(move || stack.pop().inspect(|&id| stack.extend(self.nodes[id].children.iter().rev())))
    }

    /// The type that has most bytes below a path. A class is preferred to the arrays and strings that its objects hold.
    pub fn main_type(&self, id: usize) -> Option<(&str, u64)> {
        let mut types: FxHashMap<&str, Size> = FxHashMap::default();
        for (name, size) in self.below(id).flat_map(|id| &self.nodes[id].types) {
            types.entry(name).or_default().add(*size);
        }
        let is_many_objects = |name: &str, size: Size| classes::is_class(name) && size.values >= 10;
        let types = types.into_iter().filter(|(_, size)| size.values > 0);
        let (name, size) = types.max_by_key(|&(name, size)| (is_many_objects(name, size), size, name))?;
        Some((name, size.values))
    }

    /// The line that allocated most of what lies below a path, and how much.
    pub fn main_origin(&self, id: usize) -> Option<(FrameId, u64)> {
        let mut origins: FxHashMap<FrameId, u64> = FxHashMap::default();
        for &(frame, bytes) in self.below(id).flat_map(|id| &self.nodes[id].origins) {
            add(origins.entry(frame).or_default(), bytes);
        }
        origins.into_iter().max_by_key(|&(frame, bytes)| (bytes, frame))
    }
}

impl Path {
    /// What lies at the path's end.
    pub fn own(&self) -> Size {
        let mut sum = Size::default();
        self.types.iter().for_each(|&(_, size)| sum.add(size));
        sum
    }
}

/// A step or a class without its namespace, or a script without its directory.
pub fn short(name: &str) -> &str {
    name.rsplit(['\\', '/']).next().unwrap_or(name)
}
