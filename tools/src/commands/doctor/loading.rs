//! Whether one SAPI loads the extension, and what it loads beside it.

use std::env;

use super::settings::{ini_file_for, is_on};
use super::{Report, quoted};
use crate::php::Php;
use crate::php::extension::{self, Choice, NAME};
use crate::php::servers::Server;
use crate::text;

/// Extensions that hook every call, and so change the times: the name, and the setting and value that switch it off.
const RIVALS: [(&str, &str, &str); 6] = [
    ("xdebug", "xdebug.mode", "off"),
    ("pcov", "pcov.enabled", "0"),
    ("newrelic", "newrelic.enabled", "0"),
    ("ddtrace", "datadog.trace.enabled", "0"),
    ("datadog-profiling", "datadog.profiling.enabled", "0"),
    ("uopz", "uopz.disable", "1"),
];

pub fn examine(report: &mut Report, php: &Php, server: Option<&Server>, cli: &Php) {
    let running = server.and_then(|server| Some((server, server.master.as_ref()?.has_extension()?)));
    match (php.has(NAME), running) {
        (true, Some((server, false))) => {
            report.problem("prof is in the configuration, but the running server has not loaded it", server.restart());
        }
        (true, _) | (false, Some((_, true))) => report.fine("prof is loaded"),
        (false, _) => explain_absence(report, php, cli),
    }
    if let [first, second, ..] = &extension::mentions(php)[..] {
        report
            .problem(format!("prof is named twice, first in {}", first.place()), format!("delete {}", second.place()));
    }
    for (name, setting, off) in RIVALS {
        let by_variable = env::var("XDEBUG_MODE").ok().filter(|_| name == "xdebug" && server.is_none());
        let is_off = |value: &str| match name {
            "xdebug" => ["", "0", off].iter().any(|word| word.eq_ignore_ascii_case(value)),
            _ => is_on(value) == is_on(off),
        };
        if php.has(name) && !by_variable.clone().or_else(|| php.ini_value(setting)).is_some_and(|value| is_off(&value))
        {
            let fix = match by_variable {
                Some(_) => "export XDEBUG_MODE=off".to_owned(),
                None => format!("add to {}: {setting}={off}", ini_file_for(php, name)),
            };
            report.problem(format!("{name} is active, and distorts the times of what it hooks"), fix);
        }
    }
}

fn explain_absence(report: &mut Report, php: &Php, cli: &Php) {
    let install = match Choice::default().find(cli) {
        Ok(_) => format!("sudo prof install --php {}", quoted(&cli.binary)),
        Err(_) => {
            format!("build it for PHP {}: make PHP_CONFIG=<its php-config> && sudo build/prof install", php.version)
        }
    };
    let Some(entry) = extension::mentions(php).into_iter().next() else {
        let unused = php.extension_dir().join(extension::FILE_NAME);
        let fault = extension::check(&unused, php).err().filter(|_| unused.exists());
        let fault = fault.map(|fault| format!(", and {fault:#}")).unwrap_or_default();
        return report.problem(format!("prof is not loaded: no ini file of this SAPI names it{fault}"), install);
    };
    let library = extension::path_of(&entry, php);
    if entry.key.eq_ignore_ascii_case("extension") {
        let fix = format!("change {} to: zend_extension={}", entry.place(), entry.value);
        report.problem("prof is not loaded: it is a Zend extension, which `extension=` cannot load", fix);
    } else if let Err(fault) = extension::check(&library, php) {
        let elsewhere = library.parent() != Some(&php.extension_dir());
        let fix = if elsewhere { format!("delete {}, then: {install}", entry.place()) } else { install };
        report.problem(format!("prof is not loaded: {fault:#}"), fix);
    } else {
        let fault = format!("prof is not loaded, although {} names {}", entry.place(), text::path(&library));
        report.problem(fault, format!("read PHP's reason in: {} -v", quoted(&php.binary)));
    }
}
