//! Makes sure of a text that was read from a frame while PHP ran on.
//!
//! The call may have returned before its string was read, and that memory may then hold any other string of the
//! program's, a secret too. So a new text counts only if the call stays on the stack while it is read again and again.
//!
//! A loop may be back at the same call for the next look. But the call and the other string are never there together,
//! so a look at two random moments finds both with a chance of one in four at most. A text takes one more look each
//! time that its failures double, which keeps the sum of all its chances near one in a million.

use std::hash::BuildHasher;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use prof_vm::{CheckedReader, Frame, Memory};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::caches::make_room;

const LOOKS: u32 = 10;
/// A call is looked for among this many frames. Through stale memory a walk could go round in a ring.
const MAX_DEPTH: usize = 1 << 16;

#[derive(Clone, Copy)]
enum Standing {
    Sure,
    Attempts(u32),
}

/// By the hash of each text.
#[derive(Default)]
pub struct Confirmed(Mutex<FxHashMap<u64, Standing>>);

impl Confirmed {
    /// Whether a text that `read` has made of a frame may be stored.
    pub fn has<M: Memory>(
        &self,
        text: &[u8],
        frame: Frame<M>,
        read: impl Fn(Frame<&CheckedReader>) -> Option<Vec<u8>>,
    ) -> bool {
        let (hash, texts) = (FxBuildHasher.hash_one(text), || self.0.lock().unwrap_or_else(PoisonError::into_inner));
        let attempt = match texts().get(&hash) {
            Some(Standing::Sure) => return true,
            Some(Standing::Attempts(attempts)) => attempts.saturating_add(1),
            None => 1,
        };
        let call = (frame.address(), frame.function_address());
        let mut random = fastrand::Rng::with_seed(hash ^ u64::from(attempt));
        let mut look = || {
            let reader = CheckedReader::afresh(frame.memory())?;
            pause(&mut random);
            let is_it = |it: &Frame<_>| (it.address(), it.function_address()) == call;
            let found = reader.stack()?.take(MAX_DEPTH).map(|(frame, _)| frame).find(is_it)?;
            pause(&mut random);
            read(found)
        };
        let is_sure = (0..LOOKS + attempt.ilog2()).all(|_| look().is_some_and(|again| again == text));
        make_room(&mut texts()).insert(hash, if is_sure { Standing::Sure } else { Standing::Attempts(attempt) });
        is_sure
    }
}

/// For up to 4 µs, and often far less, so that no loop can keep step.
fn pause(random: &mut fastrand::Rng) {
    let longest = 512 << random.u8(..4);
    let until = Instant::now() + Duration::from_nanos(random.u64(..longest));
    while Instant::now() < until {
        std::hint::spin_loop();
    }
}
