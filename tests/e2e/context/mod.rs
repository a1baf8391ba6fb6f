//! The application's own terms: hooks, events, templates, jobs, tests and endpoints.

/// Like `in_every_mode!`, but for `opcode` mode, whose stacks have no context frames.
macro_rules! in_modes_with_context {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            prof_tests::in_every_mode!(@ $name: sample Sample, trace Trace, alloc Alloc);
        }
    )+};
}

mod applications;
mod frameworks;
pub mod rules;
mod templates;

use prof_tests::*;

/// Loads the extensions that Debian's frameworks need.
fn for_frameworks<T: Ini>(php: T) -> T {
    let wanted = include_str!("../../../scripts/php-extensions.txt").lines();
    let offered = wanted.filter(|name| installation().has(Feature::Extension(name)));
    // Deprecations are left out, as the frameworks are older than the newest PHP.
    offered.fold(php, T::extension).ini("error_reporting", 8191)
}

/// The endpoints of `count` profiles, oldest first.
fn endpoints(profiles: &ProfileDir, count: usize) -> Vec<String> {
    profiles.finished(count).iter().map(|profile| profile.summary().endpoint().into_owned()).collect()
}

/// The metric with a profile's exact counts of waits.
fn counts(profile: &Recorded) -> Metric {
    if profile.mode() == Mode::Trace { Metric::Calls } else { Metric::Waits }
}
