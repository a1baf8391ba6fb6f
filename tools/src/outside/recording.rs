//! The profile of one request.

use std::sync::Arc;

use prof_profile::{Kind, MemoryPoint, Metric, NodeId, Sample, Summary};
use prof_recorder::{Chunk, Recorder, make_room};

use super::cpu::CpuMeter;
use super::memory::Look;
use super::request;
use super::roots::RequestRoots;
use super::stack::StackReader;
use super::worker::{Status, Worker};

/// The use of memory is read with every so many stacks.
const MEMORY_EVERY: u64 = 8;

pub struct Recording {
    pub recorder: Recorder,
    began_ns: Option<u64>,
    stacks: StackReader,
    /// The last sample's stack, and whether the process was asleep there.
    last: Option<(NodeId, bool)>,
    /// How many samples have read the stack.
    reads: u64,
    memory: u64,
}

impl Recording {
    /// `None` if the request has ended meanwhile. Its texts may then have been read from the next one's headers.
    pub fn of(worker: &Worker, status: &Status) -> Option<Self> {
        let summary = request::describe(worker);
        let is_same = |again: Summary| (&again.script, &again.url) == (&summary.script, &summary.url);
        let is_sure = status.began_ns.is_some() || is_same(request::describe(worker));
        (is_sure && worker.still_serves(status)).then_some(())?;
        let mut recorder = Recorder::new(summary, Arc::clone(&worker.php.symbols));
        recorder.profile.declare(&[Metric::Wall, Metric::Cpu]);
        recorder.allow_for_jit(worker.php.has_jit);
        Some(Self {
            recorder,
            began_ns: status.began_ns,
            stacks: StackReader::default(),
            last: None,
            reads: 0,
            memory: 0,
        })
    }

    /// Whether the worker still serves this request, rather than the next.
    pub fn goes_on(&mut self, worker: &Worker, status: &Status) -> bool {
        if self.began_ns.is_some() {
            return self.began_ns == status.began_ns;
        }
        self.began_ns = status.began_ns;
        request::url(worker, Look::new(worker.remote, &worker.php.mapped).view()) == self.recorder.summary.url
    }

    pub fn read_stack(&mut self, worker: &Worker, status: &Status) -> NodeId {
        let node = self.stacks.read(worker, status, &mut self.recorder);
        self.find_endpoint(worker, status);
        node
    }

    /// A request that is seen only before its routing takes the route of the last one with a like path.
    fn find_endpoint(&mut self, worker: &Worker, status: &Status) {
        if self.recorder.summary.method.is_empty() {
            return;
        }
        let (php, look) = (&*worker.php, Look::new(worker.remote, &worker.php.mapped));
        let summary = &mut self.recorder.summary;
        let is_url_due = !php.sapi.ends_with("-fcgi") && summary.ticks > 1 && self.began_ns.is_some();
        let url = is_url_due.then(|| request::url(worker, look.view())).filter(|url| !url.is_empty());
        let known = std::mem::take(&mut summary.endpoint);
        self.recorder.find_endpoint(&RequestRoots { php, memory: look.view() }, false);
        let (routes, summary) = (&mut *php.routes.borrow_mut(), &mut self.recorder.summary);
        let found = std::mem::take(&mut summary.endpoint);
        if !worker.still_serves(status) {
            summary.endpoint = known;
            return;
        }
        url.into_iter().for_each(|url| summary.url = url);
        let path = summary.endpoint().into_owned();
        if !found.is_empty() {
            make_room(routes).insert(path, found.clone());
            summary.endpoint = found;
        } else {
            summary.endpoint = routes.get(&path).filter(|_| known.is_empty()).cloned().unwrap_or(known);
        }
    }

    /// Adds a sample that stands for `wall_ns`.
    pub(super) fn sample(&mut self, worker: &Worker, status: &Status, cpu: &mut CpuMeter, wall_ns: u64) -> Sample {
        cpu.read_clock();
        let node = self.stacks.read(worker, status, &mut self.recorder);
        // Asking for the state costs as much as reading the stack. PHP code blocks only in `echo` and `include`.
        let (stacks, has_stayed) = (&self.recorder.profile.stacks, self.last.is_some_and(|(last, _)| last == node));
        let is_code = matches!(stacks[stacks[stacks[node].frame].function].kind, Kind::User | Kind::Script);
        let is_asleep = (has_stayed || !is_code) && !cpu.is_running();
        self.last = Some((node, is_asleep));
        let sample = self.add(node, wall_ns, if is_asleep { 0 } else { cpu.share_of(wall_ns) });

        let is_memory_due = self.reads.is_multiple_of(MEMORY_EVERY);
        self.reads += 1;
        if let Some((bytes, peak)) = is_memory_due.then(|| worker.memory_use(status)).flatten() {
            self.recorder.summary.peak_memory = self.recorder.summary.peak_memory.max(peak);
            if bytes.abs_diff(self.memory) > self.memory / 128 {
                self.memory = bytes;
                self.recorder.profile.timeline.memory.push(MemoryPoint { time_ns: sample.time_ns, bytes });
            }
        }
        // These are the reads 1, 2, 3, 4, 6, 8, 12 and so on.
        if self.reads >> self.reads.trailing_zeros() <= 3 {
            self.find_endpoint(worker, status);
        }
        sample
    }

    /// Repeats the last sample, if the worker was asleep then and has not woken. Most of a pool's workers are waiting,
    /// and this costs a fraction of a read. It must come before each read of the worker's status.
    pub(super) fn sleep_on(&mut self, cpu: &mut CpuMeter, wall_ns: u64) -> Option<Sample> {
        let has_had_no_turn = cpu.has_had_no_turn();
        let (node, _) = self.last.filter(|&(_, was_asleep)| was_asleep && has_had_no_turn)?;
        Some(self.add(node, wall_ns, 0))
    }

    fn add(&mut self, node: NodeId, wall_ns: u64, cpu_ns: u64) -> Sample {
        let summary = &mut self.recorder.summary;
        summary.duration_ns += wall_ns;
        summary.cpu_ns += cpu_ns;
        summary.ticks += 1;
        let sample = Sample { time_ns: summary.duration_ns, node: node.0, wall_ns, cpu_ns };
        self.recorder.charge(sample);
        sample
    }

    pub(super) fn take_chunk(&mut self) -> Chunk {
        self.recorder.profile.timeline.thin();
        self.recorder.take_chunk()
    }
}
