//! Profiles that follow one fiber and those that it starts, in a server that interleaves its requests.
//!
//! At most one of them is in [`Running::follower`], where every hook finds it. The others are paused.

use std::sync::Arc;
use std::time::Instant;

use prof_zend::fibers::{Context, Move};

use super::{Watch, with_watch};
use crate::request::running::{FOLLOWER, Running, with_running};
use crate::request::stop;
use crate::session::{Session, SharedTicks, Switching, Target};

const MAX_PROFILES: usize = 1024;

/// What is left to do after a switch at which the fiber that started a profile has ended.
pub(super) struct Handover<'a> {
    switching: Switching<'a>,
    next: u64,
}

/// Whether one more can start. The error is a sentence without its end.
pub(in crate::request) fn check_room() -> Result<(), String> {
    if prof_zend::swoole::hides_switches() {
        Err("following a coroutine needs PHP 8.1 and a Swoole that has swoole.enable_fiber_mock".into())
    } else if with_running(|running| running.paused.len()) >= Some(MAX_PROFILES) {
        Err(format!("{MAX_PROFILES} profiles follow fibers already: lower request_share"))
    } else {
        Ok(())
    }
}

/// Makes a profile that has just started follow the running fiber.
pub(in crate::request) fn begin(session: &Arc<Session>, target: &Target) {
    with_watch(|watch, running| {
        running.last_follower += 1;
        running.follower_id = running.last_follower;
        let position = watch.fibers.position(Context::current());
        let fiber = watch.fibers.data(position);
        (fiber.follower, fiber.is_leader) = (running.follower_id, true);
        let ticks = running.shared_ticks.get_or_insert_with(|| SharedTicks::start(target, session));
        ticks.set_period(session.pace.period);
        ticks.lend_to(Some(Arc::clone(session)));
    });
}

/// Counts the suspensions of followed fibers, each by the clock, and lets the next fiber's profile run.
#[inline(never)]
pub(super) fn at_switch<'a>(
    watch: &mut Watch,
    switching: Switching<'a>,
    running: &mut Running,
) -> Option<Handover<'a>> {
    let Switching { switch, from, to, .. } = switching;
    let next = watch.fibers.data(to).follower;
    let is_leader = watch.fibers.data(from).is_leader && watch.fibers.data(from).follower == running.follower_id;
    match (switch.kind, &running.follower) {
        (Move::End, Some(_)) if is_leader => return Some(Handover { switching, next }),
        (Move::Suspend, Some(session)) => {
            let number = watch.describe(from).0;
            watch.fibers.top(from).and_then(|top| session.open_park(number, top, Instant::now()));
        }
        _ => {}
    }
    if running.follower.is_none() || next != running.follower_id {
        pause(running, &switching);
        resume(running, next);
    }
    let session = running.follower.as_ref()?;
    session.mode.switch(&switching);
    if switch.kind == Move::Resume {
        session.close_park(watch.describe(to).0, Instant::now(), 1.0);
    }
    None
}

pub(super) fn hand_over(Handover { switching, next }: Handover) {
    end_running();
    with_running(|running| resume(running, next).inspect(|session| session.mode.switch(&switching)).is_some());
}

fn pause(running: &mut Running, switching: &Switching) -> Option<()> {
    let session = running.follower.take()?;
    running.shared_ticks.as_ref()?.lend_to(None);
    // A tick may have come since the switch began. Later, another request's stack would be found for it.
    session.answer_before(switching);
    session.set_running(false);
    running.paused.insert(running.follower_id, session);
    Some(())
}

fn resume(running: &mut Running, id: u64) -> Option<&Arc<Session>> {
    let session = running.paused.remove(&id)?;
    session.set_running(true);
    running.shared_ticks.as_ref().inspect(|ticks| ticks.lend_to(Some(Arc::clone(&session))));
    running.follower_id = id;
    Some(running.follower.insert(session))
}

/// Ends the profile that follows the running fiber, and says whether it was sent to be written.
pub(in crate::request) fn end_running() -> bool {
    with_running(|running| match running.paused.is_empty() {
        true => running.shared_ticks.take().inspect(|ticks| ticks.finish()).is_some(),
        false => running.shared_ticks.as_ref().inspect(|ticks| ticks.lend_to(None)).is_some(),
    });
    stop(FOLLOWER, |_| ())
}

/// For the end of the request.
pub(in crate::request) fn end_all() {
    let resume_any = |running: &mut Running| resume(running, *running.paused.keys().next()?).map(drop);
    end_running();
    while with_running(resume_any).flatten().is_some() {
        end_running();
    }
}
