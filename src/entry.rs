//! What PHP calls: the callbacks of the `zend_extension`, and of the module that it registers.

use std::ffi::CStr;

use prof_zend::extension::Extension;
use prof_zend::module::Module;
use prof_zend::signature::Signature;

use crate::session::Services;
use crate::settings::{self, Time};
use crate::{api, hooks, log, modes, request};

pub struct Prof;

#[cfg(not(test))]
prof_zend::export_extension!(Prof);

impl Extension for Prof {
    const AUTHOR: &CStr = c"the prof authors";
    const COPYRIGHT: &CStr = c"MIT licence";

    fn post_startup() {
        prof_zend::swoole::prepare(prof_zend::module::is_loaded);
        modes::ALL.iter().for_each(|mode| mode.post_startup(settings::mode_at_startup() == Some(mode.id())));
    }

    fn deactivate() {
        request::end();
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
        hooks::install();
        modes::ALL.iter().for_each(|mode| mode.startup(settings::mode_at_startup() == Some(mode.id())));
    }

    fn request_startup() {
        if !prof_zend::request::is_preloading() {
            hooks::hook_work_once();
            request::begin();
            settings::is_per_job().unwrap_or(false).then(|| hooks::jobs::hook(Self::NAME));
        }
    }

    fn request_shutdown() {
        request::for_each_session(|session| session.attribute_ticks());
        // Before 8.2, the command line has closed stderr by the time of `deactivate`.
        if prof_zend::request::is_command_line() {
            request::end();
            wait_for_files();
        }
        log::flush();
    }

    fn post_deactivate() {
        modes::ALL.iter().for_each(|mode| mode.after_request());
    }

    fn shutdown() {
        if !prof_zend::request::is_command_line() {
            wait_for_files();
        }
    }

    fn info() -> Vec<(String, String)> {
        let running = request::with_session(|session| Some(session.mode.id().name())).unwrap_or("no");
        let facts = [("Version", env!("CARGO_PKG_VERSION")), ("Profiling this request", running)];
        let facts = facts.into_iter().chain(modes::ALL.iter().filter_map(|mode| mode.hooks()));
        let settings = settings::ALL.iter().map(|&setting| {
            let text =
                setting.text(Time::Request).map(|it| if setting == settings::KEY { b"(set)".into() } else { it });
            let text = text.unwrap_or_else(|| setting.default.to_bytes().to_vec());
            (setting.ini.to_string_lossy().into_owned(), String::from_utf8_lossy(&text).into_owned())
        });
        facts.map(|(name, text)| (name.to_owned(), text.to_owned())).chain(settings).collect()
    }
}

fn wait_for_files() {
    Services::running().inspect(|services| services.collector.drain());
    log::flush();
}
