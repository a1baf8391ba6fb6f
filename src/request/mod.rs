//! The life of a request on PHP's thread: whether it is profiled, and the start and end of each profile.

mod describe;
pub mod fibers;
pub mod markers;
mod opcache;
mod running;
pub mod snapshots;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use prof_profile::{Label, Outcome, Summary};
use prof_recorder::CpuDebt;
use prof_zend::{RequestRoots, RequestView, engine, request};

use fibers::follow;
pub use opcache::Caching;
use running::{ATTACHED, FOLLOWER, OWN, Which, with_running};
pub use running::{epoch, follower, for_each_session, own_session, with_session};

use crate::attach::{self, Standby};
use crate::session::{self, Pace, Plan, Session, Start, Target};
use crate::settings::{self, Settings, Time};
use crate::{log, modes};

struct Request {
    /// `None` outside a request.
    began: Option<SystemTime>,
    standby: Option<Arc<Standby>>,
    /// In a forked child until its first interrupt: what its parent was doing.
    inherited: Option<Inherited>,
    /// What the thread's next profile takes over from its earlier ones.
    profiled: Duration,
    cpu_debt: CpuDebt,
}

struct Inherited {
    session: Option<Arc<Session>>,
    standby: Option<Arc<Standby>>,
}

prof_zend::per_thread! {
    fn with_request: Request =
        Request { began: None, standby: None, inherited: None, profiled: Duration::ZERO, cpu_debt: CpuDebt::NONE }
}

/// For RINIT.
pub fn begin() {
    settings::read_environment_once();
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
    let key = settings::key_of_request();
    if key.is_none() && (settings::ENABLE.switch(Time::Request)? != Some(true) || settings::is_per_job()?) {
        return Ok(());
    }
    let mut settings = Settings::read(&[])?;
    if let Some(key) = key {
        let mode = key.mode.unwrap_or(settings.mode);
        settings = Settings { mode, request_share: 1.0, min_duration: Duration::ZERO, is_keyed: true, ..settings };
    }
    if let Some(session) = start(settings, Start::Request)?.filter(|session| session.settings.is_keyed) {
        request::add_header(&format!("X-Prof-Id: {}", session.id));
    }
    Ok(())
}

fn stand_by() {
    let standby = Settings::read(&[]).and_then(|settings| {
        let (target, facts) = (target().ok_or("no request is running")?, describe::this_request(&settings));
        attach::stand_by(target, settings, facts, own_session().is_some()).map_err(|cause| cause.to_string())
    });
    let standby = standby.map_err(|cause| log::line(format!("prof attach will not reach this process: {cause}")));
    with_request(|request| request.standby = standby.ok());
    catch_up();
}

/// Starts the request's own profile, or the running fiber's, unless that is running or `request_share` passes this one over. A mode that cannot
/// be had here gives way to sampling. The error is a sentence without its end.
pub fn start(settings: Settings, start: Start) -> Result<Option<Arc<Session>>, String> {
    catch_up();
    let is_passed_over = settings.request_share < 1.0 && session::random().f64() >= settings.request_share;
    let (follows, which) = if start == Start::Fiber { (true, FOLLOWER) } else { (false, OWN) };
    let is_free = !is_passed_over && with_running(|running| which(running).is_none()) == Some(true);
    if is_free && follows {
        follow::check_room()?;
    }
    let earlier = with_request(|request| (request.profiled, request.cpu_debt));
    let Some((target, (profiled, cpu_debt))) = is_free.then(target).flatten().zip(earlier) else { return Ok(None) };

    let mut facts = describe::this_request(&settings);
    facts.follows_fibers = follows;
    if prof_zend::swoole::hides_switches() {
        facts.warn("This Swoole does not report its switches, so a wait may count for the coroutine that runs next.");
    }
    let mut mode = modes::of(settings.mode).filter(|mode| mode.refusal(start).is_none()).unwrap_or(modes::FALLBACK);
    if let Err(obstacle) = mode.prepare(start, &mut facts) {
        facts.warn(&format!("{obstacle}. It was sampled instead."));
        log::line(format!("{obstacle}. It was sampled instead"));
        mode = modes::FALLBACK;
    }
    let pace = match request::is_command_line() {
        _ if settings.is_keyed => Pace::on_demand(settings.period, true),
        _ if follows => Pace::in_server(settings.period),
        true => Pace::on_command_line(settings.period, profiled),
        false => Pace::in_server(settings.period),
    };
    let session = Session::start(Plan { target: target.clone(), settings, mode, facts, pace, cpu_debt, until: None })?;
    adopt(which, Arc::clone(&session));
    follows.then(|| follow::begin(&session, &target));
    Ok(Some(session))
}

/// Installs the hooks of a session that is ticking already.
fn adopt(which: Which, session: Arc<Session>) {
    session.profile.state().into_iter().for_each(|mut state| state.earlier_gc_runs = engine::collector_runs());
    session.mode.start(&session.profile, &session.settings, &session.pace);
    snapshots::watch_for_the_end(&session);
    running::put(which, session);
    fibers::watch();
}

/// Ends the profile that follows the running fiber, or else the request's own. Says whether it was sent to be written.
pub fn stop_scripts() -> bool {
    if follower().is_some() { follow::end_running() } else { stop_own() }
}

/// Ends the request's own profile, and says whether it was sent to be written.
pub fn stop_own() -> bool {
    own_session().inspect(|session| snapshots::before_stop(session));
    let is_sent = stop(OWN, |_| ());
    with_request(|request| request.standby.as_ref().map(|standby| standby.release()));
    is_sent
}

fn stop(which: Which, complete: impl FnOnce(&mut Summary)) -> bool {
    let Some(session) = with_running(|running| which(running).take()).flatten() else { return false };
    if session.profile.state().is_some_and(|state| !state.recorder.summary.follows_fibers) {
        fibers::count_unwalked(&session);
    }
    session.mode.stop(&session.profile);
    session.attribute_ticks();
    let Some(mut guard) = session.profile.state() else { return false };
    let state = &mut *guard;
    state.memory.confirm(&mut state.recorder);
    state.recorder.find_endpoint(&RequestRoots, true);
    let summary = &mut state.recorder.summary;
    // A shutdown function may lift the limit that was hit.
    if summary.outcome() == Outcome::Normal {
        summary.memory_limit = request::memory_limit().unwrap_or(0);
    }
    complete(summary);
    let ending = session.finish(guard);
    with_request(|request| {
        (request.profiled, request.cpu_debt) = (request.profiled + ending.duration, ending.cpu_debt)
    });
    ending.is_sent
}

/// Catches up with what other threads or a fork have done.
pub fn catch_up() {
    if let Some(inherited) = with_request(|request| request.inherited.take()).flatten() {
        inherited.session.as_deref().inspect(|parent| resume_in_child(parent));
        inherited.standby.as_ref().inspect(|_| stand_by());
        // Their last owners were threads that are gone, and freeing them would only copy the parent's pages.
        std::mem::forget(inherited);
    }
    let has_ended = |which: Which| {
        with_running(|running| which(running).as_ref().is_some_and(|it| it.profile.is_finished())) == Some(true)
    };
    has_ended(OWN).then(stop_own);
    has_ended(ATTACHED).then(|| stop(ATTACHED, |_| ()));
    if with_running(|running| running.attached.is_none()) == Some(true)
        && let Some(offer) = with_request(|request| request.standby.as_ref()?.take_offer(false)).flatten()
    {
        adopt(ATTACHED, offer);
    }
    with_running(|running| running.attached.clone()).flatten().inspect(|it| snapshots::before_time_is_up(it));
    if let Some(run) = with_request(|request| request.standby.as_ref()?.take_wish_for_snapshot()).flatten() {
        // Even one that has failed is sent, as its warning tells the command why.
        _ = snapshot(Some(run)).map(snapshots::Alone::send).map_err(log::line);
    }
}

/// Takes a snapshot of the heap that is a profile of its own. The error is a sentence without its end.
pub fn snapshot(run: Option<String>) -> Result<snapshots::Alone, String> {
    let began = with_request(|request| request.began).flatten().ok_or("no request is running")?;
    // The command looks in the directory that the listener has told it.
    let standby = with_request(|request| request.standby.clone()).flatten().filter(|_| run.is_some());
    let known = standby.map(|it| it.settings.clone()).or_else(|| own_session().map(|it| it.settings.clone()));
    let settings = known.map_or_else(|| Settings::read(&[]), Ok)?;
    snapshots::Alone::take(&settings, describe::this_request(&settings), run, began)
}

fn resume_in_child(parent: &Session) {
    let settings = Settings { run: Some(parent.run.clone()), request_share: 1.0, ..parent.settings.clone() };
    if let Some(Err(fault)) = (!parent.profile.is_finished()).then(|| start(settings, Start::Fork)) {
        log::line(format!("{fault}. The forked child is not profiled"));
    }
}

/// Runs in a forked child, on the thread that forked. The child's own profile starts at its first interrupt, as most
/// children only exec.
pub fn forked() {
    modes::ALL.iter().for_each(|mode| mode.abandon());
    let session = with_running(|running| {
        std::mem::forget((running.attached.take(), running.follower.take(), running.shared_ticks.take()));
        std::mem::forget(std::mem::take(&mut running.paused));
        running.own.take()
    });
    with_request(|request| {
        (request.profiled, request.cpu_debt) = (Duration::ZERO, CpuDebt::NONE);
        let inherited = Inherited { session: session.flatten(), standby: request.standby.take() };
        if inherited.session.is_some() || inherited.standby.is_some() {
            request.inherited = Some(inherited);
            RequestView::with_own(RequestView::interrupt);
        }
    });
}

/// Sets a label of the running profile. The error is the limit on their number.
pub fn label(key: &[u8], value: &[u8]) -> Result<(), usize> {
    const MAX_LABELS: usize = 64;
    let is_set = with_session(|session| {
        let labels = &mut session.profile.state()?.recorder.summary.labels;
        labels.retain(|label| label.key != key);
        Some((labels.len() < MAX_LABELS).then(|| labels.push(Label { key: key.to_vec(), value: value.to_vec() })))
    });
    is_set.map_or(Ok(()), |is_set| is_set.ok_or(MAX_LABELS))
}

/// Ends all of the request's profiles.
pub fn end() {
    let standby = with_request(|request| {
        std::mem::forget(request.inherited.take());
        request.began = None;
        request.standby.take()
    });
    // No offer may come between the end of this profile and the end of the request.
    if let Some(standby) = standby.flatten() {
        if let Some(offer) = standby.take_offer(true) {
            stop(ATTACHED, |_| ());
            running::put(ATTACHED, offer);
        }
        standby.withdraw();
    }
    let complete = |summary: &mut Summary| {
        summary.status = Some(if request::is_command_line() { request::exit_status() } else { request::http_status() });
        if summary.outcome() == Outcome::Normal && request::died_of_user_error() {
            summary.set_outcome(Outcome::Fatal);
        }
    };
    follow::end_all();
    stop(OWN, complete);
    stop(ATTACHED, complete);
    fibers::unwatch();
}
