//! The life of a request on PHP's thread: whether it is profiled, and the start and end of each profile.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use prof_profile::{Label, Mode, Outcome, Summary};
use prof_zend::{RequestView, calls, heap, request};

use crate::hooks::{alloc, engine, opcode, trace, waits};
use crate::record::CpuDebt;
use crate::session::{self, History, Session, Target};
use crate::settings::{self, Settings, Time};
use crate::threads::attach::{self, Standby};
use crate::{describe, log};

struct Request {
    /// `None` outside a request.
    began: Option<SystemTime>,
    /// The profile that the settings or the script have started.
    own: Option<Arc<Session>>,
    /// The one that `prof attach` has started. The script's own come and go beside it.
    attached: Option<Arc<Session>>,
    standby: Option<Arc<Standby>>,
    /// In a forked child until its first interrupt: what its parent was doing.
    inherited: Option<Inherited>,
    history: History,
}

type Inherited = (Option<Arc<Session>>, Option<Arc<Standby>>);

const NO_HISTORY: History = History { profiled: Duration::ZERO, cpu_debt: CpuDebt::NONE };

prof_zend::per_request! {
    fn with_request: Request =
        Request { began: None, own: None, attached: None, standby: None, inherited: None, history: NO_HISTORY }
}

/// Runs `work` on the profile that is running, if one is: the request's own, or else the attached one.
pub fn with_session<R>(work: impl FnOnce(&Arc<Session>) -> Option<R>) -> Option<R> {
    with_request(|request| work(request.running().next()?))?
}

/// Runs `work` on each profile that is running.
pub fn for_each_session(mut work: impl FnMut(&Arc<Session>) -> Option<()>) {
    with_request(|request| request.running().for_each(|session| _ = work(session)));
}

/// The profile that the settings or the script have started, if it is running.
pub fn own_session() -> Option<Arc<Session>> {
    with_request(|request| request.own.clone())?.filter(|session| !session.is_finished())
}

pub fn begin() {
    calls::reset();
    if request::is_preloading() {
        return;
    }
    settings::read_environment_once();
    // In a server with threads, this is the only moment at which none of them runs PHP code.
    if prof_zend::IS_THREADED {
        engine::hook_work_once();
    }
    with_request(|request| request.began = Some(SystemTime::now()));
    if let Err(fault) = profile_if_asked() {
        log::line(format!("{fault}. The request is not profiled"));
    }
    if settings::ALLOW_ATTACH.switch(Time::Request).map_err(log::line) == Ok(Some(true)) {
        stand_by();
    }
    log::flush();
}

fn target() -> Option<Target> {
    Target::this_request(with_request(|request| request.began)??)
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
        let summary = describe::this_request(&settings);
        attach::stand_by(target().ok_or("no request is running")?, settings, summary, own_session().is_some())
            .map_err(|it| it.to_string())
    });
    let standby = standby.map_err(|cause| log::line(format!("prof attach will not reach this process: {cause}")));
    with_request(|request| request.standby = standby.ok());
    attend();
}

/// Starts the request's own profile, unless that is running or `request_share` passes this one over. A mode that cannot
/// be had here gives way to sampling.
pub fn start(settings: Settings) -> Result<Option<Arc<Session>>, String> {
    attend();
    if settings.request_share < 1.0 && session::random().f64() >= settings.request_share {
        return Ok(None);
    }
    let history = with_request(|request| request.own.is_none().then_some(request.history)).flatten();
    let Some((target, mut history)) = target().zip(history) else { return Ok(None) };
    let obstacle = prepare(settings.mode).err().map(|obstacle| format!("{obstacle}. It was sampled instead"));
    let settings = if obstacle.is_some() { Settings { mode: Mode::Sample, ..settings } } else { settings };
    let mut facts = describe::this_request(&settings);
    if let Some(obstacle) = obstacle {
        facts.warn(&format!("{obstacle}."));
        log::line(obstacle);
    }
    if !request::is_command_line() {
        history.profiled = Duration::ZERO;
    }
    let session = Session::start(target, settings, facts, history, None)?;
    add_hooks(&session);
    with_request(|request| request.own = Some(Arc::clone(&session)));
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

/// Ends the request's own profile, and says whether it was sent to be written.
pub fn stop_own() -> bool {
    let is_sent = stop(|request| &mut request.own, |_| ());
    with_request(|request| request.standby.as_ref().map(|standby| standby.release()));
    is_sent
}

fn stop(which: fn(&mut Request) -> &mut Option<Arc<Session>>, finish: impl FnOnce(&mut Summary)) -> bool {
    let Some(session) = with_request(|request| which(request).take()).flatten() else { return false };
    // Hooks go first: they take the session's lock.
    match session.settings.mode {
        Mode::Trace => trace::stop(),
        Mode::Opcode => opcode::stop(),
        Mode::Alloc => alloc::stop_for(&session),
        Mode::Sample | Mode::Spans => {}
    }
    if with_session(|_| Some(())).is_none() {
        waits::stop();
    }
    engine::settle(&session);
    let Some(mut state) = session.state() else { return false };
    session.read_own_memory(&mut state);
    let summary = &mut state.record.summary;
    // A shutdown function may lift the limit that was hit.
    if summary.outcome() == Outcome::Normal {
        summary.memory_limit = request::memory_limit().unwrap_or(0);
    }
    finish(summary);
    let (history, is_sent) = session.finish(state);
    with_request(|request| request.history = history);
    is_sent
}

/// Catches up with what other threads or a fork have done.
pub fn attend() {
    if let Some((session, standby)) = with_request(|request| request.inherited.take()).flatten() {
        resume_in_child(session.as_deref());
        standby.as_ref().inspect(|_| stand_by());
        // Their last owners were threads that are gone, and freeing them would only copy the parent's pages.
        std::mem::forget((session, standby));
    }
    let has_ended = |session: &Option<Arc<Session>>| session.as_ref().is_some_and(|session| session.is_finished());
    if with_request(|request| has_ended(&request.own)) == Some(true) {
        stop_own();
    }
    if with_request(|request| has_ended(&request.attached)) == Some(true) {
        stop(|request| &mut request.attached, |_| ());
    }
    let offer = with_request(|it| it.standby.as_ref().filter(|_| it.attached.is_none())?.take_offer(false)).flatten();
    if let Some(offer) = offer {
        add_hooks(&offer);
        with_request(|request| request.attached = Some(offer));
    }
}

fn resume_in_child(parent: Option<&Session>) {
    let Some(parent) = parent.filter(|parent| !parent.is_finished()) else { return };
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
        std::mem::forget(request.attached.take());
        request.history = NO_HISTORY;
        if request.own.is_some() || request.standby.is_some() {
            request.inherited = Some((request.own.take(), request.standby.take()));
            RequestView::with_own(RequestView::interrupt);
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
        standby.take_offer(true).into_iter().for_each(|offer| request.attached = Some(offer));
        Some(standby)
    });
    standby.flatten().into_iter().for_each(Standby::withdraw);
    let finish = |summary: &mut Summary| {
        summary.status = Some(if request::is_command_line() { request::exit_status() } else { request::http_status() });
        if summary.outcome() == Outcome::Normal && request::died_of_user_error() {
            summary.set_outcome(Outcome::Fatal);
        }
    };
    stop(|request| &mut request.own, finish);
    stop(|request| &mut request.attached, finish);
    with_request(|request| request.began = None);
}

impl Request {
    fn running(&self) -> impl Iterator<Item = &Arc<Session>> {
        self.own.iter().chain(&self.attached).filter(|session| !session.is_finished())
    }
}

/// Adds the hooks that a session's mode needs.
fn add_hooks(session: &Arc<Session>) {
    engine::start(session);
    match session.settings.mode {
        Mode::Trace => trace::start(session),
        Mode::Opcode => opcode::start(session),
        // Too late: RSHUTDOWN, which takes the hooks away, may have passed.
        Mode::Alloc if request::is_in_shutdown() => {}
        Mode::Alloc if heap::can_hook() => alloc::start(session),
        Mode::Alloc => _ = session.state().map(|mut state| state.record.summary.warn(&format!("{FOREIGN_HEAP}."))),
        Mode::Sample | Mode::Spans => {}
    }
}
