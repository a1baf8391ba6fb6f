//! The processor's own counter, which is the cheapest clock there is, and what tracing costs on this machine.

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

#[derive(Clone, Copy, Default)]
pub struct Calibration {
    pub units_per_ns: f64,
    /// What the hooks add to a call, in picoseconds.
    pub timed_call_ps: f64,
    pub untimed_call_ps: f64,
}

static CALIBRATION: OnceBox<Calibration> = OnceBox::new();

impl Calibration {
    /// Runs `measure`, for the costs of a timed and an untimed call, unless this process has done so.
    pub fn once(measure: impl FnOnce() -> Option<(f64, f64)>) -> Self {
        *CALIBRATION.get_or_init(|| {
            let start = both_clocks();
            let (timed_call_ps, untimed_call_ps) = measure().unwrap_or_default();
            let end = both_clocks();
            let units_per_ns = end.1.saturating_sub(start.1) as f64 / (end.0 - start.0).as_nanos().max(1) as f64;
            Box::new(Self { units_per_ns, timed_call_ps, untimed_call_ps })
        })
    }

    pub fn known() -> Self {
        CALIBRATION.get().copied().unwrap_or_default()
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
