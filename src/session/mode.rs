//! What a mode is to the rest of the extension. Each has one module in `modes`, and nothing else knows it.

use std::sync::Arc;

use prof_profile::{NodeId, Summary};
use prof_recorder::{Clocks, MarkerId, Opening, Recorder};
use prof_vm::Frame;
use prof_zend::fibers::Switch;
use prof_zend::{Live, RequestView};

use super::pace::Pace;
use super::running::{ModeData, RunningProfile, State};
use super::sampling::{self, Closing};
use crate::settings::Settings;
use crate::snapshot::Origins;

/// Who starts a profile, and when.
#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    /// The settings or a key, before the request has compiled anything.
    Request,
    /// `Prof\start()`.
    Script,
    /// `Prof\start()`, for the running fiber and those that it starts.
    Fiber,
    /// A forked child goes on with its parent's mode.
    Fork,
    /// `prof attach`.
    Outside,
}

/// A switch of fibers that is about to happen.
#[derive(Clone, Copy)]
pub struct Switching<'a> {
    pub switch: &'a Switch,
    /// Numbers that no other living fiber has.
    pub from: usize,
    pub to: usize,
    /// The innermost frame of the fiber that runs next, if that is known.
    pub next: Option<Frame<Live>>,
}

/// The defaults are those of plain sampling. A method is for PHP's thread unless it says otherwise.
pub trait Mode: Sync {
    /// How settings and files name it.
    fn id(&self) -> prof_profile::Mode;

    // The process and the request, whether or not anything is profiled.

    /// For MINIT. It is told whether the settings name this mode at that time.
    fn startup(&self, _is_chosen: bool) {}
    /// After every extension has started, and before opcache looks at the hooks.
    fn post_startup(&self, _is_chosen: bool) {}
    /// When none of a request's code is left.
    fn after_request(&self) {}
    /// The row for `phpinfo()` that says which hooks it has.
    fn hooks(&self) -> Option<(&'static str, &'static str)> {
        None
    }

    // One profile's start and end.

    /// Why it can never be started in this way, as the end of a sentence. For any thread.
    fn refusal(&self, _start: Start) -> Option<&'static str> {
        None
    }
    /// Whether it can start from outside only if PHP's thread is interrupted. For any thread.
    fn needs_interrupt(&self) -> bool {
        false
    }
    /// Readies this request, and may add to its `facts`. The error is a sentence without its end.
    fn prepare(&self, _start: Start, _facts: &mut Summary) -> Result<(), &'static str> {
        Ok(())
    }
    /// Sets the recorder up, just before the profile's time begins. `None` if memory is short. For any thread.
    fn new_data(&self, _recorder: &mut Recorder) -> Option<ModeData> {
        Some(Box::new(()))
    }
    /// Installs its hooks.
    fn start(&self, _profile: &Arc<RunningProfile>, _settings: &Settings, _pace: &Pace) {}
    /// Removes them. The profile may have finished already.
    fn stop(&self, _profile: &Arc<RunningProfile>) {}
    /// For a forked child, which must not free, or lock, what it shares with its parent.
    fn abandon(&self) {}

    // While it runs.

    /// Whether its times come from ticks. If not, ticks make only the timeline. For any thread.
    fn is_sampled(&self) -> bool {
        true
    }
    /// For the ticker.
    fn tick(&self, profile: &RunningProfile, request: &RequestView, state: &mut State, now: Clocks) {
        sampling::tick(profile, request, state, now);
    }
    /// Gives the pending ticks to their stacks.
    fn attribute_ticks(&self, profile: &RunningProfile) {
        sampling::attribute_ticks(profile);
    }
    /// A marker with one or two frames opens on the running frame.
    fn open_marker(&self, profile: &RunningProfile, id: MarkerId, opening: Opening) {
        sampling::open_marker(profile, id, opening);
    }
    /// The marker may be one that opened before this profile began.
    fn close_marker(&self, profile: &RunningProfile, id: MarkerId, closing: Closing) {
        sampling::close_marker(profile, id, closing);
    }
    /// Whether its profile gets a snapshot of the heap at its end.
    fn ends_with_snapshot(&self) -> bool {
        false
    }
    /// The lines that allocated the blocks which are in use, if it knows any.
    fn origins(&self, _profile: &Arc<RunningProfile>) -> Option<Origins> {
        None
    }
    /// Another stack is about to run.
    fn switch(&self, _switching: &Switching) {}
    /// The node of a suspended stack, given its innermost frame.
    fn node_of(&self, profile: &RunningProfile, top: Frame<Live>) -> Option<NodeId> {
        Some(profile.state()?.recorder.node_of(|| top.stack(), false))
    }
    /// For a profile that follows some fibers: whether one of them runs from now on.
    fn set_running(&self, _profile: &Arc<RunningProfile>, _is_running: bool) {}
    /// The script has died of a fatal error.
    fn died(&self, _state: &mut State) {}
    /// Brings its data into the recorder, before a batch is cut. For any thread.
    fn flush(&self, _state: &mut State) {}
    /// The profile has ended. Gives the bytes that its data holds. For any thread.
    fn end(&self, _state: &mut State) -> usize {
        0
    }
}
