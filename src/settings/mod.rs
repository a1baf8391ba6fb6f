//! The settings, and where each request gets them from.

mod key;
mod parse;
mod rules;

use std::ffi::{CStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use once_cell::race::OnceBox;
use prof_profile::Mode;
use prof_zend::{c_string, ini, request};

pub use key::key_of_request;

#[derive(Clone, Copy, PartialEq)]
pub struct Setting {
    pub name: &'static str,
    pub ini: &'static CStr,
    variable: &'static CStr,
    pub default: &'static CStr,
}

macro_rules! settings {
    ($($constant:ident $name:literal $default:expr;)*) => {
        $(pub const $constant: Setting = Setting {
            name: $name,
            ini: c_string(concat!("prof.", $name, "\0")),
            variable: c_string(concat!("PROF_", stringify!($constant), "\0")),
            default: $default,
        };)*
        pub const ALL: &[Setting] = &[$($constant),*];
    };
}

settings! {
    ENABLE "enable" c"0";
    MODE "mode" c"sample";
    DIR "dir" c"";
    PERIOD "period" c"auto";
    ALLOC_INTERVAL "alloc_interval" c"auto";
    REQUEST_SHARE "request_share" c"1";
    MIN_DURATION "min_duration" c"";
    ROLLUP "rollup" c"0";
    SNAPSHOT_TIME "snapshot_time" c"20s";
    KEEP_PARAMS "keep_params" prof_recorder::redact::KEEP_PARAMS;
    MAX_DISK "max_disk" c"";
    RUN "run" c"";
    CONTEXT "context" c"";
    PER_JOB "per_job" c"0";
    KEY "key" c"";
    ALLOW_TRACE "allow_trace" c"";
    ALLOW_ATTACH "allow_attach" c"0";
}

/// Those that shape one profile, which are the options of `Prof\start`.
pub const OF_A_PROFILE: [Setting; 11] =
    [MODE, DIR, PERIOD, ALLOC_INTERVAL, REQUEST_SHARE, MIN_DURATION, ROLLUP, KEEP_PARAMS, MAX_DISK, RUN, SNAPSHOT_TIME];

/// With roll-ups, what is kept whole unless `min_duration` says otherwise.
const SLOW: Duration = Duration::from_secs(1);

/// When settings are read. There are no request parameters at startup.
#[derive(Clone, Copy, PartialEq)]
pub enum Time {
    Startup,
    Request,
}

impl Setting {
    /// The text of the source that wins, or `None` if it is unset.
    pub fn text(self, time: Time) -> Option<Vec<u8>> {
        let set = |text: Vec<u8>| Some(text.trim_ascii().to_vec()).filter(|text| !text.is_empty());
        let (from_ini, is_admin) = ini::get(self.ini).map_or((None, false), |entry| (set(entry.value), entry.is_admin));
        // PHP turns `php_admin_value[prof.enable] = off` into an empty value, which must still win.
        if is_admin && (from_ini.is_some() || self == ENABLE) {
            return from_ini;
        }
        let from_request = if time == Time::Request { request::parameter(self.variable) } else { None };
        from_request.and_then(set).or_else(|| set(request::environment(self.variable)?)).or(from_ini)
    }

    /// `None` if it is unset.
    pub fn switch(self, time: Time) -> Result<Option<bool>, String> {
        self.text(time).map(|text| parse::switch(&text).map_err(|forms| self.refusal(&text, forms))).transpose()
    }

    fn is_set_by_script(self) -> bool {
        request::has_put_in_environment(self.variable)
            || ini::get(self.ini).is_some_and(|entry| entry.is_modified && !entry.is_admin)
    }

    fn refusal(self, text: &[u8], forms: &str) -> String {
        let (ini, variable) = (self.ini.to_string_lossy(), self.variable.to_string_lossy());
        format!("{ini} ({variable}) cannot be \"{}\": use {forms}", String::from_utf8_lossy(text))
    }
}

#[derive(Clone)]
pub struct Settings {
    pub mode: Mode,
    /// Absolute. `None` for the default.
    pub dir: Option<PathBuf>,
    /// `None` for `auto`.
    pub period: Option<Duration>,
    /// `None` for `auto`.
    pub alloc_interval: Option<u64>,
    pub request_share: f64,
    pub min_duration: Duration,
    /// How often the sums of the profiles below `min_duration` are written. `None` if those are dropped.
    pub rollup: Option<Duration>,
    /// The longest that a snapshot of the heap may take. Zero for no snapshots.
    pub snapshot_time: Duration,
    pub keep_params: Vec<u8>,
    pub max_disk: Option<u64>,
    pub run: Option<String>,
    /// Whether a client has asked for this profile with the key.
    pub is_keyed: bool,
}

impl Settings {
    /// This request's, with `options` in place of those that they name. The error is a sentence without its end.
    pub fn read(options: &[(Setting, Vec<u8>)]) -> Result<Self, String> {
        let settings = Self::parse(options, |setting| setting.text(Time::Request))?;
        let is_option = options.iter().any(|(setting, text)| *setting == DIR && !text.is_empty());
        // The administrator's own choice may lie anywhere, as PHP's error log may.
        let is_scripts = || is_option || DIR.is_set_by_script();
        match &settings.dir {
            Some(dir) if is_scripts() && !request::may_use_path(dir.as_os_str().as_bytes(), is_option) => {
                Err(format!("{} is outside open_basedir: choose a directory within it", dir.display()))
            }
            _ => Ok(settings),
        }
    }

    /// The defaults, with `options` in place of those that they name.
    pub fn from_options(options: &[(Setting, Vec<u8>)]) -> Result<Self, String> {
        Self::parse(options, |_| None)
    }

    fn parse(options: &[(Setting, Vec<u8>)], others: fn(Setting) -> Option<Vec<u8>>) -> Result<Self, String> {
        let text = |setting: Setting| {
            let option = options.iter().find(|(named, text)| *named == setting && !text.is_empty());
            let text = option.map(|(_, text)| text.clone()).or_else(|| others(setting));
            (setting, text.unwrap_or_else(|| setting.default.to_bytes().to_vec()))
        };
        fn parsed<T>(source: (Setting, Vec<u8>), parse: impl Fn(&[u8]) -> parse::Result<T>) -> Result<T, String> {
            parse(&source.1).map_err(|forms| source.0.refusal(&source.1, forms))
        }
        let is_command_line = request::is_command_line();
        let rollup = parsed(text(ROLLUP), parse::rollup)?;
        let usual_minimum = if rollup.is_some() { SLOW } else { Duration::ZERO };
        Ok(Self {
            mode: parsed(text(MODE), parse::mode)?,
            dir: parsed(text(DIR), |text| parse::dir(text, is_command_line))?,
            period: parsed(text(PERIOD), parse::period)?,
            alloc_interval: parsed(text(ALLOC_INTERVAL), parse::alloc_interval)?,
            request_share: parsed(text(REQUEST_SHARE), parse::share)?,
            min_duration: parsed(text(MIN_DURATION), |text| {
                if text.is_empty() { Ok(usual_minimum) } else { parse::min_duration(text) }
            })?,
            rollup,
            snapshot_time: parsed(text(SNAPSHOT_TIME), parse::min_duration)?,
            keep_params: text(KEEP_PARAMS).1,
            max_disk: parsed(text(MAX_DISK), parse::max_disk)?,
            run: Some(String::from_utf8_lossy(&text(RUN).1).into_owned()).filter(|run| !run.is_empty()),
            is_keyed: false,
        })
    }
}

/// Whether this is a command line on which each job gets a profile, and the process none.
pub fn is_per_job() -> Result<bool, String> {
    let is_on = |setting: Setting| setting.switch(Time::Request).map(|switch| switch == Some(true));
    Ok(request::is_command_line() && is_on(ENABLE)? && is_on(PER_JOB)?)
}

/// Reads the context rules. A file that the script itself has named must lie within `open_basedir`.
pub fn context_rules() -> prof_recorder::context::Rules {
    let path = CONTEXT.text(Time::Request);
    rules::read(path.as_deref().filter(|path| !CONTEXT.is_set_by_script() || request::may_use_path(path, false)))
}

/// The mode that php.ini or the process's environment names. A bad one is reported by the first profiled request.
pub fn mode_at_startup() -> Option<Mode> {
    parse::mode(&MODE.text(Time::Startup)?).ok()
}

static TEMPORARY_DIR: OnceBox<PathBuf> = OnceBox::new();

/// For the start of a request. Our threads must not read the environment, and a script must not change this.
pub fn read_environment_once() {
    let variable = || request::environment(c"TMPDIR").filter(|dir| !dir.is_empty());
    TEMPORARY_DIR.get_or_init(|| Box::new(OsString::from_vec(variable().unwrap_or_else(|| b"/tmp".into())).into()));
}

pub fn temporary_dir() -> &'static Path {
    TEMPORARY_DIR.get().map_or(Path::new("/tmp"), PathBuf::as_path)
}
