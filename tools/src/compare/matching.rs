//! Finds each function again in another checkout, where paths differ and lines have moved.

use std::collections::BTreeMap;

use prof_profile::{FileId, Function, FunctionId, Kind, Stacks};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Pair;

/// More files of one name, such as `index.php`, say nothing about where a checkout lies.
const MAX_NAMESAKES: usize = 16;

/// Every function of either side, once. `scripts` are the two main scripts.
pub fn pairs(before: &Stacks, after: &Stacks, scripts: [&[u8]; 2]) -> Vec<Pair> {
    let mut matcher = Matcher {
        sides: [before, after],
        files: files(before, after, scripts),
        partners: [before, after].map(|stacks| vec![None; stacks.functions().len()]),
    };
    // A script is named by its file.
    let name = |function: &Function| if function.kind == Kind::Script { Vec::new() } else { function.name.clone() };
    matcher.by_key(|function, file| (!has_line_in_name(function)).then(|| (function.kind, name(function), file)));
    // One that has moved to another file, or whose class is named by a hash, as Composer's autoloader is.
    matcher.by_key(|function, _| (!has_line_in_name(function)).then(|| (function.kind, without_hash(&function.name))));
    matcher.by_position();

    let [forward, backward] = matcher.partners;
    let kept = forward.into_iter().zip(0..).map(|(partner, id)| [Some(FunctionId(id)), partner]);
    let new = backward.iter().zip(0..).filter(|(partner, _)| partner.is_none());
    kept.chain(new.map(|(_, id)| [None, Some(FunctionId(id))])).collect()
}

/// For each file of `before`, the same file in `after`.
fn files(before: &Stacks, after: &Stacks, scripts: [&[u8]; 2]) -> Vec<Option<FileId>> {
    let [old, new] =
        [before, after].map(|stacks| Vec::from_iter(stacks.files().iter().map(|f| without_eval_line(&f.path))));
    let ids: FxHashMap<&[u8], FileId> = new.iter().zip(0..).map(|(path, id)| (&path[..], FileId(id))).collect();
    let is_old: FxHashSet<&Vec<u8>> = old.iter().collect();
    let mut namesakes: FxHashMap<&[u8], Vec<&[u8]>> = FxHashMap::default();
    for path in new.iter().filter(|path| !is_old.contains(path)) {
        namesakes.entry(file_name(path)).or_default().push(path);
    }
    // Files of one name vote for the two folders in which their paths differ.
    let mut votes: BTreeMap<[&[u8]; 2], usize> = BTreeMap::new();
    for path in old.iter().filter(|path| !ids.contains_key(&path[..])) {
        for other in namesakes.get(file_name(path)).filter(|all| all.len() <= MAX_NAMESAKES).into_iter().flatten() {
            let parts = path.rsplit(|&byte| byte == b'/').zip(other.rsplit(|&byte| byte == b'/'));
            let shared = parts.take_while(|(a, b)| a == b).map(|(part, _)| part.len() + 1).sum::<usize>() - 1;
            *votes.entry([&path[..path.len() - shared], &other[..other.len() - shared]]).or_default() += 1;
        }
    }
    let roots = votes.into_iter().max_by_key(|&(_, votes)| votes).map(|(roots, _)| roots);
    let find = |path: &Vec<u8>| {
        let moved = roots.and_then(|[from, to]| Some([to, path.strip_prefix(from)?].concat()));
        let renamed = (path == scripts[0] && !is_old.contains(&scripts[1].to_vec())).then_some(scripts[1]);
        [Some(&path[..]), moved.as_deref(), renamed].into_iter().flatten().find_map(|path| ids.get(path).copied())
    };
    old.iter().map(find).collect()
}

struct Matcher<'a> {
    sides: [&'a Stacks; 2],
    files: Vec<Option<FileId>>,
    partners: [Vec<Option<FunctionId>>; 2],
}

impl Matcher<'_> {
    fn join(&mut self, before: FunctionId, after: FunctionId) {
        self.partners[0][before.index()] = Some(after);
        self.partners[1][after.index()] = Some(before);
    }

    /// The functions that are still alone, by side. `key` is given the file as `after` knows it.
    fn groups<K: Ord>(&self, key: impl Fn(usize, &Function, Option<FileId>) -> Option<K>) -> Vec<[Vec<FunctionId>; 2]> {
        let mut groups: BTreeMap<K, [Vec<FunctionId>; 2]> = BTreeMap::new();
        for side in 0..2 {
            for (function, id) in self.sides[side].functions().iter().zip(0..) {
                let file =
                    if side == 0 { function.file.and_then(|file| self.files[file.index()]) } else { function.file };
                if let Some(key) = key(side, function, file).filter(|_| self.partners[side][id as usize].is_none()) {
                    groups.entry(key).or_default()[side].push(FunctionId(id));
                }
            }
        }
        groups.into_values().collect()
    }

    /// Joins those that are alone with their key on each side.
    fn by_key<K: Ord>(&mut self, key: impl Fn(&Function, Option<FileId>) -> Option<K>) {
        for [before, after] in self.groups(|_, function, file| key(function, file)) {
            if let (&[before], &[after]) = (&before[..], &after[..]) {
                self.join(before, after);
            }
        }
    }

    /// Closures and anonymous classes are known by their place among the named functions of their file.
    fn by_position(&mut self) {
        let [before, after] = self.sides;
        // In a file that has kept its size, the lines have hardly moved.
        let size = |stacks: &Stacks, file: FileId| stacks[file].stamp.map(|stamp| stamp.size);
        let unchanged: FxHashSet<FileId> = (self.files.iter().zip(0..))
            .filter_map(|(&new, old)| {
                new.filter(|&new| size(after, new).is_some_and(|n| Some(n) == size(before, FileId(old))))
            })
            .collect();
        self.by_key(|function, file| {
            Some((file.filter(|file| unchanged.contains(file))?, function.line, without_line(&function.name)))
        });

        // By side: for a file and a line, the line in `after` of the named function that is declared there.
        let mut anchors = [BTreeMap::new(), BTreeMap::new()];
        for (old, partner) in before.functions().iter().zip(&self.partners[0]) {
            if let Some(new) = partner.map(|id| &after[id]).filter(|new| new.kind == Kind::User) {
                anchors[0].insert((new.file, old.line), new.line);
                anchors[1].insert((new.file, new.line), new.line);
            }
        }
        let anchor = |side: usize, file, line| {
            anchors[side].range((file, 0)..=(file, line)).next_back().map_or((0, 0), |(&(_, own), &new)| (own, new))
        };
        let groups = self.groups(|side, function, file| {
            let is_wanted = has_line_in_name(function) && file.is_some();
            is_wanted.then(|| (file, anchor(side, file, function.line).1, without_line(&function.name)))
        });
        for group in groups {
            let Some(file) = group[1].first().map(|&id| after[id].file) else { continue };
            let [old, new] = [0, 1].map(|side| {
                let line = |id: FunctionId| self.sides[side][id].line;
                let offsets = group[side].iter().map(|&id| (line(id) - anchor(side, file, line(id)).0, id));
                let mut offsets = Vec::from_iter(offsets);
                offsets.sort_unstable();
                offsets
            });
            in_order(&old, &new).into_iter().for_each(|(before, after)| self.join(before, after));
        }
    }
}

/// Pairs each item of the shorter list with one of the longer, keeping their order, as near to its offset as can be.
fn in_order(old: &[(u32, FunctionId)], new: &[(u32, FunctionId)]) -> Vec<(FunctionId, FunctionId)> {
    if old.len() > new.len() {
        return in_order(new, old).into_iter().map(|(a, b)| (b, a)).collect();
    }
    let mut next = 0;
    let pair = |(at, &(offset, id)): (usize, &(u32, FunctionId))| {
        let last = new.len() - (old.len() - at);
        while next < last && new[next + 1].0.abs_diff(offset) < new[next].0.abs_diff(offset) {
            next += 1;
        }
        next += 1;
        (id, new[next - 1].1)
    };
    old.iter().enumerate().map(pair).collect()
}

fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

/// `{closure:Repo.php:41}` and `class@anonymous:Repo.php:12::run`.
fn has_line_in_name(function: &Function) -> bool {
    function.kind == Kind::User && (function.name.starts_with(b"{closure") || function.name.contains(&b'@'))
}

/// What is left of such a name without its file and line: nothing of a closure's, the method of a class's.
fn without_line(name: &[u8]) -> Vec<u8> {
    name.windows(2).rposition(|two| two == b"::").map_or_else(Vec::new, |at| name[at..].to_vec())
}

/// PHP names evaluated code `/app/a.php(12) : eval()'d code`.
fn without_eval_line(path: &[u8]) -> Vec<u8> {
    match path.strip_suffix(b") : eval()'d code") {
        Some(head) => head[..head.iter().rposition(|byte| !byte.is_ascii_digit()).map_or(0, |at| at + 1)].to_vec(),
        None => path.to_vec(),
    }
}

fn without_hash(name: &[u8]) -> Vec<u8> {
    const SHORTEST_HASH: usize = 24;
    let runs = name.chunk_by(|a, b| a.is_ascii_hexdigit() && b.is_ascii_hexdigit());
    runs.filter(|run| run.len() < SHORTEST_HASH).flatten().copied().collect()
}
