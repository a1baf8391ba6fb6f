//! Gives each file and function one id, although the runs saw it in several releases or versions, and puts the
//! templates in place of the files that were compiled from them.

use std::str::FromStr;

use prof_profile::{FileId, Frame, FrameId, Function, FunctionId, Kind, Node, NodeId, SourceFile, Stacks};
use rustc_hash::{FxHashMap, FxHashSet};

use super::origin::Layout;
use super::source::is_same_content;
use super::templates::Template;
use super::{View, releases};
use crate::pattern::Wildcard;
use crate::text;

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
        if to.contains('*') {
            return Err("only FROM may hold a *, as in /srv/releases/*=.");
        }
        let to = std::path::absolute(to).map_err(|_| "the current directory is unknown")?;
        Ok(Self { from: from.trim_end_matches('/').into(), to: to.to_string_lossy().trim_end_matches('/').into() })
    }
}

impl PathMap {
    /// What follows FROM in a path. FROM is whole components, in each of which `*` stands for any text.
    fn rest_of<'a>(&self, path: &'a [u8]) -> Option<&'a [u8]> {
        let mut components = path.split(|&byte| byte == b'/');
        let mut len = 0;
        for wanted in self.from.split('/') {
            let fits = |found: &&[u8]| {
                *found == wanted.as_bytes()
                    || wanted.contains('*') && Wildcard::new(wanted).matches(&String::from_utf8_lossy(found))
            };
            len += components.next().filter(fits)?.len() + 1;
        }
        Some(&path[len - 1..])
    }
}

/// Applies the longest map that fits. That of a file in a phar applies to the archive's path.
fn map_path(path: &[u8], maps: &[PathMap]) -> Vec<u8> {
    let fits = maps.iter().filter_map(|map| Some((map, map.rest_of(path)?)));
    match (fits.min_by_key(|(_, rest)| rest.len()), path.strip_prefix(PHAR)) {
        (Some((map, rest)), _) => [map.to.as_bytes(), rest].concat(),
        (None, Some(archive)) if !archive.starts_with(PHAR) => [PHAR, &map_path(archive, maps)].concat(),
        (None, _) => path.to_vec(),
    }
}

const PHAR: &[u8] = b"phar://";

pub(super) fn unify(view: &mut View, maps: &[PathMap]) {
    for map in maps {
        let paths = view.stacks.files().iter().map(|file| &*file.path);
        let fits = |path: &[u8]| map.rest_of(path).or(map.rest_of(path.strip_prefix(PHAR).unwrap_or(path))).is_some();
        if let Some(example) = paths.clone().next().filter(|_| !paths.clone().any(fits)) {
            warning!("--path-map: no path starts with {}. One of them is {}.", map.from, text::safe(example));
        }
    }
    let failures = view.runs.iter_mut().filter_map(|run| run.summary.failed_allocation.as_mut());
    failures.flat_map(|failed| &mut failed.stack).for_each(|frame| frame.file = map_path(&frame.file, maps));

    let mapped = view.stacks.files().iter().map(|file| SourceFile { path: map_path(&file.path, maps), ..*file });
    let mapped = Vec::from_iter(mapped);
    let templates = Vec::from_iter(mapped.iter().map(|file| Template::of(file, |path| map_path(path, maps))));
    let files = mapped.into_iter().zip(&templates).map(|(file, it)| it.as_ref().map_or(file, |it| it.file.clone()));
    rewrite(view, files.collect(), &templates);

    if view.runs.len() > 1 {
        let (files, newest) = (view.stacks.files(), releases::newest_copies(&view.stacks, &Layout::of(&view.stacks)));
        let moved =
            files.iter().zip(newest).map(|(file, it)| SourceFile { path: view.stacks[it].path.clone(), ..*file });
        rewrite(view, moved.collect(), &[]);
    }
}

/// Replaces each file, and joins the files and functions that then have the same path and name.
fn rewrite(view: &mut View, files: Vec<SourceFile>, templates: &[Option<Template>]) {
    let old = &view.stacks;
    let paths: FxHashSet<_> = files.iter().map(|file| &file.path).collect();
    let functions: FxHashSet<_> = old.functions().iter().map(|f| (f.kind, &f.name, f.file)).collect();
    if files == old.files() && paths.len() == files.len() && functions.len() == old.functions().len() {
        return;
    }

    let mut stacks = Stacks::default();
    let ids = unify_files(&files, &mut stacks);
    let template_of = |function: &Function| templates.get(function.file?.index())?.as_ref();
    let renamed = Vec::from_iter(old.functions().iter().map(|function| {
        let (kind, file) = (function.kind, function.file.map(|file| ids[file.index()]));
        match (kind, file, template_of(function)) {
            (Kind::Script, Some(file), _) => {
                Function { name: stacks[file].path.clone(), file: Some(file), ..*function }
            }
            (_, _, Some(it)) => Function { file, line: it.line(function.line), ..function.clone() },
            _ => Function { file, ..function.clone() },
        }
    }));
    // A function stands where its newest version does.
    let lines: FxHashMap<_, u32> = renamed.iter().map(|it| ((it.kind, &it.name, it.file), it.line)).collect();
    let newest = |it: &Function| Function { line: lines[&(it.kind, &it.name, it.file)], ..it.clone() };
    let functions: Vec<FunctionId> = renamed.iter().map(|function| stacks.function(newest(function))).collect();
    for name in old.opcodes() {
        stacks.opcode(name.clone());
    }
    let frames: Vec<FrameId> = (old.frames().iter())
        .map(|frame| {
            let function = functions[frame.function.index()];
            let shift = i64::from(stacks[function].line) - i64::from(renamed[frame.function.index()].line);
            let moved = |line: u32| match template_of(&old[frame.function]).map_or(line, |it| it.line(line)) {
                0 => 0,
                line => u32::try_from(i64::from(line) + shift).unwrap_or(line),
            };
            let (line, last_line) = (moved(frame.line), moved(frame.last_line));
            stacks.frame(Frame { function, line, last_line: if last_line > line { last_line } else { 0 }, ..*frame })
        })
        .collect();
    let mut moved: Vec<Option<NodeId>> = Vec::with_capacity(old.nodes().len());
    for node in old.nodes() {
        let parent = node.parent.and_then(|parent| moved[parent.index()]);
        moved.push(Some(stacks.node(Node { parent, frame: frames[node.frame.index()] })));
    }
    view.move_to(stacks, &moved, |_| true);
}

/// A file that the runs saw with several contents loses its stamp: no source fits all their lines.
fn unify_files(files: &[SourceFile], stacks: &mut Stacks) -> Vec<FileId> {
    let mut stamps = FxHashMap::default();
    for file in files {
        let known = stamps.entry(&file.path).or_insert(file.stamp);
        *known = known.zip(file.stamp).filter(|&(known, new)| is_same_content(known, new)).map(|(_, new)| new);
    }
    files.iter().map(|file| stacks.file(SourceFile { path: file.path.clone(), stamp: stamps[&file.path] })).collect()
}
