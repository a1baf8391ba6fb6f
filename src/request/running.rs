//! The profiles that are running on one of PHP's threads.

use std::sync::Arc;

use crate::session::Session;

#[derive(Default)]
pub(super) struct Running {
    /// The one that the settings or the script have started.
    pub own: Option<Arc<Session>>,
    /// The one that `prof attach` has started. The script's own come and go beside it.
    pub attached: Option<Arc<Session>>,
    /// How many have started while none was running.
    epoch: u64,
}

/// Picks one of the two.
pub(super) type Which = fn(&mut Running) -> &mut Option<Arc<Session>>;
pub(super) const OWN: Which = |running| &mut running.own;
pub(super) const ATTACHED: Which = |running| &mut running.attached;

prof_zend::per_thread!(pub(super) fn with_running: Running = Running { own: None, attached: None, epoch: 0 });

impl Running {
    #[inline]
    fn sessions(&self) -> impl Iterator<Item = &Arc<Session>> {
        self.own.iter().chain(&self.attached).filter(|session| !session.profile.is_finished())
    }
}

pub(super) fn put(which: Which, session: Arc<Session>) {
    with_running(|running| {
        let was_idle = running.sessions().next().is_none();
        running.epoch += u64::from(was_idle);
        *which(running) = Some(session);
    });
}

/// Runs `work` on the profile that is running, if one is: the request's own, or else the attached one.
#[inline]
pub fn with_session<R>(work: impl FnOnce(&Arc<Session>) -> Option<R>) -> Option<R> {
    with_running(|running| work(running.sessions().next()?))?
}

/// Runs `work` on each profile that is running.
#[inline]
pub fn for_each_session(mut work: impl FnMut(&Arc<Session>)) {
    with_running(|running| running.sessions().for_each(&mut work));
}

/// The profile that the settings or the script have started, if it is running.
pub fn own_session() -> Option<Arc<Session>> {
    with_running(|running| running.own.clone())?.filter(|session| !session.profile.is_finished())
}

/// `None` if nothing is profiled. Otherwise a number that stays the same for as long as something is, so that a hook can
/// tell whether it may have missed events since it last ran.
#[inline]
pub fn epoch() -> Option<u64> {
    with_running(|running| running.sessions().next().map(|_| running.epoch))?
}
