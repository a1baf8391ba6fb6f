//! Which lines allocated the blocks that a profile has sampled.

use prof_heap::Origin;
use prof_profile::{FrameId, Function, Kind, NodeId, SourceFile, Stacks, heap};
use rustc_hash::FxHashMap;

/// It does not refer to that profile's tables, so a snapshot can go into any other.
#[derive(Default)]
pub struct Origins {
    /// By address.
    blocks: FxHashMap<u64, Origin>,
    sites: Vec<Site>,
}

struct Site {
    function: Function,
    file: Option<SourceFile>,
    line: u32,
}

impl Origins {
    /// Each block has its address, the stack that allocated it, and the bytes that it stands for.
    pub fn new(stacks: &Stacks, blocks: impl Iterator<Item = (usize, NodeId, u64)>) -> Self {
        let (mut origins, mut sites) = (Self::default(), FxHashMap::<FrameId, u32>::default());
        for (address, node, bytes) in blocks {
            let is_code =
                |&node: &NodeId| matches!(stacks.function_of(node).kind, Kind::User | Kind::Script | Kind::View);
            let frame = stacks[stacks.ancestry(node).find(is_code).unwrap_or(node)].frame;
            let site = *sites.entry(frame).or_insert_with(|| {
                let function = stacks[stacks[frame].function].clone();
                let file = function.file.map(|file| stacks[file].clone());
                origins.sites.push(Site { function, file, line: stacks[frame].line });
                origins.sites.len() as u32 - 1
            });
            origins.blocks.insert(address as u64, Origin { site, bytes });
        }
        origins
    }

    pub(super) fn is_empty(&self) -> bool {
        self.blocks.is_empty()
    }

    pub(super) fn of(&self, address: u64) -> Option<Origin> {
        self.blocks.get(&address).copied()
    }

    /// A site's function and line, for these tables.
    pub(super) fn frame(&self, site: u32, stacks: &mut Stacks) -> (Function, u32) {
        let Site { function, file, line } = &self.sites[site as usize];
        let (name, file) = ([heap::ORIGIN.as_bytes(), &function.name].concat(), file.clone().map(|it| stacks.file(it)));
        (Function { kind: Kind::Origin, name, file, line: function.line }, *line)
    }
}
