//! When a snapshot of the heap is taken, and where it goes.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use prof_profile::{Kind, Mode, Outcome, Summary, dir, heap};
use prof_recorder::Recorder;
use prof_zend::{request, script_end};

use super::markers::{self, Closing};
use super::running::for_each_session;
use crate::session::{self, Services, Session};
use crate::settings::Settings;
use crate::snapshot::Snapshot;
use crate::storage::Destination;

/// A profile that ends by itself takes its snapshot at the first interrupt that is this close to its end.
const LAST_MOMENT: Duration = Duration::from_millis(250);

/// A snapshot that is a profile of its own, and has yet to be sent.
pub struct Alone {
    pub id: String,
    pub destination: Arc<Destination>,
    /// Why the profile has only a warning, if that is so.
    pub fault: Option<&'static str>,
    recorder: Recorder,
    services: &'static Services,
}

impl Alone {
    /// `facts` are those of the request. With no `run`, it is a run of its own. The error is a sentence without its end.
    pub fn take(settings: &Settings, facts: Summary, run: Option<String>, began: SystemTime) -> Result<Self, String> {
        let services = Services::for_a_profile()?;
        let now = SystemTime::now();
        let id = dir::new_id(now, session::random().u32(..));
        let summary = Summary {
            id: id.clone(),
            run: run.unwrap_or_else(|| id.clone()),
            mode: Mode::Heap as i32,
            finished: true,
            started_ns: session::since_1970(now),
            pid: std::process::id(),
            // Those that are known so far are about times, which a snapshot has none of.
            warnings: Vec::new(),
            ..facts
        };
        let mut recorder = Recorder::new(summary, Arc::clone(&services.symbols));
        let snapshot = take(settings);
        store(&snapshot, &mut recorder);
        let destination = Arc::new(Destination::new(settings, session::since_1970(began)));
        Ok(Self { id, destination, fault: snapshot.err(), recorder, services })
    }

    /// Says whether the collector has taken it.
    pub fn send(mut self) -> bool {
        let bytes = self.recorder.profile.stacks.nodes().len() * 96;
        self.services.collector.send_last(&self.destination, bytes, move || Some(self.recorder.take_chunk()))
    }
}

/// The running profiles show the pause as a marker of its own. The error is a sentence without its end.
fn take(settings: &Settings) -> Result<Snapshot, &'static str> {
    if settings.snapshot_time.is_zero() {
        return Err("Snapshots of the heap are switched off by prof.snapshot_time");
    }
    let marker = markers::open(&[(Kind::Engine, heap::PAUSE.as_bytes())]);
    let mut origins = None;
    for_each_session(|session| origins = origins.take().or_else(|| session.mode.origins(&session.profile)));
    let snapshot = Snapshot::take(settings.snapshot_time, origins.unwrap_or_default());
    marker.into_iter().for_each(|id| markers::close(id, Closing::default()));
    snapshot
}

fn store(snapshot: &Result<Snapshot, &'static str>, recorder: &mut Recorder) {
    match snapshot {
        Ok(snapshot) => snapshot.add_to(recorder),
        Err(fault) => recorder.summary.warn(&format!("{fault}.")),
    }
}

/// Puts a snapshot into a running profile, unless that has one or has opted out.
fn add_to(session: &Session) {
    let is_wanted = session.profile.state().is_some_and(|state| state.recorder.summary.heap.is_none());
    if is_wanted && !session.settings.snapshot_time.is_zero() {
        session.without_ending(|| {
            let snapshot = take(&session.settings);
            session.profile.state().into_iter().for_each(|mut state| store(&snapshot, &mut state.recorder));
        });
    }
}

/// The running profiles, outside the borrow that would keep markers from reaching them.
fn sessions() -> Vec<Arc<Session>> {
    let mut sessions = Vec::new();
    for_each_session(|session| sessions.push(Arc::clone(session)));
    sessions
}

/// For a fatal error, once the running profiles have noted it.
pub fn after_death() {
    for session in sessions() {
        if session.profile.state().is_some_and(|state| state.recorder.summary.outcome() == Outcome::MemoryLimit) {
            add_to(&session);
            // With a file, the profile is kept however short it was. PHP may also crash on its way out.
            session.flush(false);
        }
    }
}

/// For a profile that is about to be stopped, while the script's values are still there.
pub(super) fn before_stop(session: &Session) {
    if session.mode.ends_with_snapshot() && !request::is_in_shutdown() && session.would_be_kept() {
        add_to(session);
    }
}

/// For each interrupt of an attached profile, which the ticker will end when its time is up.
pub(super) fn before_time_is_up(session: &Session) {
    if session.mode.ends_with_snapshot() && session.time_left().is_some_and(|left| left < LAST_MOMENT) {
        before_stop(session);
    }
}

/// Takes the snapshots that are due if the script has ended.
pub fn after_the_script() {
    if request::is_in_shutdown() {
        let is_due = |session: &&Arc<Session>| session.mode.ends_with_snapshot() && session.would_be_kept();
        sessions().iter().filter(is_due).for_each(|session| add_to(session));
    }
}

/// For a profile that has just started.
pub(super) fn watch_for_the_end(session: &Session) {
    struct Hook;
    impl script_end::Hook for Hook {
        fn script_ended() {
            after_the_script();
        }
    }
    if session.mode.ends_with_snapshot() {
        script_end::watch::<Hook>(c"prof\\is_running");
    }
}
