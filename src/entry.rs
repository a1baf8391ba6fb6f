//! What PHP calls: the callbacks of the `zend_extension`, and of the module that it registers.

use std::ffi::CStr;

use prof_profile::Mode;
use prof_zend::extension::Extension;
use prof_zend::module::Module;
use prof_zend::signature::Signature;
use prof_zend::{Function, Live};

use crate::hooks::{alloc, engine, opcode, process, trace, waits};
use crate::settings::{self, Time};
use crate::{api, log, request, threads};

pub struct Prof;

#[cfg(not(test))]
prof_zend::export_extension!(Prof);

impl Extension for Prof {
    const AUTHOR: &CStr = c"the prof authors";
    const COPYRIGHT: &CStr = c"MIT licence";

    fn post_startup() {
        // The workers of a server share opcache, and there one request at a time is hooked where that is possible.
        let is_alone =
            prof_zend::request::is_command_line() && settings::ENABLE.switch(Time::Startup) == Ok(Some(true));
        let is_in_threads = prof_zend::IS_THREADED && !prof_zend::request::is_command_line();
        opcode::set_process_wide(settings::mode_at_startup() == Some(Mode::Opcode) && (is_alone || is_in_threads));
        // Swoole swaps stacks behind the observer's back unless this is on, and PHP then hangs or crashes at exit.
        if trace::is_allowed() {
            prof_zend::ini::set_at_startup(c"swoole.enable_fiber_mock", c"1");
        }
    }

    fn deactivate() {
        request::end();
    }

    fn compiled(function: Function<Live>) {
        engine::compiled(function);
    }
}

impl Module for Prof {
    const NAME: &CStr = c"prof";
    const VERSION: &CStr = prof_zend::c_string(concat!(env!("CARGO_PKG_VERSION"), "\0"));
    const FUNCTIONS: &[Signature] = api::FUNCTIONS;

    fn ini_entries() -> Vec<(&'static CStr, &'static CStr)> {
        settings::ALL.iter().map(|setting| (setting.ini, setting.default)).collect()
    }

    fn startup() {
        engine::hook();
        waits::hook();
        process::hook();
        let is_allowed = settings::ALLOW_TRACE.switch(Time::Startup).map_err(log::line).unwrap_or_default();
        trace::set_allowed(is_allowed.unwrap_or_else(|| settings::mode_at_startup() == Some(Mode::Trace)));
    }

    fn request_startup() {
        request::begin();
    }

    fn request_shutdown() {
        alloc::stop();
        request::for_each_session(engine::settle);
        // Before 8.2, the command line has closed stderr by the time of `deactivate`.
        if prof_zend::request::is_command_line() {
            request::end();
            wait_for_files();
        }
        log::flush();
    }

    fn post_deactivate() {
        opcode::uninstall();
    }

    fn shutdown() {
        if !prof_zend::request::is_command_line() {
            wait_for_files();
        }
    }

    fn info() -> Vec<(String, String)> {
        let tracing =
            if trace::is_allowed() { prof_zend::calls::DESCRIPTION } else { "none (prof.allow_trace is off)" };
        let opcodes = match (opcode::is_process_wide(), prof_zend::IS_THREADED) {
            (true, _) => "user opcode handlers, for the whole process",
            (false, false) => "user opcode handlers, in requests that use them",
            (false, true) => "none (prof.mode was not opcode at startup)",
        };
        let running = request::with_session(|session| Some(session.settings.mode.name())).unwrap_or("no");
        let facts = [
            ("Version", env!("CARGO_PKG_VERSION")),
            ("Profiling this request", running),
            ("Hooks for sampling", "interrupt, compile, gc"),
            ("Hooks for tracing", tracing),
            ("Hooks for opcodes", opcodes),
        ];
        let settings = settings::ALL.iter().map(|&setting| {
            let text =
                setting.text(Time::Request).map(|it| if setting == settings::KEY { b"(set)".into() } else { it });
            let text = text.unwrap_or_else(|| setting.default.to_bytes().to_vec());
            (setting.ini.to_string_lossy().into_owned(), String::from_utf8_lossy(&text).into_owned())
        });
        facts.into_iter().map(|(name, text)| (name.to_owned(), text.to_owned())).chain(settings).collect()
    }
}

fn wait_for_files() {
    threads::running().inspect(|threads| threads.collector.drain());
    log::flush();
}
