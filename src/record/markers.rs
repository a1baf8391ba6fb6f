//! Frames that PHP's own stack lacks: the compiler, the cycle collector, spans, statements and hosts.

use prof_profile::{FunctionId, Kind, Stacks};

use super::Names;
use crate::redact;

/// Text is kept as it came, and shaped only if a stack needs it.
#[derive(Clone)]
pub enum Label {
    /// With the script, once the compiler has made one.
    Compile(Option<FunctionId>),
    Gc,
    Span(Vec<u8>),
    Query(Vec<u8>, redact::Dialect),
    Http(Vec<u8>),
}

impl Label {
    /// Its frames, outermost first.
    pub fn functions(&self, names: &mut Names, stacks: &mut Stacks) -> [Option<FunctionId>; 2] {
        let mut text = |kind, name: Option<Vec<u8>>| [name.map(|name| names.label(kind, name, stacks)), None];
        match self {
            Self::Span(name) => text(Kind::Span, Some(name.clone())),
            Self::Query(sql, dialect) => text(Kind::Query, Some(redact::statement_shape(sql, *dialect))),
            Self::Http(url) => text(Kind::Http, redact::origin(url)),
            Self::Compile(script) => [Some(Names::engine("[compile]", stacks)), *script],
            Self::Gc => [Some(Names::engine("[gc]", stacks)), None],
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct MarkerId {
    /// The address of the frame that the marker stands on, or 0.
    pub anchor: usize,
    /// Grows with each marker of a thread, across its profiles.
    pub serial: u64,
}

/// Equal for two stacks that run the same code only if the same markers stand on them in the same places.
#[derive(Clone, Copy, PartialEq)]
pub struct MarkerState {
    /// As no marker opens twice, no other set has had this size and this newest member.
    open: (usize, u64),
    addresses: u64,
}

/// What is open, in suspended fibers too, in the order of the ids.
pub struct Markers<T = Label>(Vec<(MarkerId, T)>);

impl<T> Default for Markers<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Markers<T> {
    pub fn open(&mut self, id: MarkerId, label: T) {
        self.0.insert(self.find(id).unwrap_or_else(|at| at), (id, label));
    }

    pub fn get(&mut self, id: MarkerId) -> Option<&mut T> {
        self.find(id).ok().map(|at| &mut self.0[at].1)
    }

    pub fn close(&mut self, id: MarkerId) -> Option<T> {
        self.find(id).ok().map(|at| self.0.remove(at).1)
    }

    /// Those that stand on a frame, outermost first.
    #[inline]
    pub fn on(&self, anchor: usize) -> impl Iterator<Item = &T> {
        let first = self.0.partition_point(|(id, _)| id.anchor < anchor);
        self.0[first..].iter().take_while(move |(id, _)| id.anchor == anchor).map(|(_, label)| label)
    }

    pub fn stand_on(&self, anchor: usize) -> bool {
        self.on(anchor).next().is_some()
    }

    /// For a stack whose frames' addresses have this hash. `None` if too many are open to tell quickly.
    pub fn state(&self, addresses: u64) -> Option<MarkerState> {
        const MOST: usize = 16;
        let newest = self.0.iter().take(MOST).map(|(id, _)| id.serial).max();
        let open = (self.0.len(), newest.unwrap_or(0));
        (self.0.len() <= MOST).then_some(MarkerState { open, addresses: newest.map_or(0, |_| addresses) })
    }

    fn find(&self, id: MarkerId) -> Result<usize, usize> {
        self.0.binary_search_by_key(&id, |(id, _)| *id)
    }
}
