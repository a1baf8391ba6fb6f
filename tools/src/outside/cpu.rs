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
    last_ns: u64,
    /// What the clock has counted, and the time of the samples that were running meanwhile.
    counted_ns: u64,
    running_ns: u64,
}

impl CpuMeter {
    pub fn of(process: &Process) -> Self {
        let (clock, stat) =
            (clock_getcpuclockid(Pid::from_raw(process.pid)).ok(), File::open(process.file("stat")).ok());
        let mut meter = Self { clock, stat, last_ns: 0, counted_ns: PRESUMED, running_ns: PRESUMED };
        meter.last_ns = meter.now_ns();
        meter
    }

    fn now_ns(&self) -> u64 {
        self.clock.and_then(|clock| clock.now().ok()).map_or(self.last_ns, |now| Duration::from(now).as_nanos() as u64)
    }

    /// Reads the clock, and says whether it has moved.
    pub fn has_run(&mut self) -> bool {
        let now_ns = self.now_ns();
        let passed_ns = now_ns.saturating_sub(std::mem::replace(&mut self.last_ns, now_ns));
        self.counted_ns += passed_ns;
        passed_ns > 0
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
