//! A snapshot of the heap, as a profile holds it: who keeps memory alive.
//!
//! Each stack is a path of [`Kind::Holder`](crate::Kind::Holder) steps from a root, and ends in the
//! [`Kind::Type`](crate::Kind::Type) of the values found there. In `alloc` mode, a
//! [`Kind::Origin`](crate::Kind::Origin) follows. Only those last two have bytes of their own.

/// The step to any element of an array or of a built-in container.
pub const ELEMENT: &str = "[*]";
/// Stands for paths that were too small or too many to keep apart.
pub const MORE: &str = "[more]";

/// The root of values that only hold each other, and await the cycle collector.
pub const CYCLES: &str = "[cycles]";
/// The root of functions, classes, and the strings in their source, unless opcache holds them.
pub const CODE: &str = "[compiled code]";
/// The root of the pages in which PHP keeps its call frames.
pub const CALL_STACK: &str = "[call stack]";
/// The root of PHP's own tables, such as its list of all objects.
pub const ENGINE: &str = "[engine]";
/// The root of the backtrace that PHP makes for a fatal error, from 8.5. It is no cause of that error.
pub const BACKTRACE: &str = "[backtrace]";
pub const OUTPUT: &str = "[output buffers]";
/// The root of what is in use, though no known root leads to it.
pub const UNEXPLAINED: &str = "[unexplained]";
/// The root of what the walk had not reached when it met a limit.
pub const UNSEEN: &str = "[not seen]";

/// Among a profile's calls, the marker for the time that a snapshot took.
pub const PAUSE: &str = "[snapshot]";

/// The name of a [`Kind::Origin`](crate::Kind::Origin) is this and that of the function.
pub const ORIGIN: &str = "[allocated in] ";

/// A step's name goes on with this, and ends in `)`, if it is one of several ways to what lies below it.
const SHARED: &str = " (shared";

/// The name of a step that does not hold its values alone. `with` is another of their holders.
pub fn shared_name(step: &[u8], with: Option<&[u8]>) -> Vec<u8> {
    match with {
        Some(other) => [step, SHARED.as_bytes(), b" with ", other, b")"].concat(),
        None => [step, SHARED.as_bytes(), b")"].concat(),
    }
}

/// A step's name, taken apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StepName<'a> {
    pub plain: &'a str,
    pub is_shared: bool,
    /// Another holder of the same values, if one is known.
    pub with: Option<&'a str>,
}

impl<'a> StepName<'a> {
    pub fn parse(name: &'a str) -> Self {
        match name.strip_suffix(')').and_then(|name| name.split_once(SHARED)) {
            Some((plain, rest)) => Self { plain, is_shared: true, with: rest.strip_prefix(" with ") },
            None => Self { plain: name, is_shared: false, with: None },
        }
    }
}

/// What is known about a snapshot as a whole.
#[derive(Clone, Copy, PartialEq, Eq, prost::Message)]
pub struct HeapFacts {
    /// `memory_get_usage()` at that moment, which is also the total of `retained`.
    #[prost(uint64, tag = "1")]
    pub used: u64,
    /// The part of it below [`UNEXPLAINED`] or [`UNSEEN`].
    #[prost(uint64, tag = "2")]
    pub unexplained: u64,
    /// How long PHP stood still.
    #[prost(uint64, tag = "3")]
    pub pause_ns: u64,
    /// Whether the cycle collector was switched on.
    #[prost(bool, tag = "4")]
    pub collects_cycles: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_name_comes_apart_again() {
        for with in [None, Some("Repo->byId"), Some("load()")] {
            let name = String::from_utf8(shared_name(b"rows()", with.map(str::as_bytes))).unwrap();
            assert_eq!(StepName::parse(&name), StepName { plain: "rows()", is_shared: true, with });
        }
        assert_eq!(StepName::parse("rows()"), StepName { plain: "rows()", is_shared: false, with: None });
    }
}
