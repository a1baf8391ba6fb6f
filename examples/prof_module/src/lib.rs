//! prof_module.so: a plain PHP module, loaded with `extension=`, that profiles with a module's own callbacks alone.
//!
//! RINIT and RSHUTDOWN time the request, and `ProfModule\begin()` and `ProfModule\end()` mark spans in it. It hooks
//! nothing in the engine, so it sees only what the script marks. `docs/hook-models.md` compares it with prof.so.

mod spans;

use std::ffi::{CStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use prof_zend::module::Module;
use prof_zend::signature::{Parameter, Signature, Type};
use prof_zend::{Call, Return, ini, request};

use spans::Spans;

const ENABLE: &CStr = c"prof_module.enable";
const DIR: &CStr = c"prof_module.dir";

struct ProfModule;

// Exports `get_module`, which is all that PHP looks for in the library.
prof_zend::export_module!(ProfModule);

// What C modules call module globals: one value for each thread that runs requests.
prof_zend::per_thread!(fn with_spans: Option<Spans> = None);

/// MINIT registers the ini entries and functions that are declared here, and MSHUTDOWN removes them.
impl Module for ProfModule {
    const NAME: &CStr = c"prof_module";
    const VERSION: &CStr = prof_zend::c_string(concat!(env!("CARGO_PKG_VERSION"), "\0"));
    const FUNCTIONS: &[Signature] = &[
        Signature {
            name: c"ProfModule\\begin",
            parameters: &[Parameter::required(c"name", Type::String)],
            returns: Type::Void,
            body: begin,
            fallback: |_, _| (),
        },
        Signature { name: c"ProfModule\\end", parameters: &[], returns: Type::Void, body: end, fallback: |_, _| () },
    ];

    fn ini_entries() -> Vec<(&'static CStr, &'static CStr)> {
        vec![(ENABLE, c"0"), (DIR, c"")]
    }

    /// RINIT.
    fn request_startup() {
        if ini::is_on(ENABLE) && !request::is_preloading() {
            with_spans(|spans| *spans = Some(Spans::start(request::script().unwrap_or_default())));
        }
    }

    /// RSHUTDOWN. The client waits while this writes, which prof.so avoids with a thread.
    fn request_shutdown() {
        let Some(spans) = with_spans(Option::take).flatten() else { return };
        if let Err(cause) = spans.write(dir()) {
            prof_zend::error_log::write(&format!(
                "prof_module: cannot write the profile: {cause}. Set prof_module.dir."
            ));
        }
    }

    fn info() -> Vec<(String, String)> {
        let text = |text: &CStr| text.to_string_lossy().into_owned();
        let value = |name| String::from_utf8_lossy(&ini::get(name).map(|it| it.value).unwrap_or_default()).into_owned();
        vec![("Version".to_owned(), text(Self::VERSION)), (text(ENABLE), value(ENABLE)), (text(DIR), value(DIR))]
    }
}

fn dir() -> Option<PathBuf> {
    ini::get(DIR).filter(|dir| !dir.value.is_empty()).map(|dir| OsString::from_vec(dir.value).into())
}

/// `ProfModule\begin(string $name): void`. On a wrong argument, parsing throws PHP's usual error.
fn begin(call: Call, _: Return) {
    if let Some(name) = call.parse_string() {
        with_spans(|spans| spans.as_mut().map(|spans| spans.begin(name)));
    }
}

/// `ProfModule\end(): void`. With no span open, it does nothing.
fn end(call: Call, _: Return) {
    if call.parse_nothing().is_some() {
        with_spans(|spans| spans.as_mut().map(Spans::end));
    }
}
