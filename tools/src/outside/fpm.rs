//! What FastCGI and FPM know of a request. No installed header declares their structures, so each read checks itself.

use std::time::Duration;

use nix::time::ClockId;

use super::interpreter::Interpreter;
use super::remote::{Remote, word_at};
use crate::process::Process;

/// A `fcgi_request` has its list of parameters here, and each `fcgi_hash_bucket` its name, its value and the next.
const PARAMETERS: usize = 9320;
const NAME: usize = 8;
const VALUE: usize = 24;
const NEXT: usize = 40;
const MAX_PARAMETERS: usize = 256;

/// A `fpm_scoreboard_proc_s` has these.
const IS_USED: usize = 16;
const STARTED: usize = 24;
const PID: usize = 32;
const ACCEPTED: usize = 56;
/// Larger shared mappings are caches.
const MAX_SCOREBOARD: usize = 8 << 20;

/// The address of the value of `REQUEST_URI`, given those of the FastCGI request and of the method that PHP has taken
/// from it. PHP's own idea of the URI is only the script's name.
pub fn request_uri(memory: impl prof_vm::Memory, request: usize, method: usize) -> Option<usize> {
    let word = |address: usize, offset| prof_vm::memory::word::<usize>(memory, address.wrapping_add(offset));
    let next = |&bucket: &usize| word(bucket, NEXT).filter(|&next| next != 0);
    let buckets = Vec::from_iter(std::iter::successors(word(request, PARAMETERS), next).take(MAX_PARAMETERS));
    buckets.iter().find(|&&bucket| word(bucket, VALUE) == Some(method))?;
    let is_wanted = |name: usize| {
        let byte = |at| prof_vm::memory::word::<u8>(memory, name.wrapping_add(at));
        b"REQUEST_URI\0".iter().enumerate().all(|(at, &wanted)| byte(at) == Some(wanted))
    };
    word(*buckets.iter().find(|&&bucket| word(bucket, NAME).is_some_and(is_wanted))?, VALUE)
}

/// Where a worker tells FPM's master when it accepted its request.
pub struct ScoreboardSlot {
    address: usize,
    /// When the monotonic clock was at 0, counted from 1970.
    boot: Duration,
}

impl ScoreboardSlot {
    pub fn of(process: &Process, php: &Interpreter) -> Option<Self> {
        (php.sapi == "fpm-fcgi").then_some(())?;
        let [now, uptime] = [ClockId::CLOCK_REALTIME, ClockId::CLOCK_MONOTONIC].map(|clock| clock.now().ok());
        let (now, pid) = (Duration::from(now?), process.own_pid());
        let is_slot = |bytes: &[u8]| {
            word_at(bytes, PID) as u32 == pid
                && word_at(bytes, IS_USED) as u32 == 1
                && (1 << 30..=now.as_secs()).contains(&(word_at(bytes, STARTED) as u64))
        };
        let ranges = php.mapped.shared.borrow().ranges.clone();
        let address =
            ranges.into_iter().filter(|range| range.len() <= MAX_SCOREBOARD).take(1024).find_map(|range| {
                let bytes = Remote(process.pid).bytes(range.start, range.len()).ok()?;
                Some(range.start + (0..bytes.len()).step_by(size_of::<usize>()).find(|&at| is_slot(&bytes[at..]))?)
            })?;
        Some(Self { address: address + ACCEPTED, boot: now.checked_sub(uptime?.into())? })
    }

    /// That of a `timeval`.
    pub fn address(&self) -> usize {
        self.address
    }

    /// In nanoseconds since 1970, given the bytes at [`Self::address`].
    pub fn began_ns(&self, timeval: &[u8]) -> u64 {
        let [seconds, micros] = [0, 8].map(|at| u64::from(word_at(timeval, at) as u32));
        (self.boot + Duration::from_secs(seconds) + Duration::from_micros(micros)).as_nanos() as u64
    }
}
