//! Why a request compiles files, so that a finding can name the setting to change.

use std::time::{Duration, Instant};

use prof_profile::{Opcache, Summary};
use prof_zend::opcache::{self, Limit};
use prof_zend::{ini, request};

/// Opcache's settings, as a profile starts.
pub(super) fn settings() -> Opcache {
    let is_on = request::has_opcache();
    let seconds = || str::from_utf8(&ini::get(c"opcache.revalidate_freq")?.value).ok()?.trim().parse().ok();
    let revalidate_s = (is_on && ini::is_on(c"opcache.validate_timestamps")).then(seconds).flatten();
    Opcache { is_on, revalidate_s, ..Opcache::default() }
}

/// What became of a file that a server has just compiled.
#[derive(Clone, Copy)]
pub enum Caching {
    Kept,
    Refused(Option<Limit>),
}

prof_zend::per_thread!(fn with_last_answer: Option<(Instant, Option<Limit>)> = None);

impl Caching {
    /// It may call into PHP, but only for a file that opcache has refused, and at most once a second.
    pub fn of(is_kept: bool) -> Self {
        if is_kept || !request::has_opcache() {
            return Self::Kept;
        }
        let known = with_last_answer(|last| *last).flatten().filter(|(at, _)| at.elapsed() < Duration::from_secs(1));
        let answer = known.unwrap_or_else(|| (Instant::now(), opcache::reached_limit()));
        with_last_answer(|last| *last = Some(answer));
        Self::Refused(answer.1)
    }

    pub fn note_in(self, summary: &mut Summary) {
        let Some(state) = summary.opcache.as_mut().filter(|state| state.is_on && !summary.compiled_afresh) else {
            return;
        };
        match self {
            Self::Kept => {
                summary.warn("Opcache was cold, so [compile] took longer than it usually will. Repeat the request.")
            }
            Self::Refused(None) if !std::mem::replace(&mut state.has_refused, true) => {
                summary.warn(
                    "Opcache did not keep some files, such as those that have just changed, so they were compiled.",
                );
            }
            Self::Refused(Some(limit)) if state.full.is_empty() => {
                let setting = match limit {
                    Limit::Files => "opcache.max_accelerated_files",
                    Limit::Memory => "opcache.memory_consumption",
                };
                state.full = setting.into();
                summary.warn(&format!("Opcache is full, so every request compiles some files. Raise {setting}."));
            }
            Self::Refused(_) => {}
        }
    }
}
