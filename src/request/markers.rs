//! Opens and closes markers in every profile that is running.

use prof_recorder::{Frames, MarkerId, Opening};

use super::running::{epoch, for_each_session};
pub use crate::session::sampling::Closing;

prof_zend::per_thread!(fn with_serial: u64 = 0);

/// Opens a marker with one or two frames, outermost first, on the running frame. Their names must hold no secret. Gives
/// `None` if nothing is profiled.
#[inline]
pub fn open(frames: Frames) -> Option<MarkerId> {
    open_as(Opening { frames, others: &[], is_counted: true })
}

#[inline]
pub fn open_as(opening: Opening) -> Option<MarkerId> {
    epoch()?;
    let serial = with_serial(|serial| std::mem::replace(serial, *serial + 1))?;
    let id = MarkerId { anchor: prof_zend::current_stack().next().map_or(0, |(frame, _)| frame.address()), serial };
    for_each_session(|session| session.mode.open_marker(&session.profile, id, opening));
    Some(id)
}

/// Closes a marker, which may be one of an earlier profile.
pub fn close(id: MarkerId, closing: Closing) {
    for_each_session(|session| session.mode.close_marker(&session.profile, id, closing));
}
