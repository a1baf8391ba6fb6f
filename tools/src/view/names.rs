//! Display names. Ordinary ones stay as they are; functions that share one get what tells them apart.

use std::borrow::Cow;

use prof_profile::{Function, Kind, Stacks};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::text;

/// One for each function, distinct even after [`folded_name`]. The steps of a snapshot of the heap keep their names:
/// their paths tell them apart, and no view mixes them with calls.
pub(super) fn unique_names(stacks: &Stacks) -> Vec<String> {
    let plain =
        |function: &Function| if function.name.is_empty() { "(unnamed)".into() } else { text::safe(&function.name) };
    let mut names: Vec<String> = stacks.functions().iter().map(plain).collect();
    let mut uses: FxHashMap<String, u32> = FxHashMap::default();
    let is_step = |function: &Function| matches!(function.kind, Kind::Holder | Kind::Type | Kind::Origin);
    for (name, _) in names.iter().zip(stacks.functions()).filter(|(_, function)| !is_step(function)) {
        *uses.entry(folded_name(name).into_owned()).or_default() += 1;
    }
    let mut given = FxHashSet::default();
    for (name, function) in names.iter_mut().zip(stacks.functions()) {
        if is_step(function) || uses[&*folded_name(name)] == 1 {
            continue;
        }
        let qualified = match (function.kind, function.file) {
            (Kind::User, Some(file)) => format!("{name} ({})", text::safe(&stacks[file].path)),
            (Kind::Span, _) => format!("{name} (span)"),
            _ => name.clone(),
        };
        let numbered = (2..).map(|number| format!("{qualified} #{number}"));
        let is_free = |candidate: &String| {
            let key = folded_name(candidate).into_owned();
            uses.get(&key).is_none_or(|&uses| uses > 1) && given.insert(key)
        };
        *name = std::iter::once(qualified.clone()).chain(numbered).find(is_free).expect("numbers do not run out");
    }
    names
}

/// A display name as one frame of folded text. Readers of that split at `;`, trim spaces, skip a line that starts
/// with `#`, and take a number after the last space for a weight.
pub fn folded_name(name: &str) -> Cow<'_, str> {
    if !name.contains([';', ' ', '#']) {
        return name.into();
    }
    let mut name = name.replace(';', "\\x3b");
    if let Some((head, tail)) = name.rsplit_once(' ')
        && tail.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
    {
        name = format!("{head}\\x20{tail}");
    }
    if name.starts_with([' ', '#']) {
        name = format!("\\x{:02x}{}", name.as_bytes()[0], &name[1..]);
    }
    name.into()
}
