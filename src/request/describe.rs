//! The facts about a request that are known when its profile starts.

use prof_profile::Summary;
use prof_recorder::redact;
use prof_zend::{ini, module, request};

use crate::settings::Settings;

pub fn this_request(settings: &Settings) -> Summary {
    let method = request::method().filter(|method| method.len() <= 16 && method.iter().all(u8::is_ascii_uppercase));
    let target = request::method().and_then(|_| request::server_variable(c"REQUEST_URI"));
    let mut summary = Summary {
        host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
        php_version: prof_zend::version::text(),
        sapi: request::sapi_name().to_owned(),
        script: request::script().unwrap_or_default(),
        command: redact::subcommand(request::arguments()).filter(|_| request::is_command_line()).unwrap_or_default(),
        method: String::from_utf8(method.unwrap_or_default()).unwrap_or_default(),
        url: target.map(|target| redact::request_url(&target, &settings.keep_params)).unwrap_or_default(),
        optimized: request::has_opcache()
            && ini::get(c"opcache.optimization_level").is_some_and(|level| level.value != b"0"),
        opcache: Some(super::opcache::settings()),
        memory_limit: request::memory_limit().unwrap_or(0),
        queries: Some(0),
        ..Summary::default()
    };
    if is_xdebug_active() {
        summary.warn("Xdebug was active, which makes every call slower. Set XDEBUG_MODE=off for true timings.");
    }
    if module::is_loaded(c"pcov") && ini::is_on(c"pcov.enabled") {
        summary.warn("PCOV was active, which makes every opcode slower. Set pcov.enabled=0 for true timings.");
    }
    if !request::is_command_line() && !request::has_opcache() {
        summary.warn("This server has opcache off, so it compiles every file for every request.");
    }
    summary
}

fn is_xdebug_active() -> bool {
    let from_environment = || request::environment(c"XDEBUG_MODE").filter(|mode| !mode.is_empty());
    let is_active = |mode: &[u8]| !matches!(mode.trim_ascii(), b"" | b"off");
    module::is_loaded(c"xdebug")
        && match from_environment() {
            Some(mode) => is_active(&mode),
            None => ini::get(c"xdebug.mode").is_none_or(|mode| is_active(&mode.value)),
        }
}
