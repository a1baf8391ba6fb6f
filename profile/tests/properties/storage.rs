//! What is recorded is what is read, however it reached the file.

use prof_profile::{Label, Profile, State, Summary, read};
use proptest::prelude::*;

use crate::model::{Content, Step, file_of, record, steps, write, write_unfinished};

proptest! {
    #![proptest_config(crate::cases(200))]

    #[test]
    fn any_split_into_batches_reads_back_as_recorded(steps in steps(60)) {
        let expected = Content::expected(&steps);
        prop_assert_eq!(&Content::of_file(&file_of(&steps)), &expected);
        prop_assert_eq!(&Content::of_file(&write_unfinished(&record(&steps)).0), &expected);
        let unsplit: Vec<_> = steps.into_iter().filter(|step| !matches!(step, Step::EndBatch)).collect();
        prop_assert_eq!(&Content::of_file(&file_of(&unsplit)), &expected);
    }

    #[test]
    fn both_readers_give_the_last_summary(
        steps in steps(10), script: Vec<u8>, key: Vec<u8>, value: Vec<u8>, status: Option<i32>, duration_ns: u64,
    ) {
        let summary = Summary { script, labels: vec![Label { key, value }], status, duration_ns, ..Summary::default() };
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, write(summary.clone(), &record(&steps)).0)?;
        let expected = (Summary { id: "test".into(), finished: true, ..summary }, State::Finished);
        let recording = read::open(file.path())?;
        prop_assert_eq!(&(recording.summary, recording.state), &expected);
        prop_assert_eq!(&read::summary(file.path())?, &expected);
    }

    #[test]
    fn merging_adds_values_and_keeps_each_runs_samples(first in steps(30), second in steps(30)) {
        let mut profile = Profile::from(read::from_bytes(&file_of(&first))?);
        profile.add(read::from_bytes(&file_of(&second))?);

        let (mut expected, more) = (Content::expected(&first), Content::expected(&second));
        more.values.into_iter().for_each(|((stack, metric), amount)| expected.add(stack, metric, amount));
        expected.samples.extend(more.samples);
        prop_assert_eq!(Content::of(&profile), expected);
    }
}

proptest! {
    #![proptest_config(crate::cases(30))]

    #[test]
    fn compaction_shrinks_the_file_and_changes_nothing(early in steps(60), late in steps(60)) {
        let steps = [early, vec![Step::EndBatch; 8], late].concat();
        // A large summary fills the file within a few chunks.
        let (file, lengths) = write(Summary { url: vec![b'x'; 100_000], ..Summary::default() }, &record(&steps));
        prop_assert!(!lengths.is_sorted(), "never compacted: {lengths:?}");
        prop_assert!(file.len() < 1_000_000);
        prop_assert_eq!(Content::of_file(&file), Content::expected(&steps));
    }
}
