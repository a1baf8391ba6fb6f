//! A damaged file never passes for a sound one.

use prof_profile::State;
use prof_profile::read::{self, Error};
use proptest::prelude::*;

use crate::model::{Content, Step, record, steps, write_unfinished};

proptest! {
    #![proptest_config(crate::cases(20))]

    #[test]
    fn every_truncation_gives_the_whole_chunks_before_it_and_says_so(steps in steps(20)) {
        let (file, chunk_ends) = write_unfinished(&record(&steps));
        let batch_ends: Vec<_> = (0..steps.len()).filter(|&at| matches!(steps[at], Step::EndBatch)).collect();
        prop_assert!(matches!(read::from_bytes(&[]), Err(Error::Empty)));
        for len in 1..file.len() {
            let result = read::from_bytes(&file[..len]);
            let Some(last_chunk) = chunk_ends.iter().rposition(|&end| end <= len) else {
                prop_assert!(matches!(result, Err(Error::Cut)), "cut at {len}");
                continue;
            };
            let recording = result?;
            prop_assert_eq!(recording.state, if chunk_ends[last_chunk] == len { State::Unfinished } else { State::Cut });
            prop_assert_eq!(Content::of(&recording.into()), Content::expected(&steps[..batch_ends[last_chunk]]));
        }
    }

    #[test]
    fn every_flipped_bit_is_reported_with_its_cause(steps in steps(20)) {
        let mut file = write_unfinished(&record(&steps)).0;
        for (at, bit) in (0..file.len()).flat_map(|at| (0..8).map(move |bit| (at, 1 << bit))) {
            file[at] ^= bit;
            let named = match read::from_bytes(&file) {
                Err(Error::Foreign) => at < 8,
                Err(Error::Version(_)) => (8..12).contains(&at),
                Err(Error::Corrupt { offset, .. }) => (12..=at).contains(&(offset as usize)),
                _ => false,
            };
            prop_assert!(named, "bit {bit:#x} of byte {at}");
            file[at] ^= bit;
        }
    }
}
