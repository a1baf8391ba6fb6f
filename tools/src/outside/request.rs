//! Which request a worker is serving, masked as the extension masks it.

use std::os::unix::ffi::OsStringExt;
use std::sync::LazyLock;

use prof_profile::Summary;
use prof_recorder::redact;
use prof_vm::memory;

use super::fpm;
use super::memory::{Look, View};
use super::roots::RequestRoots;
use super::worker::Worker;

const MAX_PATH: usize = 4096;
const MAX_ARGUMENTS: usize = 16;

static KEEP_PARAMS: LazyLock<Vec<u8>> = LazyLock::new(|| match std::env::var_os("PROF_KEEP_PARAMS") {
    Some(names) => names.into_vec(),
    None => redact::KEEP_PARAMS.to_bytes().to_vec(),
});
static HOST: LazyLock<String> =
    LazyLock::new(|| nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned());

/// A field of the SAPI's globals.
fn sapi_word(worker: &Worker, memory: View, offset: usize) -> usize {
    memory::word(memory, worker.php.globals.sapi.wrapping_add(offset)).unwrap_or(0)
}

pub fn describe(worker: &Worker) -> Summary {
    let (php, remote, look) = (&worker.php, worker.remote, Look::new(worker.remote, &worker.php.mapped));
    let word = |offset| sapi_word(worker, look.view(), offset);
    let is_method = |method: &Vec<u8>| method.len() <= 16 && method.iter().all(u8::is_ascii_uppercase);
    let method = remote.text(word(php.fields.method), 17).filter(is_method);
    let count = if php.is_command_line() { MAX_ARGUMENTS.min(word(php.fields.argc) as u32 as usize) } else { 0 };
    let argument = |index| remote.word(word(php.fields.argv).wrapping_add(index * size_of::<usize>()));
    let arguments = (0..count).map_while(|index| remote.text(argument(index)?, MAX_PATH));
    let memory_limit = memory::word::<i64>(look.view(), php.globals.core.wrapping_add(php.fields.memory_limit));
    Summary {
        pid: worker.process.pid as u32,
        host: HOST.clone(),
        php_version: php.version.clone(),
        sapi: php.sapi.clone(),
        script: remote.text(word(php.fields.script), MAX_PATH).unwrap_or_default(),
        command: redact::subcommand(arguments).unwrap_or_default(),
        method: String::from_utf8(method.unwrap_or_default()).unwrap_or_default(),
        url: url(worker, look.view()),
        memory_limit: memory_limit.and_then(|limit| limit.try_into().ok()).unwrap_or(0),
        ..Summary::default()
    }
}

/// Empty on the command line.
pub fn url(worker: &Worker, memory: View) -> Vec<u8> {
    let (php, word) = (&worker.php, |offset| sapi_word(worker, memory, offset));
    let (method, text) = (word(php.fields.method), |address| worker.remote.text(address, redact::MAX_TEXT));
    let from_fastcgi = || {
        php.sapi.ends_with("-fcgi").then_some(())?;
        text(fpm::request_uri(memory, word(php.fields.server_context), method)?)
    };
    // After a rewrite, only this has the path that the client asked for.
    let from_script = || RequestRoots { php, memory }.server_variable(b"REQUEST_URI");
    let from_sapi = || {
        let path = text(word(php.fields.uri))?;
        let query = text(word(php.fields.query)).filter(|query| !query.is_empty() && !path.contains(&b'?'));
        Some(query.map(|query| [&*path, &query].join(&b'?')).unwrap_or(path))
    };
    let target = (method != 0).then(|| from_fastcgi().or_else(from_script).or_else(from_sapi)).flatten();
    target.map(|target| redact::request_url(&target, &KEEP_PARAMS)).unwrap_or_default()
}
