//! Samples from outside each PHP of a command that does not profile itself.

use std::path::PathBuf;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;

use anyhow::Result;

use crate::outside::{Family, Outcome, Purpose, Sampler};

pub struct Watcher {
    stop: Sender<()>,
    thread: Option<JoinHandle<Result<Outcome>>>,
}

impl Watcher {
    /// Follows the process and its descendants. The thread has the caller's mask of signals.
    pub fn start(pid: u32, run: String, dir: PathBuf) -> Self {
        let period = std::env::var("PROF_PERIOD").ok().and_then(|typed| crate::commands::attach::period(&typed).ok());
        let (stop, stopped) = channel();
        let watch = move || {
            let mut family = Family::new(Purpose::Run);
            family.add(pid as i32);
            let mut sampler = Sampler::new(family, Vec::new(), run, dir, period)?;
            while stopped.recv_timeout(sampler.step()) == Err(RecvTimeoutError::Timeout) {}
            sampler.finish()
        };
        Self { stop, thread: Some(std::thread::spawn(watch)) }
    }
}

impl Drop for Watcher {
    /// Waits until the profiles are written, and says what was sampled or could not be.
    fn drop(&mut self) {
        let (_, Some(thread)) = (self.stop.send(()), self.thread.take()) else { return };
        match thread.join().expect("sampling does not panic") {
            Ok(Outcome { profiles, troubles }) => {
                troubles.iter().for_each(|trouble| warning!("{trouble}"));
                if !profiles.is_empty() {
                    let profiles = crate::text::plural(profiles.len(), "profile");
                    note!("sampled {profiles} from outside, of PHP that ran without prof.so or without its settings");
                }
            }
            Err(error) => warning!("{error:#}"),
        }
    }
}
