//! Lets an HTTP client that knows the key ask for a profile of its request.

use std::ffi::CStr;

use percent_encoding::percent_decode;
use prof_profile::Mode;
use prof_zend::request;
use subtle::ConstantTimeEq;

use super::{KEY, Time, parse};
use crate::log;

const MIN_LEN: usize = 16;

/// What a client that knows the key has asked for.
pub struct Keyed {
    pub mode: Option<Mode>,
}

/// `None` unless this request carries the key.
pub fn key_of_request() -> Option<Keyed> {
    let key = KEY.text(Time::Request)?;
    if key.len() < MIN_LEN {
        log::line(format!("prof.key is too short, so it is not used: choose {MIN_LEN} characters or more"));
        return None;
    }
    request::method()?;
    sent(c"HTTP_X_PROF_KEY", b"prof_key").find(|sent| sent.ct_eq(&key).into())?;
    // What the client sent is not repeated: it could be the key.
    let refuse = |forms| log::line(format!("X-Prof-Mode or prof_mode names no mode and is ignored: use {forms}"));
    let mode = sent(c"HTTP_X_PROF_MODE", b"prof_mode").next().and_then(|mode| parse::mode(&mode).map_err(refuse).ok());
    Some(Keyed { mode })
}

/// The values of a header and then a cookie, of those that are there.
fn sent(header: &CStr, cookie: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let cookie = request::cookies().and_then(|cookies| {
        let mut pairs = cookies.split(|&byte| byte == b';').map(<[u8]>::trim_ascii);
        Some(percent_decode(pairs.find_map(|pair| pair.strip_prefix(cookie)?.strip_prefix(b"="))?).collect())
    });
    request::server_variable(header).into_iter().chain(cookie).filter(|value| !value.is_empty())
}
