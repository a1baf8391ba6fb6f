//! How much of a sample is CPU time.
//!
//! Seen from another process, the CPU clock moves only at the scheduler's ticks and switches, which is too coarse for
//! one sample. So the process's state says whether a sample was running, and the clock says how much of a processor
//! the running samples have had of late.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use nix::time::{ClockId, clock_getcpuclockid};
use nix::unistd::Pid;

use crate::process::Process;

/// Of the nanoseconds that were spent running, about this many are remembered.
const REMEMBERED: u64 = 400_000_000;
/// A process is taken to have had a whole processor for this many nanoseconds before the first sample.
const PRESUMED: u64 = 8_000_000;

pub struct CpuMeter {
    clock: Option<ClockId>,
    stat: Option<File>,
    schedstat: Option<File>,
    /// The last reading of that: the time on a processor, the time in its queue, and the number of turns.
    turns: [u8; 64],
    last_ns: u64,
    /// What the clock has counted, and the time of the samples that were running meanwhile.
    counted_ns: u64,
    running_ns: u64,
}

impl CpuMeter {
    pub fn of(process: &Process) -> Self {
        let clock = clock_getcpuclockid(Pid::from_raw(process.pid)).ok();
        let [stat, schedstat] = ["stat", "schedstat"].map(|name| File::open(process.file(name)).ok());
        let (turns, counted_ns, running_ns) = ([0; 64], PRESUMED, PRESUMED);
        let mut meter = Self { clock, stat, schedstat, turns, last_ns: 0, counted_ns, running_ns };
        meter.last_ns = meter.now_ns();
        meter
    }

    fn now_ns(&self) -> u64 {
        self.clock.and_then(|clock| clock.now().ok()).map_or(self.last_ns, |now| Duration::from(now).as_nanos() as u64)
    }

    /// Whether no turn on a processor has begun or ended since the last call. A process that was seen asleep in between
    /// has then not run at all. Some kernels count nothing, and say 0.
    pub fn has_had_no_turn(&mut self) -> bool {
        let mut turns = [0; 64];
        let _ = self.schedstat.as_ref().map(|file| file.read_at(&mut turns, 0));
        std::mem::replace(&mut self.turns, turns) == turns && turns[0] > b'0'
    }

    pub fn read_clock(&mut self) {
        let now_ns = self.now_ns();
        self.counted_ns += now_ns.saturating_sub(std::mem::replace(&mut self.last_ns, now_ns));
    }

    /// Whether the process runs, or waits only for a processor.
    pub fn is_running(&self) -> bool {
        let mut line = [0; 64];
        let len = self.stat.as_ref().and_then(|stat| stat.read_at(&mut line, 0).ok()).unwrap_or(0);
        // The state follows the program's name, which is in brackets and may hold some.
        line[..len].iter().rposition(|&byte| byte == b')').is_none_or(|end| line.get(end + 2) == Some(&b'R'))
    }

    /// The CPU time of a sample that was running.
    pub fn share_of(&mut self, wall_ns: u64) -> u64 {
        if self.running_ns > REMEMBERED {
            (self.counted_ns, self.running_ns) = (self.counted_ns / 2, self.running_ns / 2);
        }
        self.running_ns += wall_ns;
        (wall_ns as f64 * (self.counted_ns as f64 / self.running_ns as f64).min(1.0)) as u64
    }
}
