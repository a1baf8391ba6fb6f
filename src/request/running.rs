//! The profiles that are running on one of PHP's threads.

use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::session::{Session, SharedTicks};

#[derive(Default)]
pub(super) struct Running {
    /// The one that the settings or the script have started.
    pub own: Option<Arc<Session>>,
    /// The one that `prof attach` has started. The script's own come and go beside it.
    pub attached: Option<Arc<Session>>,
    /// The one that follows the running fiber, and its number.
    pub follower: Option<Arc<Session>>,
    pub follower_id: u64,
    /// Those that follow other fibers, by their numbers, and the last number that was given out.
    pub paused: FxHashMap<u64, Arc<Session>>,
    pub last_follower: u64,
    /// The ticks of all those, while there are any.
    pub shared_ticks: Option<Arc<SharedTicks>>,
    /// How many have started while none was running.
    epoch: u64,
}

/// Picks one of the three.
pub(super) type Which = fn(&mut Running) -> &mut Option<Arc<Session>>;
pub(super) const OWN: Which = |running| &mut running.own;
pub(super) const ATTACHED: Which = |running| &mut running.attached;
pub(super) const FOLLOWER: Which = |running| &mut running.follower;

prof_zend::per_thread! {
    pub(super) fn with_running: Running = Running {
        own: None,
        attached: None,
        follower: None,
        follower_id: 0,
        paused: FxHashMap::with_hasher(FxBuildHasher),
        last_follower: 0,
        shared_ticks: None,
        epoch: 0,
    }
}

impl Running {
    /// Those that see what is running now.
    #[inline]
    pub fn sessions(&self) -> impl Iterator<Item = &Arc<Session>> {
        let all = [&self.follower, &self.own, &self.attached].into_iter().flatten();
        all.filter(|session| !session.profile.is_finished())
    }

    /// Those that see the whole thread.
    #[inline]
    pub fn whole(&self) -> impl Iterator<Item = &Arc<Session>> {
        [&self.own, &self.attached].into_iter().flatten().filter(|session| !session.profile.is_finished())
    }

    /// Whether any profile follows some fibers.
    #[inline]
    pub fn follows(&self) -> bool {
        self.shared_ticks.is_some()
    }

    #[inline]
    fn is_idle(&self) -> bool {
        self.sessions().next().is_none() && self.paused.is_empty()
    }
}

pub(super) fn put(which: Which, session: Arc<Session>) {
    with_running(|running| {
        running.epoch += u64::from(running.is_idle());
        *which(running) = Some(session);
    });
}

/// Runs `work` on the profile that is running, if one is: the running fiber's, the request's own, or the attached one.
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

/// The profile that follows the running fiber, if one does.
pub fn follower() -> Option<Arc<Session>> {
    with_running(|running| running.follower.clone())?
}

/// `None` if nothing is profiled. Otherwise a number that stays the same for as long as something is, so that a hook can
/// tell whether it may have missed events since it last ran.
#[inline]
pub fn epoch() -> Option<u64> {
    with_running(|running| (!running.is_idle()).then_some(running.epoch))?
}
