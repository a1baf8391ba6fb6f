//! The stamps of source files, which tell a reader whether a file is still the one that ran.
//!
//! Where this process has compiled a file, the checksum is that of the code which the compiler read. That holds for a
//! file in a phar too, and differs from the file's if a stream wrapper has rewritten it. Any other file is read.

use std::ffi::OsStr;
use std::fs;
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::sync::Mutex;
use std::time::{SystemTime, UNIX_EPOCH};

use prof_profile::{SourceFile, Stamp};
use prof_recorder::make_room;
use rustc_hash::FxHashMap;

use crate::per_process::{PerProcess, lock};

/// A larger file is judged by its time of change, unless it was seen being compiled.
const MAX_READ: u64 = 8 << 20;

/// The last version of a file that this process has compiled.
#[derive(Clone)]
struct Compiled {
    stamp: Stamp,
    /// From the start of its first compilation to the end of its last, in nanoseconds since 1970.
    during_ns: RangeInclusive<u64>,
}

static COMPILED: PerProcess<Mutex<FxHashMap<Vec<u8>, Compiled>>> = PerProcess::new();

/// For PHP's thread, when the compiler has finished a file that it began at `began_ns`.
pub fn note_compiled(path: &[u8], code: &[u8], began_ns: u64) {
    let (stamp, ended_ns) = (Stamp::default().of_content(code), now_ns());
    let mut compiled = lock(COMPILED.get());
    let same = compiled.get(path).filter(|known| known.stamp == stamp);
    let during_ns = same.map_or(began_ns, |known| *known.during_ns.start())..=ended_ns;
    make_room(&mut compiled).insert(path.to_vec(), Compiled { stamp, during_ns });
}

/// A file as it was at one moment, in nanoseconds since 1970.
struct Seen {
    stamp: Option<Stamp>,
    at_ns: u64,
}

/// A file is looked at once for each time that it is compiled. So code that opcache keeps costs no system call.
#[derive(Default)]
pub struct Stamps(FxHashMap<Vec<u8>, Seen>);

impl Stamps {
    /// A file gets no stamp if it has changed since it was compiled, and what the compiler read is not known.
    pub fn fill_in(&mut self, file: &mut SourceFile, compiled_ns: u64) {
        let compiled = lock(COMPILED.get()).get(&file.path).filter(|it| it.during_ns.contains(&compiled_ns)).cloned();
        let on_disk = self.look_at(&file.path, compiled_ns, compiled.is_none());
        let on_disk = on_disk.filter(|stamp| stamp.modified_ns <= compiled_ns);
        let modified_ns = on_disk.map_or(0, |stamp| stamp.modified_ns);
        file.stamp = compiled.map(|it| Stamp { modified_ns, ..it.stamp }).or(on_disk);
    }

    fn look_at(&mut self, path: &[u8], compiled_ns: u64, reads: bool) -> Option<Stamp> {
        if !path.starts_with(b"/") {
            return None;
        } else if let Some(seen) = self.0.get(path).filter(|seen| seen.at_ns >= compiled_ns) {
            return seen.stamp;
        }
        let (at_ns, name) = (now_ns(), OsStr::from_bytes(path));
        let stat = || Stamp::of(&fs::metadata(name).ok().filter(fs::Metadata::is_file)?);
        let stamp = stat().and_then(|stamp| {
            let earlier = self.0.get(path).and_then(|seen| seen.stamp).filter(|it| it.checksum.is_some());
            if let Some(same) = earlier.filter(|it| (it.size, it.modified_ns) == (stamp.size, stamp.modified_ns)) {
                return Some(same);
            }
            match (reads && stamp.size <= MAX_READ).then(|| fs::read(name)) {
                Some(Ok(code)) => (stat() == Some(stamp)).then(|| stamp.of_content(&code)),
                _ => Some(stamp),
            }
        });
        make_room(&mut self.0).insert(path.to_vec(), Seen { stamp, at_ns });
        stamp
    }
}

fn now_ns() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}
