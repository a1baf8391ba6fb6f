//! Gives each file and function one id. A merge keeps them apart if the file changed between the runs.

use std::str::FromStr;

use prof_profile::{FileId, Frame, FrameId, Function, FunctionId, Kind, Node, NodeId, SourceFile, Stacks};
use rustc_hash::{FxHashMap, FxHashSet};

use super::View;

#[derive(Clone, Debug)]
pub struct PathMap {
    from: String,
    to: String,
}

impl FromStr for PathMap {
    type Err = &'static str;

    fn from_str(typed: &str) -> Result<Self, Self::Err> {
        let sides = typed.split_once('=').filter(|(from, to)| !from.is_empty() && !to.is_empty());
        let (from, to) = sides.ok_or("expected FROM=TO, such as /var/www/html=.")?;
        let to = std::path::absolute(to).map_err(|_| "the current directory is unknown")?;
        Ok(Self { from: from.trim_end_matches('/').into(), to: to.to_string_lossy().trim_end_matches('/').into() })
    }
}

/// Applies the longest map that fits whole components.
fn map_path(path: &[u8], maps: &[PathMap]) -> Vec<u8> {
    let fits = maps.iter().filter_map(|map| Some((map, path.strip_prefix(map.from.as_bytes())?)));
    let best = fits.filter(|(_, rest)| rest.is_empty() || rest[0] == b'/').min_by_key(|(_, rest)| rest.len());
    best.map_or_else(|| path.to_vec(), |(map, rest)| [map.to.as_bytes(), rest].concat())
}

pub(super) fn unify(view: &mut View, maps: &[PathMap]) {
    let old = &view.stacks;
    let paths: FxHashSet<_> = old.files().iter().map(|file| &file.path).collect();
    let functions: FxHashSet<_> = old.functions().iter().map(|f| (f.kind, &f.name, f.file)).collect();
    if maps.is_empty() && paths.len() == old.files().len() && functions.len() == old.functions().len() {
        return;
    }

    let mut stacks = Stacks::default();
    let files = unify_files(old, maps, &mut stacks);
    let mut first_lines = FxHashMap::default();
    let functions: Vec<FunctionId> = (old.functions().iter())
        .map(|&Function { kind, ref name, file, line }| {
            let name = if kind == Kind::Script { map_path(name, maps) } else { name.clone() };
            let file = file.map(|file| files[file.index()]);
            let line = *first_lines.entry((kind, name.clone(), file)).or_insert(line);
            stacks.function(Function { kind, name, file, line })
        })
        .collect();
    for name in old.opcodes() {
        stacks.opcode(name.clone());
    }
    let frames: Vec<FrameId> = (old.frames().iter())
        .map(|frame| stacks.frame(Frame { function: functions[frame.function.index()], ..*frame }))
        .collect();
    let mut moved: Vec<Option<NodeId>> = Vec::with_capacity(old.nodes().len());
    for node in old.nodes() {
        let parent = node.parent.and_then(|parent| moved[parent.index()]);
        moved.push(Some(stacks.node(Node { parent, frame: frames[node.frame.index()] })));
    }
    view.move_to(stacks, &moved, |_| true);
}

/// A file that the runs saw in several versions loses its stamp: no source fits all their lines.
fn unify_files(old: &Stacks, maps: &[PathMap], stacks: &mut Stacks) -> Vec<FileId> {
    let paths: Vec<Vec<u8>> = old.files().iter().map(|file| map_path(&file.path, maps)).collect();
    let mut stamps = FxHashMap::default();
    for (path, file) in paths.iter().zip(old.files()) {
        let stamp = stamps.entry(path).or_insert(file.stamp);
        *stamp = stamp.filter(|_| *stamp == file.stamp);
    }
    paths.iter().map(|path| stacks.file(SourceFile { path: path.clone(), stamp: stamps[path] })).collect()
}
