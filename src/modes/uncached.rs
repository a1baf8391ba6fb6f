//! Hooking one request of a server whose other requests stay as they are.

use prof_profile::Summary;
use prof_zend::{ini, request};

/// Makes this request compile all its code anew, and says whether it could. The compiler builds hooks into what it
/// makes, and such code must not reach a cache that other requests read. With threads, hooks cannot be for one request.
pub fn compile_afresh(facts: &mut Summary) -> bool {
    let had_opcache = request::has_opcache();
    let can = !prof_zend::IS_THREADED && ini::set_for_request(c"opcache.enable", c"0");
    if can {
        (facts.optimized, facts.compiled_afresh) = (false, had_opcache);
    }
    can
}
