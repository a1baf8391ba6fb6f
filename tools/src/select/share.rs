//! Bounding the time and memory that a merge takes, without favouring any sort of request.

use std::fs;

use super::Source;
use crate::text;

/// Reading this much takes about a second, and a comparison of twice as much takes 200 MB.
const MAX_BYTES: u64 = 24 << 20;
/// Opening a file costs as much as reading this many bytes of it.
const BYTES_PER_FILE: u64 = 4 << 10;

/// All of some files or, if they are very many, a random share of them.
pub struct FairShare {
    pub sources: Vec<Source>,
    /// A sentence that says so, if some were left out.
    pub note: Option<String>,
}

impl FairShare {
    pub fn of(sources: Vec<Source>) -> Self {
        Self::within(sources, MAX_BYTES)
    }

    /// Each file has the same chance, whole or rolled up, so means per request stay true. The draw follows from a
    /// file's name, so that it stays the same as more files arrive.
    fn within(mut sources: Vec<Source>, max_bytes: u64) -> Self {
        /// A few large files are all read.
        const ALWAYS_READ: u64 = 200;
        let cost = |source: &Source| BYTES_PER_FILE + fs::metadata(&source.path).map_or(0, |metadata| metadata.len());
        let all = sources.len() as u64;
        let one_in = sources.iter().map(cost).sum::<u64>().div_ceil(max_bytes).min(all / ALWAYS_READ);
        if one_in <= 1 {
            return Self { sources, note: None };
        }
        let draw = |source: &Source| crc32fast::hash(source.path.file_name().unwrap_or_default().as_encoded_bytes());
        sources.retain(|source| u64::from(draw(source)).is_multiple_of(one_in));
        let (kept, all) = (text::count(sources.len() as u64), text::count(all));
        let note =
            format!("The stacks are those of {kept} of the {all} files, drawn at random. A shorter time has all.");
        Self { sources, note: Some(note) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_spread_over_all_the_files() {
        let sources = Vec::from_iter((0..10_000).map(|n| Source::found(format!("missing/{n:05}.prof").into())));
        assert!(FairShare::within(sources.clone(), 10_000 * BYTES_PER_FILE).note.is_none());
        let share = FairShare::within(sources, 1000 * BYTES_PER_FILE);
        let early = share.sources.iter().filter(|source| source.to_string().as_str() < "missing/05").count();
        // 500 are expected in each half, give or take 21.
        assert!([early, share.sources.len() - early].iter().all(|half| half.abs_diff(500) < 80), "{early}");
        assert!(share.note.unwrap().contains("of the 10,000 files"));
    }
}
