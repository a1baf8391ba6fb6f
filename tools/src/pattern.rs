//! How users name functions, in filters, `--function` and budgets.

use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;

use anyhow::{Result, bail};
use prof_profile::FunctionId;
use wildmatch::WildMatchPattern;

use crate::view::View;

/// A whole text in any letter case, in which `*` stands for anything. `?` stands for itself, as it does in URLs
/// and statements; no argument can hold the NUL that takes its part.
pub type Wildcard = WildMatchPattern<'*', '\0'>;

/// Whether a wildcard matches a text of which only the start is known. `None` if that depends on the rest.
pub fn matches_start(wildcard: &str, start: &str) -> Option<bool> {
    if wildcard.ends_with('*') && Wildcard::new_case_insensitive(wildcard).matches(start) {
        return Some(true);
    }
    let (fixed, start) = (wildcard.split('*').next().unwrap_or_default().to_lowercase(), start.to_lowercase());
    let may_match = fixed.starts_with(&start) || wildcard.contains('*') && start.starts_with(&fixed);
    (!may_match).then_some(false)
}

/// A function's name or, if it holds a `/`, also the path of its file.
#[derive(Clone, Debug)]
pub struct Pattern {
    typed: String,
}

impl FromStr for Pattern {
    type Err = Infallible;

    /// Takes names as PHP code and its error messages spell them too: `\App\Repo->find()`.
    fn from_str(typed: &str) -> Result<Self, Infallible> {
        Ok(Self { typed: typed.trim().to_owned() })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&crate::text::safe(&self.typed))
    }
}

impl Pattern {
    fn as_name(&self) -> String {
        self.typed.trim_start_matches('\\').trim_end_matches("()").replace("->", "::")
    }

    /// The functions that match in full.
    pub fn matches(&self, view: &View) -> Vec<FunctionId> {
        let [typed, name] = [&self.typed, &self.as_name()].map(|text| Wildcard::new_case_insensitive(text));
        let by_path = self.typed.contains('/');
        let matches = |&id: &FunctionId| {
            name.matches(&String::from_utf8_lossy(&view.stacks[id].name))
                || typed.matches(view.name(id))
                || by_path && view.path(id).is_some_and(|path| typed.matches(&path))
        };
        view.function_ids().filter(matches).collect()
    }

    /// Whether it names more than one function.
    pub fn has_wildcard(&self) -> bool {
        self.typed.contains('*')
    }

    /// Whether it matches a name of which only this start is known. `None` if that depends on the rest.
    pub fn matches_start(&self, start: &str) -> Option<bool> {
        matches_start(&self.typed, start)
    }

    /// Those that match in full or, failing that, without their namespace, class or directory.
    pub fn find(&self, view: &View) -> Result<Vec<FunctionId>> {
        let mut found = self.matches(view);
        if found.is_empty() {
            let endings = ["\\", "::", "/"].map(|lead| format!("*{lead}{}", self.as_name()));
            found = endings.into_iter().flat_map(|typed| Self { typed }.matches(view)).collect();
            found.sort_unstable();
            found.dedup();
        }
        if found.is_empty() {
            bail!("no function in the profile matches '{self}'. {}", self.advice(view));
        }
        Ok(found)
    }

    /// A sentence for the user whose pattern matched nothing.
    pub fn advice(&self, view: &View) -> String {
        let name = self.as_name().to_lowercase();
        let last_word = name.rsplit(['\\', ':', '/', '*']).find(|word| !word.is_empty()).unwrap_or(&name);
        let names = view.function_ids().map(|id| view.name(id));
        let mut near: Vec<&str> = names.filter(|name| name.to_lowercase().contains(last_word)).collect();
        near.sort_by_key(|name| name.len());
        near.truncate(3);
        match near.is_empty() {
            true => "`prof top --limit 0` lists the names; * stands for any text.".to_owned(),
            false => format!("Did you mean {}?", near.join(" or ")),
        }
    }
}
