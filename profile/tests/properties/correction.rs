//! Taking the tracer's cost out of a trace.

use prof_profile::{Function, Kind, Metric, NodeId, Profile, ProfileBuilder, Summary, read};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::model::write;

/// Each node's parent among those before it, its time and its calls. The first node is the script.
type Tree = Vec<(Index, u64, u64)>;

fn trees(most_ns: u64, most_calls: u64) -> impl Strategy<Value = Tree> {
    vec((any::<Index>(), prop_oneof![Just(0), 0..=most_ns], 0..=most_calls), 1..40)
}

fn corrected(tree: &Tree, call_cost_ps: u64) -> Profile {
    let mut recorder = ProfileBuilder::new(&[Metric::Wall, Metric::Calls]);
    for (at, (parent, wall_ns, calls)) in tree.iter().enumerate() {
        let parent = (at > 0).then(|| NodeId(parent.index(at) as u32));
        let function = recorder.stacks.function(Function::named(Kind::User, at.to_string()));
        let node = recorder.stacks.call(parent, function, 0);
        recorder.set(Metric::Wall, node, *wall_ns);
        recorder.set(Metric::Calls, node, if at == 0 { 0 } else { *calls });
    }
    let (file, _) = write(Summary { call_cost_ps, ..Summary::default() }, &[recorder.take_batch()]);
    read::from_bytes(&file).unwrap().into()
}

proptest! {
    #![proptest_config(crate::cases(300))]

    #[test]
    fn no_time_grows_or_wraps_below_zero(
        tree in prop_oneof![trees(1_000_000, 1000), trees(u64::MAX, u64::MAX)],
        cost in prop_oneof![0..100_000u64, any::<u64>()],
    ) {
        let profile = corrected(&tree, cost);
        let mut removed = 0u64;
        for (&after, &(_, before, _)) in profile.values(Metric::Wall).unwrap().iter().zip(&tree) {
            prop_assert!(after <= before);
            removed = removed.saturating_add(before - after);
        }
        prop_assert_eq!(profile.runs[0].correction_ns, removed);
    }

    #[test]
    fn the_whole_cost_goes_as_far_as_there_is_time_to_pay_it(tree in trees(1_000_000, 1000), cost in 0..1_000_000u64) {
        let total: u64 = tree.iter().map(|node| node.1).sum();
        let owed = tree[1..].iter().map(|node| node.2).sum::<u64>() * cost / 1000;
        let removed = corrected(&tree, cost).runs[0].correction_ns;
        // Each node is rounded to a nanosecond.
        prop_assert!(removed.abs_diff(owed.min(total)) <= tree.len() as u64, "{removed} of {owed} from {total}");
    }
}
