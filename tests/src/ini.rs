//! Lines of php.ini, for a command line and a site alike.

use crate::installation;

pub trait Ini: Sized {
    /// Adds a line after those so far.
    fn ini(self, name: &str, value: impl ToString) -> Self;

    fn ini_lines(self, lines: impl IntoIterator<Item = (String, String)>) -> Self {
        lines.into_iter().fold(self, |php, (name, value)| php.ini(&name, value))
    }

    /// Loads an extension after prof.so, unless it is built in.
    fn extension(self, name: &str) -> Self {
        self.ini_lines(installation().loader(name))
    }

    fn opcache(self) -> Self {
        self.ini_lines(opcache_ini(false))
    }

    /// Opcache with the tracing JIT at hot thresholds of 1; on PHP 7.4, opcache alone.
    fn jit(self) -> Self {
        self.ini_lines(opcache_ini(true))
    }
}

/// Opcache, which caches a script at once. `jit` adds the tracing JIT, from PHP 8 on, at the first chance it gets.
pub fn opcache_ini(jit: bool) -> Vec<(String, String)> {
    let mut ini = vec![("enable", "1"), ("enable_cli", "1"), ("file_update_protection", "0")];
    ini.extend([("memory_consumption", "32"), ("jit", if jit { "tracing" } else { "disable" })]);
    if jit {
        ini.extend([("jit_buffer_size", "16M"), ("jit_hot_loop", "1"), ("jit_hot_func", "1")]);
        ini.extend([("jit_hot_return", "1"), ("jit_hot_side_exit", "1")]);
    }
    let ini = ini.into_iter().map(|(name, value)| (format!("opcache.{name}"), value.to_owned()));
    installation().loader("opcache").into_iter().chain(ini).collect()
}
