//! `opcode` mode: counts each opline in each calling context. Times come from the sampler, which is exact to the
//! opline here, as the engine saves each one before it calls a handler.

mod counter;
mod export;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use prof_profile::{Kind, Metric, Summary};
use prof_recorder::{COMPILE, MarkerId, Opening, Recorder};
use prof_zend::{IS_THREADED, ini, opcodes, request};

use super::uncached;
use crate::session::sampling::{self, Closing};
use crate::session::{Mode, ModeData, Pace, RunningProfile, Start, State, Switching};
use crate::settings::{self, Settings, Time};
use counter::{Counter, Hooks, with_counter};
use export::OplineCounts;

static IS_PROCESS_WIDE: AtomicBool = AtomicBool::new(false);

prof_zend::per_thread!(fn with_is_installed: bool = false);

pub struct OpcodeMode;

impl Mode for OpcodeMode {
    fn id(&self) -> prof_profile::Mode {
        prof_profile::Mode::Opcode
    }

    /// With handlers for the whole process, opcache may go on optimising and caching, as long as no other process reads
    /// the result. The workers of a server share it, so there one request at a time is hooked where that is possible.
    fn post_startup(&self, is_chosen: bool) {
        let is_alone = request::is_command_line() && settings::ENABLE.switch(Time::Startup) == Ok(Some(true));
        let is_process_wide = is_chosen && (is_alone || IS_THREADED && !request::is_command_line());
        IS_PROCESS_WIDE.store(is_process_wide, Relaxed);
        if is_process_wide {
            ini::set_at_startup(c"opcache.file_cache_only", c"0");
            ini::set_at_startup(c"opcache.file_cache", c"");
            // The JIT would print a warning and switch itself off.
            ini::set_at_startup(c"opcache.jit", c"disable");
            ini::set_at_startup(c"opcache.jit_buffer_size", c"0");
            opcodes::install::<Hooks>();
        }
    }

    fn after_request(&self) {
        if with_is_installed(std::mem::take) == Some(true) {
            opcodes::uninstall();
        }
    }

    fn hooks(&self) -> Option<(&'static str, &'static str)> {
        let hooks = match (IS_PROCESS_WIDE.load(Relaxed), IS_THREADED) {
            (true, _) => "user opcode handlers, for the whole process",
            (false, false) => "user opcode handlers, in requests that use them",
            (false, true) => "none (prof.mode was not opcode at startup)",
        };
        Some(("Hooks for opcodes", hooks))
    }

    fn refusal(&self, start: Start) -> Option<&'static str> {
        matches!(start, Start::Script | Start::Fiber | Start::Outside).then_some(
            "opcode handlers are bound when code is compiled: set PROF_ENABLE=1 and PROF_MODE=opcode for the whole request",
        )
    }

    fn prepare(&self, _: Start, facts: &mut Summary) -> Result<(), &'static str> {
        if IS_PROCESS_WIDE.load(Relaxed) || with_is_installed(|is_installed| *is_installed) == Some(true) {
            return Ok(());
        } else if !uncached::compile_afresh(facts) {
            return Err("Opcodes cannot be counted for one request of a threaded PHP: put prof.mode=opcode in php.ini");
        }
        opcodes::install::<Hooks>();
        with_is_installed(|is_installed| *is_installed = true);
        Ok(())
    }

    fn new_data(&self, recorder: &mut Recorder) -> Option<ModeData> {
        recorder.profile.declare(&[Metric::Ops]);
        recorder.keep_oplines(opcodes::name);
        Some(Box::new(OplineCounts::new()?))
    }

    fn start(&self, profile: &Arc<RunningProfile>, _: &Settings, _: &Pace) {
        counter::replace(Counter::new(profile));
    }

    fn stop(&self, _: &Arc<RunningProfile>) {
        counter::replace(None);
    }

    fn abandon(&self) {
        std::mem::forget(counter::replace(None));
    }

    fn open_marker(&self, profile: &RunningProfile, id: MarkerId, opening: Opening) {
        // Only a span or the collector runs PHP code often enough to need a place in the counts.
        if matches!(opening.frames, [(Kind::Span | Kind::Engine, name)] if *name != COMPILE.as_bytes()) {
            with_counter(|counter| counter.open_marker(id, opening.frames));
        }
        sampling::open_marker(profile, id, opening);
    }

    fn close_marker(&self, profile: &RunningProfile, id: MarkerId, closing: Closing) {
        with_counter(|counter| counter.close_marker(id));
        sampling::close_marker(profile, id, closing);
    }

    fn switch(&self, switching: &Switching) {
        (!switching.switch.is_native).then(|| with_counter(Counter::forget_stack));
    }

    fn flush(&self, State { recorder, data, .. }: &mut State) {
        data.downcast_mut().into_iter().for_each(|counts: &mut OplineCounts| counts.export(recorder));
    }

    fn end(&self, state: &mut State) -> usize {
        state.data.downcast_ref().map_or(0, OplineCounts::bytes)
    }
}
