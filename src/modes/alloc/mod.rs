//! `alloc` mode: who allocates, and who holds memory. Times are sampled as well.

mod filter;
mod holdings;
mod sampler;

use std::sync::Arc;

use prof_profile::{Metric, Summary};
use prof_recorder::Recorder;
use prof_zend::builtins::{self, Around};
use prof_zend::{Call, Return, heap, request};

use crate::session::{Mode, ModeData, Pace, RunningProfile, Start, State};
use crate::settings::Settings;
use crate::snapshot::Origins;
use holdings::Holdings;

const FOREIGN_HEAP: &str = "Allocations cannot be followed with USE_ZEND_ALLOC=0, or beside another memory profiler";

pub struct AllocMode;

impl Mode for AllocMode {
    fn id(&self) -> prof_profile::Mode {
        prof_profile::Mode::Alloc
    }

    fn startup(&self, _: bool) {
        builtins::wrap::<AsksTheHeap>(["gc_mem_caches", "phpinfo", "ffi::free"].into_iter());
    }

    fn refusal(&self, start: Start) -> Option<&'static str> {
        (start == Start::Fiber).then_some("all fibers share one heap: leave \"follow\" out")
    }

    fn needs_interrupt(&self) -> bool {
        true
    }

    fn prepare(&self, _: Start, _: &mut Summary) -> Result<(), &'static str> {
        heap::can_hook().then_some(()).ok_or(FOREIGN_HEAP)
    }

    fn new_data(&self, recorder: &mut Recorder) -> Option<ModeData> {
        recorder.profile.declare(&[Metric::Alloc, Metric::Allocs, Metric::Live, Metric::Peak]);
        Some(Box::<Holdings>::default())
    }

    fn start(&self, profile: &Arc<RunningProfile>, settings: &Settings, pace: &Pace) {
        match heap::can_hook() {
            // Too late: RSHUTDOWN, which takes the hooks away, may have passed.
            _ if request::is_in_shutdown() => {}
            true => sampler::start(profile, settings.alloc_interval, pace.thrift()),
            false => _ = profile.state().map(|mut state| state.recorder.summary.warn(&format!("{FOREIGN_HEAP}."))),
        }
    }

    fn stop(&self, profile: &Arc<RunningProfile>) {
        sampler::stop(profile);
    }

    fn abandon(&self) {
        sampler::abandon();
    }

    fn ends_with_snapshot(&self) -> bool {
        true
    }

    fn origins(&self, profile: &Arc<RunningProfile>) -> Option<Origins> {
        sampler::origins(profile)
    }

    fn died(&self, state: &mut State) {
        state.data.downcast_mut().into_iter().for_each(|holdings: &mut Holdings| holdings.is_frozen = true);
    }

    fn flush(&self, State { recorder, data, .. }: &mut State) {
        data.downcast_ref().inspect(|holdings: &&Holdings| holdings.snapshot(recorder));
    }
}

/// Built-in functions that behave differently if they find allocator hooks.
struct AsksTheHeap;

impl builtins::Hooks for AsksTheHeap {
    type Token = ();

    fn enter(_: usize, _: Call) -> Around<()> {
        Around::HideHeapHooks
    }

    fn leave(_: usize, (): (), _: Call, _: Option<Return>) {}
}
