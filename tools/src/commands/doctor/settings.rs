//! The settings that workers end up with, and those that are lost on the way.

use std::collections::BTreeMap;
use std::env;

use prof_profile::{Mode, switch};

use super::Report;
use crate::php::servers::{self, Kind, Pool, Server};
use crate::php::{Php, extension};
use crate::text;

/// Processes that share their settings: a server's pool, or the command line.
pub struct Workers<'a> {
    pub php: &'a Php,
    pub served: Option<(&'a Server, &'a Pool)>,
}

impl Workers<'_> {
    /// The value of a setting such as `dir`, as far as it does not come with the request.
    pub fn setting(&self, name: &str) -> Option<String> {
        let variable = format!("PROF_{}", name.to_uppercase());
        let in_pool = |key: String| Some(self.served?.1.entry(&key)?.value.clone());
        let by_directive =
            |kind: &str| ["value", "flag"].iter().find_map(|form| in_pool(format!("{kind}_{form}[prof.{name}]")));
        let passed = in_pool(format!("env[{variable}]")).map(|value| match value.strip_prefix('$') {
            Some(other) => self.masters_variables().remove(other).unwrap_or_default(),
            None => value,
        });
        let inherited = self.masters_variables().remove(&variable).filter(|_| !self.clears_env());
        [by_directive("php_admin"), passed, inherited, by_directive("php"), self.in_ini(name)]
            .into_iter()
            .flatten()
            .find(|value| !value.is_empty())
    }

    fn in_ini(&self, name: &str) -> Option<String> {
        self.php.ini_value(&format!("prof.{name}"))
    }

    /// FPM overwrites its environment with its title. So this is its unit's, and without systemd our own.
    fn masters_variables(&self) -> BTreeMap<String, String> {
        let ours =
            env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        let ours = ours.filter(|_| self.served.is_none() || !servers::has_systemd());
        let unit = self.served.map(|(server, _)| server.unit()).unwrap_or_default();
        let assignments =
            unit.iter().filter(|entry| entry.key == "Environment").flat_map(|entry| entry.value.split(' '));
        let units =
            assignments.filter_map(|word| word.split_once('=')).map(|(name, value)| (name.into(), value.into()));
        ours.chain(units).collect()
    }

    fn clears_env(&self) -> bool {
        self.served.is_some_and(|(server, pool)| {
            server.kind == Kind::Fpm && pool.entry("clear_env").is_none_or(|entry| is_on(&entry.value))
        })
    }

    /// Where a line for these workers alone goes, and the line.
    pub fn line_for(&self, name: &str, value: &str) -> String {
        match self.served.and_then(|(_, pool)| Some((pool, pool.entries.first()?))) {
            Some((pool, first)) => {
                format!("add to [{}] in {}: php_admin_value[prof.{name}] = {value}", pool.name, text::path(&first.file))
            }
            None if self.served.is_some() => self.ini_line(name, value),
            None => format!("export PROF_{}={value}", name.to_uppercase()),
        }
    }

    fn ini_line(&self, name: &str, value: &str) -> String {
        format!("add to {}: prof.{name}={value}", ini_file_for(self.php, extension::NAME))
    }
}

pub fn is_on(value: &str) -> bool {
    switch::parse(value) == Some(true)
}

/// The file in which an extension's settings belong.
pub fn ini_file_for(php: &Php, extension: &str) -> String {
    let files = php.ini_files();
    let own =
        files.iter().rfind(|file| file.file_name().is_some_and(|name| name.to_string_lossy().contains(extension)));
    text::path(&own.or(files.first()).cloned().unwrap_or_else(|| php.ini_dir().join("php.ini")))
}

pub fn examine(report: &mut Report, workers: &Workers, wanted: Option<Mode>) {
    if let Some((_, pool)) = workers.served {
        lost_variables(report, workers, pool);
        tracing(report, workers, wanted);
    }
    if workers.setting("enable").is_some_and(|value| is_on(&value)) {
        report.fine("profiling is on");
    } else if workers.setting("key").is_some() && workers.served.is_some() {
        report.fine("a request with the right X-Prof-Key header is profiled");
    } else {
        let how = match workers.served.map(|(server, _)| server.kind) {
            Some(Kind::Fpm) => "in nginx: fastcgi_param PROF_ENABLE 1;",
            Some(Kind::Apache) => "in the virtual host: SetEnv PROF_ENABLE 1",
            None => "prof run -- php script.php",
        };
        report.note("profiling is off until it is asked for", how);
    }
    let rollup =
        workers.setting("rollup").filter(|period| prof_profile::duration::parse(period).is_ok_and(|it| !it.is_zero()));
    if let Some(period) = &rollup {
        report.fine(format!("rollup is {period}, so fast requests are summed, and appear up to that much later"));
    }
    let thinning = [("min_duration", "0", "faster"), ("request_share", "1", "the other")];
    for (name, keeps_all, effect) in thinning.into_iter().skip(rollup.is_some().into()) {
        if let Some(value) = workers.setting(name).filter(|value| value != keeps_all) {
            let fact = format!("{name} is {value}, so {effect} requests leave no profile");
            report.note(fact, workers.line_for(name, keeps_all));
        }
    }
}

fn lost_variables(report: &mut Report, workers: &Workers, pool: &Pool) {
    // The first is read before the environment is cleared. The others are the `prof` command's.
    const NOT_LOST: [&str; 4] = ["PROF_ALLOW_TRACE", "PROF_PUSH_", "PROF_BUILD", "PROF_CACHE"];
    let Some(first) = pool.entries.first().filter(|_| workers.clears_env()) else { return };
    for (name, value) in workers.masters_variables() {
        let is_setting = name.starts_with("PROF_") && !NOT_LOST.iter().any(|known| name.starts_with(known));
        if is_setting && !value.is_empty() && pool.entry(&format!("env[{name}]")).is_none() {
            report.problem(
                format!("{name} is set, but clear_env keeps FPM's environment from the workers"),
                format!("add to [{}] in {}: env[{name}] = ${name}", pool.name, text::path(&first.file)),
            );
        }
    }
}

/// The observer is registered when the master starts, before any pool's settings apply.
fn tracing(report: &mut Report, workers: &Workers, wanted: Option<Mode>) {
    let at_startup = |name: &str| {
        let variable = workers.masters_variables().remove(&format!("PROF_{}", name.to_uppercase()));
        variable.filter(|value| !value.is_empty()).or(workers.in_ini(name))
    };
    let is_trace = |mode: Option<String>| mode.and_then(|mode| Mode::from_setting(&mode)) == Some(Mode::Trace);
    let chosen = at_startup("allow_trace").and_then(|value| switch::parse(&value));
    let fix = workers.ini_line("allow_trace", "1");
    if chosen.unwrap_or_else(|| is_trace(at_startup("mode"))) {
        report.fine("tracing is allowed");
    } else if workers.setting("allow_trace").is_some_and(|value| is_on(&value)) {
        report.problem("tracing is not allowed: allow_trace is read at startup, and a pool sets it too late", fix);
    } else if is_trace(workers.setting("mode")) {
        report.problem("tracing is not allowed at startup, so every profiled request runs without opcache", fix);
    } else if wanted == Some(Mode::Trace) {
        let words = "a traced request runs without opcache; Prof\\start() and a threaded server can only sample";
        report.note(words, fix);
    }
}
