//! A snapshot by class. An array or a string counts for the class of the nearest object that holds it.

use rustc_hash::FxHashMap;

use super::{Paths, Size};
use crate::view::add;

pub struct ClassRow {
    /// A class; or for what no object holds, a type or a root such as `[compiled code]`.
    pub name: String,
    /// Its objects, with their arrays and strings.
    pub own: u64,
    /// With the other objects that those hold.
    pub total: u64,
    /// How many of its objects there are, or how many values of the type that no object holds.
    pub count: u64,
}

pub fn is_class(type_name: &str) -> bool {
    !["string", "array", "reference", "resource", "internal data"].contains(&type_name)
}

/// In no order.
pub fn by_class(paths: &Paths) -> Vec<ClassRow> {
    let mut rows: FxHashMap<&str, ClassRow> = FxHashMap::default();
    // For each path, the classes of the objects that it has passed through, the nearest last.
    let mut owners: Vec<Vec<&str>> = Vec::with_capacity(paths.nodes.len());
    for (id, path) in paths.nodes.iter().enumerate() {
        let mut passed = path.parent.map(|parent| owners[parent].clone()).unwrap_or_default();
        // A property names its class. A container or a closure is the main type of the path before.
        let container = path.parent.and_then(|parent| paths.nodes[parent].types.first()).map(|(name, _)| name.as_str());
        if let Some(class) = path.name.split_once("->").map(|it| it.0).or(container.filter(|name| is_class(name))) {
            passed.retain(|&other| other != class);
            passed.push(class);
        }
        let root =
            paths.steps(id).first().map(|&root| paths.nodes[root].name.as_str()).filter(|it| it.starts_with('['));
        let mut charge = |name, size: Size, is_own: bool| {
            let row =
                rows.entry(name).or_insert_with(|| ClassRow { name: name.to_owned(), own: 0, total: 0, count: 0 });
            add(&mut row.total, size.bytes);
            add(&mut row.own, if is_own { size.bytes } else { 0 });
            add(&mut row.count, size.values);
        };
        for (name, size) in &path.types {
            let payer = if is_class(name) { name } else { passed.last().copied().or(root).unwrap_or(name) };
            let bytes = Size { values: 0, ..*size };
            charge(payer, if payer == name { *size } else { bytes }, true);
            passed.iter().filter(|&&class| class != payer).for_each(|class| charge(class, bytes, false));
        }
        // What the walk could not explain has no type.
        let below = path
            .children
            .iter()
            .fold(path.own().bytes, |sum, &child| sum.saturating_add(paths.nodes[child].total.bytes));
        if let Some(root) = root.filter(|_| path.parent == Some(0) && path.total.bytes > below) {
            charge(root, Size { bytes: path.total.bytes - below, values: 0 }, true);
        }
        owners.push(passed);
    }
    rows.into_values().collect()
}
