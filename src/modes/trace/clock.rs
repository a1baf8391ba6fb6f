//! The processor's own counter, which is the cheapest clock there is, and what tracing costs on this machine.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Instant;

use once_cell::race::OnceBox;

/// In units of its own.
#[inline(always)]
pub fn now() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(target_arch = "aarch64")]
    {
        let count;
        // SAFETY: Linux lets programs read this register.
        unsafe { std::arch::asm!("mrs {}, cntvct_el0", out(reg) count, options(nomem, nostack, preserves_flags)) };
        count
    }
}

pub struct Calibration {
    pub units_per_ns: f64,
    /// What the hooks add to a call, in picoseconds.
    pub timed_call_ps: f64,
    pub untimed_call_ps: f64,
}

static UNITS_PER_NS: OnceBox<f64> = OnceBox::new();
/// The least costs that have been measured, of a timed and an untimed call, and how often they were measured.
static CALL_PS: [AtomicU64; 2] = [const { AtomicU64::new(u64::MAX) }; 2];
static MEASUREMENTS: AtomicU32 = AtomicU32::new(0);

impl Calibration {
    /// Runs `measure`, for the costs of a timed and an untimed call, unless this process has done so `enough` times.
    pub fn measure(enough: u32, measure: impl FnOnce() -> Option<[f64; 2]>) {
        if MEASUREMENTS.load(Acquire) >= enough {
            return;
        }
        let (start, costs, end) = (both_clocks(), measure(), both_clocks());
        let ns = (end.0 - start.0).as_nanos().max(1) as f64;
        UNITS_PER_NS.get_or_init(|| Box::new(end.1.saturating_sub(start.1) as f64 / ns));
        CALL_PS.iter().zip(costs.into_iter().flatten()).for_each(|(least, ps)| _ = least.fetch_min(ps as u64, Relaxed));
        MEASUREMENTS.fetch_add(1, Release);
    }

    pub fn known() -> Self {
        let known = |ps: &AtomicU64| Some(ps.load(Relaxed)).filter(|&ps| ps != u64::MAX).unwrap_or(0) as f64;
        let [timed_call_ps, untimed_call_ps] = CALL_PS.each_ref().map(known);
        Self { units_per_ns: UNITS_PER_NS.get().copied().unwrap_or_default(), timed_call_ps, untimed_call_ps }
    }
}

/// The system's clock and the counter at one moment: of a few tries, the one that was least disturbed.
pub fn both_clocks() -> (Instant, u64) {
    let tries = [(); 3].map(|()| (now(), Instant::now(), now()));
    let (before, time, after) = tries.into_iter().min_by_key(|it| it.2.wrapping_sub(it.0)).unwrap_or(tries[0]);
    (time, before.midpoint(after))
}

/// The picoseconds that one of `repeat`'s rounds takes when nothing disturbs it.
pub fn least_ps(repeat: &mut dyn FnMut(u32)) -> f64 {
    const ROUNDS: u32 = 400;
    let times = (0..8).map(|_| {
        let start = Instant::now();
        repeat(ROUNDS);
        start.elapsed()
    });
    times.min().unwrap_or_default().as_nanos() as f64 * 1000.0 / f64::from(ROUNDS)
}
