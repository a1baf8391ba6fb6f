//! The stamps of source files, which tell a reader whether a file is still the one that ran.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::{SystemTime, UNIX_EPOCH};

use prof_profile::{SourceFile, Stamp};
use prof_recorder::make_room;
use rustc_hash::FxHashMap;

/// A file as it was at one moment, in nanoseconds since 1970.
struct Seen {
    stamp: Option<Stamp>,
    at_ns: u64,
}

/// A file is looked at once for each time that it is compiled. So code that opcache keeps costs no system call.
#[derive(Default)]
pub struct Stamps(FxHashMap<Vec<u8>, Seen>);

impl Stamps {
    /// A file that has changed since it was compiled gets no stamp.
    pub fn fill_in(&mut self, file: &mut SourceFile, compiled_ns: u64) {
        if !file.path.starts_with(b"/") {
            return;
        }
        let stamp = match self.0.get(&file.path).filter(|seen| seen.at_ns >= compiled_ns) {
            Some(seen) => seen.stamp,
            None => {
                let at_ns = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
                let stamp = std::fs::metadata(OsStr::from_bytes(&file.path)).ok().and_then(|it| Stamp::of(&it));
                make_room(&mut self.0).insert(file.path.clone(), Seen { stamp, at_ns });
                stamp
            }
        };
        file.stamp = stamp.filter(|stamp| stamp.modified_ns <= compiled_ns);
    }
}
