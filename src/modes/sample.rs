//! `sample` mode: wall and CPU time by ticks, and nothing else. That is what [`Mode`] does by default.

use crate::session::Mode;

pub struct SampleMode;

impl Mode for SampleMode {
    fn id(&self) -> prof_profile::Mode {
        prof_profile::Mode::Sample
    }

    fn hooks(&self) -> Option<(&'static str, &'static str)> {
        Some(("Hooks for sampling", "interrupt, compile, gc"))
    }
}
