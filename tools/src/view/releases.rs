//! Finds the same file in several roots, such as `releases/101` and `releases/102`.
//!
//! One PHP process cannot declare a function twice. So where two files of the same name declare the same function,
//! they ran in different processes and are two copies of one file; the folders in which their paths differ are roots.
//! Two main scripts of the same name and content show that too.

use prof_profile::{FileId, Kind, Stacks};
use rustc_hash::FxHashMap;

use super::origin::Layout;
use super::templates::is_named_by_hash;

/// For each file, its newest copy, which may be the file itself. Files are in the order in which the runs met them.
pub(super) fn newest_copies(stacks: &Stacks, layout: &Layout) -> Vec<FileId> {
    let roots = Roots::of(stacks, layout);
    let mut keys = Vec::from_iter(stacks.files().iter().map(|file| roots.locate(&file.path)));
    // A compiled view has another name in each release, so it is known by the name of its frame.
    for (view, file) in
        stacks.functions().iter().filter(|it| it.kind == Kind::View).filter_map(|it| Some((it, it.file?)))
    {
        if is_named_by_hash(&stacks[file].path) && !view.name.ends_with(b")") {
            keys[file.index()] = (None, &view.name);
        }
    }
    let newest: FxHashMap<_, FileId> = keys.iter().zip(0..).map(|(key, id)| (key, FileId(id))).collect();
    keys.iter().map(|key| newest[key]).collect()
}

/// A union-find structure of folders.
#[derive(Default)]
struct Roots<'a> {
    /// A root leads to another of its set, and the set's representative to itself.
    links: FxHashMap<&'a [u8], &'a [u8]>,
}

/// What marks two files of the same name as copies.
#[derive(PartialEq, Eq, Hash)]
enum Mark<'a> {
    Declares(&'a [u8]),
    MainScriptOfSize(u64),
}

impl<'a> Roots<'a> {
    fn of(stacks: &'a Stacks, layout: &Layout) -> Self {
        let named = stacks
            .functions()
            .iter()
            .filter(|it| it.kind == Kind::User && !it.name.contains(&b'{') && !it.name.contains(&b'@'));
        let declarations = named.filter_map(|function| Some((function.file?, Mark::Declares(&function.name))));
        let outermost = stacks.nodes().iter().filter(|node| node.parent.is_none());
        let main_scripts = outermost.filter_map(|node| {
            let file = stacks[stacks[node.frame].function].file?;
            Some((file, Mark::MainScriptOfSize(stacks[file].stamp?.size)))
        });
        let (mut roots, mut first_paths) = (Self::default(), FxHashMap::default());
        for (file, mark) in declarations.chain(main_scripts) {
            let path = &*stacks[file].path;
            let is_main_script = matches!(mark, Mark::MainScriptOfSize(_));
            let first: &[u8] = first_paths.entry((components(path).next_back(), mark)).or_insert(path);
            let Some([one, other]) = differing_folders(first, path).filter(|[a, b]| roots.find(a) != roots.find(b))
            else {
                continue;
            };
            // Two plugins may bundle one library, and one site may have many copies of a small `index.php`.
            let is_nested =
                |outer: &[u8], inner: &[u8]| inner.strip_prefix(outer).is_some_and(|rest| rest.starts_with(b"/"));
            let is_one_site = is_main_script && (is_nested(one, other) || is_nested(other, one));
            if !is_one_site && layout.origin(first) == layout.origin(path) {
                roots.join(one, other);
            }
        }
        roots
    }

    fn find(&self, mut root: &'a [u8]) -> &'a [u8] {
        while let Some(&next) = self.links.get(root).filter(|&&next| next != root) {
            root = next;
        }
        root
    }

    fn join(&mut self, known: &'a [u8], new: &'a [u8]) {
        let (known, new) = (self.find(known), self.find(new));
        self.links.extend([(known, known), (new, known)]);
    }

    /// The set of the innermost root that holds a path, and the rest of the path.
    fn locate(&self, path: &'a [u8]) -> (Option<&'a [u8]>, &'a [u8]) {
        let mut splits = (0..path.len()).rev().filter(|&at| path[at] == b'/').map(|at| path.split_at(at));
        let rooted = splits.find(|(folder, _)| self.links.contains_key(folder));
        rooted.map_or((None, path), |(root, rest)| (Some(self.find(root)), rest))
    }
}

fn components(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/')
}

/// Two different paths without the components in which both end.
fn differing_folders<'a>(one: &'a [u8], other: &'a [u8]) -> Option<[&'a [u8]; 2]> {
    let shared = components(one).rev().zip(components(other).rev()).take_while(|(a, b)| a == b);
    let len: usize = shared.map(|(component, _)| component.len() + 1).sum();
    Some([&one[..one.len().checked_sub(len)?], &other[..other.len().checked_sub(len)?]]).filter(|_| len > 0)
}
