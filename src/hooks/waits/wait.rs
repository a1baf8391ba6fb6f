//! What a call waits for, and how its arguments are read.

use prof_zend::{Call, Value};
use smallvec::SmallVec;

use super::targets::Target;
use prof_recorder::redact::MAX_TEXT;

/// What one call waits for.
pub struct Wait {
    /// Several share the time.
    pub targets: SmallVec<[Target; 1]>,
    /// Whether this is one more statement, command or request, and not a further step of one.
    pub is_counted: bool,
}

impl Wait {
    pub fn call(target: Target) -> Self {
        Self { targets: [target].into(), is_counted: true }
    }

    pub fn step(target: Target) -> Self {
        Self { is_counted: false, ..Self::call(target) }
    }

    /// Of very many distinct targets, only the first share the wait.
    pub fn shared(all: impl Iterator<Item = Target>) -> Option<Self> {
        const MOST: usize = 64;
        let mut targets = SmallVec::new();
        for target in all {
            if targets.len() < MOST && !targets.contains(&target) {
                targets.push(target);
            }
        }
        (!targets.is_empty()).then_some(Self { targets, is_counted: false })
    }
}

/// A string, as far as it is looked at.
pub fn text(value: Value<'_>) -> Option<&[u8]> {
    if let Value::String(text) = value { Some(&text[..text.len().min(MAX_TEXT)]) } else { None }
}

/// Unique among the objects that are alive, or the resources.
pub fn id_of(value: Value) -> Option<u64> {
    match value {
        Value::Object(object) => Some(object.id().into()),
        Value::Resource(resource) => Some(resource.handle as u64 | 1 << 63),
        _ => None,
    }
}

pub fn this_id(call: Call) -> Option<u64> {
    id_of(Value::Object(call.this()?))
}

/// PHP has not yet turned a string into the number that the function takes.
pub fn port(value: Value) -> Option<i64> {
    if let Value::Int(port) = value { Some(port) } else { str::from_utf8(text(value)?).ok()?.parse().ok() }
}
