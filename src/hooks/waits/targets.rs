//! The frames that name what is waited for, and the caches that spare most calls the work of naming them.

use std::hash::{BuildHasher, Hash};
use std::rc::Rc;

use prof_profile::Kind;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use prof_recorder::redact;

/// A map is emptied when it has this many entries.
const MAX_REMEMBERED: usize = 4096;

/// Adds an entry to a map that must not grow for ever.
pub fn remember<K: Eq + Hash, V>(map: &mut FxHashMap<K, V>, key: K, value: V) {
    if map.len() >= MAX_REMEMBERED {
        map.clear();
    }
    map.insert(key, value);
}

#[derive(Clone, PartialEq)]
pub struct Target {
    kind: Kind,
    name: Rc<[u8]>,
    /// Below a host, the method and the path.
    request: Option<Rc<[u8]>>,
}

impl Target {
    pub fn frames(&self) -> SmallVec<[(Kind, &[u8]); 2]> {
        std::iter::once((self.kind, &*self.name)).chain(self.request.as_deref().map(|it| (Kind::Request, it))).collect()
    }
}

/// It lasts as long as its thread.
#[derive(Default)]
pub struct Targets {
    /// By the hash of a name, or of the text that it was made from.
    known: FxHashMap<u64, Target>,
}

impl Targets {
    /// For a name that has been masked.
    pub fn named(&mut self, kind: Kind, name: &[u8]) -> Option<Target> {
        self.cached((kind, name), |_| Some(Target { kind, name: name.into(), request: None }))
    }

    pub fn statement(&mut self, sql: &[u8], dialect: redact::Dialect) -> Option<Target> {
        self.cached((dialect, 0u8, sql), |targets| targets.named(Kind::Query, &redact::statement_shape(sql, dialect)))
    }

    /// Such as `GET user:*`. The key may be empty.
    pub fn keyed(&mut self, command: &[u8], key: &[u8]) -> Option<Target> {
        // Keys that differ only in a final id have one shape.
        let stem = &key[..key.iter().rposition(|byte| !byte.is_ascii_digit()).map_or(0, |last| last + 1)];
        let has_id = stem.len() < key.len() && stem.last().is_some_and(|last| b":_".contains(last));
        self.cached((command, has_id, if has_id { stem } else { key }), |targets| {
            let mut name = command.to_vec();
            name.extend((!key.is_empty()).then_some(b' '));
            redact::push_name_shape(&mut name, key, redact::Numbers::Fold);
            targets.named(Kind::Command, &name)
        })
    }

    pub fn request(&mut self, method: &[u8], url: &[u8]) -> Option<Target> {
        let url = &url[..url.len().min(redact::MAX_TEXT)];
        self.cached((method, url), |targets| {
            let origin = redact::origin(url)?;
            let host = targets.named(Kind::Http, &origin)?;
            // Where the host is in doubt, so is where the path begins.
            if !origin.starts_with(b"http") || origin.ends_with(b"/*") {
                return Some(host);
            }
            let is_method = (1..=16).contains(&method.len()) && method.iter().all(u8::is_ascii_alphabetic);
            let method = if is_method { method.to_ascii_uppercase() } else { b"*".to_vec() };
            let request = targets.named(Kind::Request, &[method, redact::path_shape(url)].join(&b' '))?;
            Some(Target { request: Some(request.name), ..host })
        })
    }

    #[inline]
    fn cached(&mut self, key: impl Hash, make: impl FnOnce(&mut Self) -> Option<Target>) -> Option<Target> {
        let key = FxBuildHasher.hash_one(key);
        self.known.get(&key).cloned().or_else(|| make(self).inspect(|it| remember(&mut self.known, key, it.clone())))
    }
}
