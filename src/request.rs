//! The life of a request on PHP's thread: whether it is profiled, and the start and end of each profile.

use std::sync::Arc;
use std::time::Duration;

use prof_profile::{Label, Mode, Outcome, Summary};
use prof_zend::{calls, heap, request};

use crate::hooks::{alloc, engine, opcode, trace, waits};
use crate::session::{self, Session, Target};
use crate::settings::{self, Settings, Time};
use crate::threads::attach::{self, Standby};
use crate::{describe, log};

struct Request {
    /// `None` outside a request.
    target: Option<Target>,
    session: Option<Arc<Session>>,
    standby: Option<Arc<Standby>>,
    /// In a forked child until its first interrupt: what its parent was doing.
    inherited: Option<Inherited>,
}

type Inherited = (Option<Arc<Session>>, Option<Arc<Standby>>);

prof_zend::per_request!(fn with_request: Request = Request { target: None, session: None, standby: None, inherited: None });

/// Runs `work` on the profile that is running, if one is.
pub fn with_session<R>(work: impl FnOnce(&Arc<Session>) -> Option<R>) -> Option<R> {
    with_request(|request| work(request.session.as_ref().filter(|session| !session.is_finished())?))?
}

pub fn begin() {
    calls::reset();
    if request::is_preloading() {
        return;
    }
    with_request(|request| request.target = Some(Target::this_request()));
    if let Err(fault) = profile_if_asked() {
        log::line(format!("{fault}. The request is not profiled"));
    }
    if settings::ALLOW_ATTACH.switch(Time::Request).map_err(log::line) == Ok(Some(true)) {
        stand_by();
    }
    log::flush();
}

fn profile_if_asked() -> Result<(), String> {
    let keyed = settings::keyed_mode();
    if keyed.is_none() && settings::ENABLE.switch(Time::Request)? != Some(true) {
        return Ok(());
    }
    let mut settings = Settings::read(&[])?;
    if let Some(mode) = keyed {
        let mode = mode.unwrap_or(settings.mode);
        settings = Settings { mode, request_share: 1.0, min_duration: Duration::ZERO, starts_fast: true, ..settings };
    }
    if let Some(session) = start(settings)?.filter(|_| keyed.is_some()) {
        request::add_header(&format!("X-Prof-Id: {}", session.id));
    }
    Ok(())
}

fn stand_by() {
    let standby = Settings::read(&[]).and_then(|settings| {
        let (target, is_taken) = with_request(|it| (it.target, it.session.is_some())).unwrap_or_default();
        let summary = describe::this_request(&settings);
        attach::stand_by(target.ok_or("no request is running")?, settings, summary, is_taken)
            .map_err(|it| it.to_string())
    });
    let standby = standby.map_err(|cause| log::line(format!("prof attach will not reach this process: {cause}")));
    with_request(|request| request.standby = standby.ok());
    attend();
}

/// Starts a profile, unless one is running or `request_share` passes this one over. A mode that cannot be had here
/// gives way to sampling.
pub fn start(settings: Settings) -> Result<Option<Arc<Session>>, String> {
    attend();
    if settings.request_share < 1.0 && session::random().f64() >= settings.request_share {
        return Ok(None);
    }
    let idle = with_request(|request| {
        request.adopt_offer(true);
        request.target.filter(|_| request.session.is_none())
    });
    let Some(target) = idle.flatten() else { return Ok(None) };
    let obstacle = prepare(settings.mode).err().map(|obstacle| format!("{obstacle}. It was sampled instead"));
    let settings = if obstacle.is_some() { Settings { mode: Mode::Sample, ..settings } } else { settings };
    let mut facts = describe::this_request(&settings);
    if let Some(obstacle) = obstacle {
        facts.warn(&format!("{obstacle}."));
        log::line(obstacle);
    }
    let session = Session::start(target, settings, facts, None)?;
    with_request(|request| request.adopt(Arc::clone(&session)));
    Ok(Some(session))
}

/// The error is a sentence without its end.
fn prepare(mode: Mode) -> Result<(), &'static str> {
    match mode {
        Mode::Trace if !trace::is_allowed() => {
            Err("A trace was asked for, which needs the line prof.allow_trace=1 in php.ini when PHP starts")
        }
        Mode::Trace => {
            trace::calibrate();
            Ok(())
        }
        Mode::Opcode if !opcode::install() => {
            Err("Opcodes cannot be counted for one request of a threaded PHP: put prof.mode=opcode in php.ini")
        }
        Mode::Alloc if !heap::can_hook() => Err(FOREIGN_HEAP),
        _ => Ok(()),
    }
}

const FOREIGN_HEAP: &str = "Allocations cannot be followed with USE_ZEND_ALLOC=0, or beside another memory profiler";

/// Ends the running profile, and gives it back if it leaves a file.
pub fn stop(finish: impl FnOnce(&mut Summary)) -> Option<Arc<Session>> {
    let session = with_request(|request| request.session.take())?;
    // Hooks go first: they take the session's lock.
    trace::stop();
    opcode::stop();
    alloc::stop();
    waits::stop();
    let session = session?;
    engine::settle(&session);
    let is_kept = session.state().is_some_and(|mut state| {
        state.record.summary.memory_limit = request::memory_limit().unwrap_or(0);
        finish(&mut state.record.summary);
        session.finish(state)
    });
    with_request(|request| request.standby.as_ref().map(|standby| standby.release()));
    is_kept.then_some(session)
}

/// Catches up with what other threads or a fork have done.
pub fn attend() {
    if let Some((session, standby)) = with_request(|request| request.inherited.take()).flatten() {
        resume_in_child(session.as_deref());
        standby.as_ref().inspect(|_| stand_by());
        // Their last owners were threads that are gone, and freeing them would only copy the parent's pages.
        std::mem::forget((session, standby));
    }
    if with_request(|request| request.session.as_ref().is_some_and(|session| session.is_finished())) == Some(true) {
        stop(|_| ());
    }
    with_request(|request| request.adopt_offer(false));
}

fn resume_in_child(parent: Option<&Session>) {
    let Some(parent) = parent.filter(|parent| !parent.is_finished() && !parent.is_attached()) else { return };
    let settings = Settings { run: Some(parent.run.clone()), request_share: 1.0, ..parent.settings.clone() };
    if let Err(fault) = start(settings) {
        log::line(format!("{fault}. The forked child is not profiled"));
    }
}

/// Runs in a forked child, on the thread that forked. The child's own profile starts at its first interrupt, as most
/// children only exec.
pub fn forked() {
    trace::abandon();
    opcode::abandon();
    alloc::abandon();
    with_request(|request| {
        request.target = request.target.map(Target::on_this_thread);
        if request.session.is_some() || request.standby.is_some() {
            request.inherited = Some((request.session.take(), request.standby.take()));
            request.target.inspect(|target| target.probe.interrupt());
        }
    });
}

/// Sets a label of the running profile.
pub fn label(key: &[u8], value: &[u8]) -> Result<(), usize> {
    const MAX_LABELS: usize = 64;
    let is_set = with_session(|session| {
        let labels = &mut session.state()?.record.summary.labels;
        labels.retain(|label| label.key != key);
        Some((labels.len() < MAX_LABELS).then(|| labels.push(Label { key: key.to_vec(), value: value.to_vec() })))
    });
    is_set.map_or(Ok(()), |is_set| is_set.ok_or(MAX_LABELS))
}

pub fn end() {
    // No offer may come between the end of this profile and the end of the request.
    let standby = with_request(|request| {
        std::mem::forget(request.inherited.take());
        let standby = request.standby.take()?;
        standby.take_offer(true).into_iter().for_each(|offer| request.session = Some(offer));
        Some(standby)
    });
    standby.flatten().into_iter().for_each(Standby::withdraw);
    stop(|summary| {
        summary.status = Some(if request::is_command_line() { request::exit_status() } else { request::http_status() });
        if summary.outcome() == Outcome::Normal && request::died_of_user_error() {
            summary.set_outcome(Outcome::Fatal);
        }
    });
    with_request(|request| request.target = None);
}

impl Request {
    /// See [`Standby::take_offer`].
    fn adopt_offer(&mut self, is_taken: bool) {
        if let Some(offer) =
            self.standby.as_ref().filter(|_| self.session.is_none()).and_then(|it| it.take_offer(is_taken))
        {
            self.adopt(offer);
        }
    }

    /// Adds the hooks that a session's mode needs.
    fn adopt(&mut self, session: Arc<Session>) {
        engine::start();
        match session.settings.mode {
            Mode::Trace => trace::start(&session),
            Mode::Opcode => opcode::start(&session),
            // Too late: RSHUTDOWN, which takes the hooks away, may have passed.
            Mode::Alloc if session.target.probe.is_in_shutdown() => {}
            Mode::Alloc if heap::can_hook() => alloc::start(&session),
            Mode::Alloc => _ = session.state().map(|mut state| state.record.summary.warn(&format!("{FOREIGN_HEAP}."))),
            Mode::Sample | Mode::Spans => {}
        }
        self.session = Some(session);
    }
}
