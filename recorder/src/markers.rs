//! Markers: frames that PHP's own stack lacks, such as the compiler, a span or a statement. Each stands on one of PHP's
//! frames for as long as it is open. What a marker means is only data: the kinds and names of its functions.

use prof_profile::FunctionId;

/// One or two functions, outermost first, such as `[compile]` and the file.
#[derive(Clone, Copy, Default)]
pub struct Marker(pub [Option<FunctionId>; 2]);

impl Marker {
    pub fn functions(self) -> impl Iterator<Item = FunctionId> {
        self.0.into_iter().flatten()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct MarkerId {
    /// The address of the frame that the marker stands on, or 0 if no frame is running.
    pub anchor: usize,
    /// Grows with each marker of a thread, across its profiles.
    pub serial: u64,
}

/// What is open, in suspended fibers too, in the order of the ids.
#[derive(Default)]
pub struct Markers(Vec<(MarkerId, Marker)>);

impl Markers {
    pub fn open(&mut self, id: MarkerId, marker: Marker) {
        self.0.insert(self.find(id).unwrap_or_else(|at| at), (id, marker));
    }

    pub fn get(&mut self, id: MarkerId) -> Option<&mut Marker> {
        self.find(id).ok().map(|at| &mut self.0[at].1)
    }

    pub fn close(&mut self, id: MarkerId) -> Option<Marker> {
        self.find(id).ok().map(|at| self.0.remove(at).1)
    }

    /// The functions of those that stand on a frame, outermost first.
    #[inline]
    pub fn on(&self, anchor: usize) -> impl Iterator<Item = FunctionId> {
        let first = self.0.partition_point(|(id, _)| id.anchor < anchor);
        self.0[first..].iter().take_while(move |(id, _)| id.anchor == anchor).flat_map(|(_, marker)| marker.functions())
    }

    #[inline]
    pub fn stand_on(&self, anchor: usize) -> bool {
        self.on(anchor).next().is_some()
    }

    fn find(&self, id: MarkerId) -> Result<usize, usize> {
        self.0.binary_search_by_key(&id, |(id, _)| *id)
    }
}
