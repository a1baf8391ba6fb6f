//! Looks for the endpoint when the application sets a header. By then it has chosen a route, and it still has the objects
//! that say which. They may be gone when PHP sends the headers.

use prof_zend::builtins::{self, Around};
use prof_zend::{Call, RequestRoots, Return};

use crate::request::for_each_session;

struct Hooks;

impl builtins::Hooks for Hooks {
    type Token = ();

    fn enter(_: usize, _: Call) -> Around<()> {
        for_each_session(|session| {
            session
                .profile
                .state()
                .into_iter()
                .for_each(|mut state| state.recorder.find_endpoint(&RequestRoots, false));
        });
        Around::Nothing
    }

    fn leave(_: usize, (): (), _: Call, _: Option<Return>) {}
}

/// Only for use at startup.
pub fn hook() {
    builtins::wrap::<Hooks>(["header"].into_iter());
}
