//! What is known about a run as a whole. It can be read without decoding any stack.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, prost::Enumeration)]
#[repr(i32)]
pub enum Mode {
    Sample = 0,
    Trace = 1,
    Opcode = 2,
    Alloc = 3,
    /// Only the request and the spans that the script marked, as `prof_module.so` records them.
    Spans = 4,
    /// Only a snapshot of the heap.
    Heap = 5,
}

impl Mode {
    /// The values of the `mode` setting.
    pub const SETTINGS: [Self; 4] = [Self::Sample, Self::Trace, Self::Opcode, Self::Alloc];
    /// The same, for a sentence.
    pub const CHOICES: &str = "sample, trace, opcode or alloc";

    pub fn name(self) -> &'static str {
        ["sample", "trace", "opcode", "alloc", "spans", "heap"][self as usize]
    }

    /// The mode that a setting names, in any letter case.
    pub fn from_setting(name: &str) -> Option<Self> {
        Self::SETTINGS.into_iter().find(|mode| mode.name().eq_ignore_ascii_case(name))
    }
}

/// How the profiled code ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, prost::Enumeration)]
#[repr(i32)]
pub enum Outcome {
    /// Without a fatal error, so far.
    Normal = 0,
    /// With an uncaught exception or another fatal error.
    Fatal = 1,
    MemoryLimit = 2,
    TimeLimit = 3,
}

#[derive(Clone, PartialEq, Eq, Hash, prost::Message)]
pub struct Label {
    #[prost(bytes, tag = "1")]
    pub key: Vec<u8>,
    #[prost(bytes, tag = "2")]
    pub value: Vec<u8>,
}

/// The allocation that `memory_limit` refused.
#[derive(Clone, PartialEq, prost::Message)]
pub struct FailedAllocation {
    #[prost(uint64, tag = "1")]
    pub bytes: u64,
    /// The innermost frames of the stack that asked for it, innermost first.
    #[prost(message, repeated, tag = "2")]
    pub stack: Vec<NamedFrame>,
}

/// A frame that can be read without the profile's tables.
#[derive(Clone, PartialEq, prost::Message)]
pub struct NamedFrame {
    #[prost(bytes, tag = "1")]
    pub function: Vec<u8>,
    /// Empty for a built-in function or a marker.
    #[prost(bytes, tag = "2")]
    pub file: Vec<u8>,
    #[prost(uint32, tag = "3")]
    pub line: u32,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Summary {
    /// The file's name without `.prof`. Ids sort by starting time.
    #[prost(string, tag = "1")]
    pub id: String,
    /// Shared by the profiles of one `prof run`, one `prof attach`, or a process and its forks.
    #[prost(string, tag = "2")]
    pub run: String,
    #[prost(enumeration = "Mode", tag = "3")]
    pub mode: i32,
    /// Whether this is the last chunk that the writer meant to write.
    #[prost(bool, tag = "4")]
    pub finished: bool,
    #[prost(enumeration = "Outcome", tag = "5")]
    pub outcome: i32,
    /// Nanoseconds since 1970.
    #[prost(uint64, tag = "6")]
    pub started_ns: u64,
    #[prost(uint64, tag = "7")]
    pub duration_ns: u64,
    #[prost(uint64, tag = "8")]
    pub cpu_ns: u64,

    #[prost(uint32, tag = "9")]
    pub pid: u32,
    #[prost(string, tag = "10")]
    pub host: String,
    #[prost(string, tag = "11")]
    pub php_version: String,
    #[prost(string, tag = "12")]
    pub sapi: String,
    #[prost(bytes, tag = "13")]
    pub script: Vec<u8>,
    /// The subcommand of a tool such as `artisan`; otherwise empty.
    #[prost(string, tag = "14")]
    pub command: String,
    /// Empty on the command line.
    #[prost(string, tag = "15")]
    pub method: String,
    /// The path with token-like segments masked, and the kept query parameters. Empty on the command line.
    #[prost(bytes, tag = "16")]
    pub url: Vec<u8>,
    /// The HTTP status, or on the command line the exit code. Absent until the request has ended.
    #[prost(int32, optional, tag = "17")]
    pub status: Option<i32>,
    #[prost(message, repeated, tag = "18")]
    pub labels: Vec<Label>,
    /// Whole sentences on what distorts this profile or is missing from it.
    #[prost(string, repeated, tag = "19")]
    pub warnings: Vec<String>,

    /// The mean time between ticks, once past the faster start.
    #[prost(uint64, tag = "20")]
    pub period_ns: u64,
    /// How many ticks the sampled times rest on.
    #[prost(uint64, tag = "21")]
    pub ticks: u64,
    /// In `trace` mode, the tracer's measured cost per call in picoseconds. The file holds times that include it;
    /// [`crate::Profile`] subtracts it.
    #[prost(uint64, tag = "22")]
    pub call_cost_ps: u64,
    /// In `alloc` mode, the mean number of bytes between samples; 1 for every allocation.
    #[prost(uint64, tag = "23")]
    pub alloc_interval: u64,
    /// Whether the code that ran had been through opcache's optimizer.
    #[prost(bool, tag = "24")]
    pub optimized: bool,

    /// `memory_get_peak_usage()`.
    #[prost(uint64, tag = "25")]
    pub peak_memory: u64,
    /// 0 when there is no limit.
    #[prost(uint64, tag = "26")]
    pub memory_limit: u64,
    #[prost(uint64, tag = "27")]
    pub gc_runs: u64,
    /// Set after a death at `memory_limit`.
    #[prost(message, optional, tag = "28")]
    pub failed_allocation: Option<FailedAllocation>,
    /// How long after this chunk the next was due: the most that an unfinished profile may lack. 0 if unknown.
    #[prost(uint64, tag = "29")]
    pub unwritten_ns: u64,
    /// Whether opcache was switched off to profile this request, so that other requests do not pay for its compiling.
    #[prost(bool, tag = "30")]
    pub compiled_afresh: bool,

    /// The route, job or command as the framework knows it, or empty. Read it through [`Self::endpoint`].
    #[prost(string, tag = "55")]
    pub endpoint: String,
    /// How many SQL statements ran. Absent if they were not counted.
    #[prost(uint64, optional, tag = "56")]
    pub queries: Option<u64>,
    /// Present if this is a sum of requests: a [roll-up](crate::rollup), or one of its groups. Times and counts are
    /// then sums, the peak is the highest, and there is no URL or status.
    #[prost(message, optional, tag = "57")]
    pub tally: Option<crate::tally::Tally>,
    /// A roll-up's groups. They leave out the facts that the whole file shares, such as the host.
    #[prost(message, repeated, tag = "58")]
    pub groups: Vec<Summary>,
    /// How often the process wrote roll-ups, if this is one.
    #[prost(uint64, tag = "59")]
    pub rollup_ns: u64,
    /// The script's path without symbolic links, if that is known and differs from `script`.
    #[prost(bytes, tag = "60")]
    pub real_script: Vec<u8>,
    /// When the newest of the source files in the stacks was changed, in nanoseconds since 1970. 0 if unknown.
    #[prost(uint64, tag = "61")]
    pub code_changed_ns: u64,
    /// In a file, this stands in place of `groups`. It is empty in a summary that has been read.
    #[prost(bytes, tag = "62")]
    pub packed_groups: Vec<u8>,
    /// Present if the profile holds a snapshot of the heap.
    #[prost(message, optional, tag = "70")]
    pub heap: Option<crate::heap::HeapFacts>,

    /// Absent if the profile does not say.
    #[prost(message, optional, tag = "40")]
    pub opcache: Option<Opcache>,
    /// Whether it follows only some fibers. Its wall time is then the part of its duration for which they ran.
    #[prost(bool, tag = "80")]
    pub follows_fibers: bool,
}

/// What explains the time that a run spent in `[compile]`.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Opcache {
    #[prost(bool, tag = "1")]
    pub is_on: bool,
    /// The seconds after which a file's time of change is checked again. Absent if it never is.
    #[prost(uint32, optional, tag = "2")]
    pub revalidate_s: Option<u32>,
    /// The setting whose limit the cache has reached, such as `opcache.memory_consumption`; otherwise empty.
    #[prost(string, tag = "3")]
    pub full: String,
    /// Whether it did not keep some file, although it is not known to be full.
    #[prost(bool, tag = "4")]
    pub has_refused: bool,
}

impl Summary {
    /// The refused allocation, if it was large enough to be a cause of the death and not just its occasion.
    pub fn large_failed_allocation(&self) -> Option<&FailedAllocation> {
        self.failed_allocation.as_ref().filter(|failed| failed.bytes >= self.memory_limit / 4)
    }

    /// Adds a warning, unless it is there already.
    pub fn warn(&mut self, warning: &str) {
        if !self.warnings.iter().any(|known| known == warning) {
            self.warnings.push(warning.to_owned());
        }
    }
}
