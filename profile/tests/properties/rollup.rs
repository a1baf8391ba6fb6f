use std::collections::{BTreeMap, BTreeSet};

use prof_profile::rollup::{MAX_ENDPOINTS, Rollup};
use prof_profile::{
    Batch, Function, Groups, Kind, Label, Metric, Profile, ProfileBuilder, Recording, Summary, endpoint, read,
};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::cases;
use crate::model::{self, Content, Step};

fn request(path: &str, duration_ns: u64, status: i32) -> Summary {
    let (method, url) = ("GET".into(), path.into());
    Summary { method, url, duration_ns, status: Some(status), queries: Some(3), ..Summary::default() }
}

fn stored(rollup: Rollup) -> Recording {
    let (summary, batch) = rollup.finish("test".into(), 1);
    read::from_bytes(&model::write(summary, &[batch]).0).unwrap()
}

proptest! {
    #![proptest_config(cases(60))]

    #[test]
    fn an_endpoint_of_a_roll_up_is_the_sum_of_its_requests(requests in vec((any::<bool>(), model::steps(8)), 1..80)) {
        let (mut rollup, mut expected, mut count) = (Rollup::default(), Content::default(), 0);
        for ((is_wanted, mut steps), duration_ns) in requests.into_iter().zip((1..).map(|n: u64| n * 7919 % 101)) {
            steps.retain(|step| !matches!(step, Step::EndBatch));
            let summary = request(if is_wanted { "/wanted" } else { "/other" }, duration_ns, 200);
            rollup.add(summary, model::record(&steps).remove(0)).unwrap();
            if is_wanted {
                count += 1;
                let values = Content::expected(&steps).values;
                values.into_iter().for_each(|((stack, metric), value)| expected.add(stack, metric, value));
            }
        }
        let mut recording = stored(rollup);
        recording.retain_groups(|group| group.endpoint() == "GET /wanted");
        prop_assert_eq!(recording.summary.requests(), count);
        let mut profile = Profile::default();
        let lots = profile.add_by_lot(recording);
        prop_assert_eq!(lots.iter().map(|lot| lot.requests).sum::<u64>(), count);
        let mut found = Content::of(&profile);
        for (key, value) in found.values.iter_mut().filter(|((_, metric), _)| [Metric::Cpu, Metric::Waited].contains(metric)) {
            let exact = expected.values[key];
            prop_assert!(value.abs_diff(exact) <= exact / 15, "{exact} became {value}");
            *value = exact;
        }
        prop_assert_eq!(found, expected);
    }

    #[test]
    fn a_group_that_is_taken_out_has_its_own_stacks_and_no_others(requests in vec((0..4u8, model::steps(8)), 1..20)) {
        let filled = || {
            let mut rollup = Rollup::default();
            for (page, mut steps) in requests.clone() {
                steps.retain(|step| !matches!(step, Step::EndBatch));
                rollup.add(request(&format!("/page{page}"), 100, 200), model::record(&steps).remove(0)).unwrap();
            }
            stored(rollup)
        };
        let groups = Vec::from_iter(Groups::from(filled()).iter());
        prop_assert_eq!(groups.len(), filled().summary.groups.len());
        for group in groups {
            let mut expected = filled();
            expected.retain_groups(|other| other.endpoint == group.summary.endpoint);
            let [found, expected] = [group, expected].map(Profile::from);
            prop_assert_eq!(&found.runs[0].summary, &expected.runs[0].summary);
            prop_assert_eq!(Content::of(&found), Content::of(&expected));
            let used = BTreeSet::from_iter(found.stacks.nodes().iter().map(|node| node.frame.0));
            prop_assert_eq!(found.stacks.frames().len(), used.len());
        }
    }

    #[test]
    fn the_histogram_keeps_each_duration(mut durations in vec(1_000..100_000_000_000u64, 1..200)) {
        let mut rollup = Rollup::default();
        durations.iter().for_each(|&ns| rollup.add(request("/", ns, 200), Batch::default()).unwrap());
        let tally = stored(rollup).summary.groups.remove(0).tally.unwrap();
        let kept = Vec::from_iter(tally.durations().flat_map(|(ns, count)| std::iter::repeat_n(ns, count as usize)));
        durations.sort_unstable();
        prop_assert_eq!(kept.len(), durations.len());
        for (kept, real) in kept.into_iter().zip(durations) {
            prop_assert!(kept.abs_diff(real) * 250 <= real, "{real} became {kept}");
        }
    }
}

#[test]
fn rounded_times_keep_their_sum() {
    let mut rollup = Rollup::default();
    for n in 0..200 {
        let mut recorder = ProfileBuilder::default();
        let function = recorder.stacks.function(Function::named(Kind::Builtin, "md5"));
        let node = recorder.stacks.call(None, function, 0);
        // By itself, this would always be rounded down by 1.4%.
        recorder.add(Metric::Cpu, node, 1_063_500);
        rollup.add(Summary { endpoint: n.to_string(), ..Summary::default() }, recorder.take_batch()).unwrap();
    }
    let sum = Profile::from(stored(rollup)).values(Metric::Cpu).unwrap()[0];
    assert!(sum.abs_diff(200 * 1_063_500) < 1_063_500 / 15, "{sum}");
}

#[test]
fn like_groups_of_several_roll_ups_are_one_run() {
    let mut profile = Profile::default();
    for _ in 0..3 {
        let mut rollup = Rollup::default();
        for (path, status) in [("/a/1", 200), ("/a/2", 503), ("/a/3", 200), ("/b", 404)] {
            rollup.add(request(path, 10, status), Batch::default()).unwrap();
        }
        profile.add(stored(rollup));
    }
    let [a, b] = &profile.runs[..] else { panic!("{:?}", profile.runs) };
    let (a, b) = (&a.summary, &b.summary);
    assert_eq!((&*a.endpoint(), a.requests(), a.failures(), a.duration_ns), ("GET /a/{id}", 9, 3, 90));
    assert_eq!((&*b.endpoint(), b.requests(), b.failures(), b.queries), ("GET /b", 3, 0, Some(9)));
    assert_eq!(BTreeMap::from_iter(a.tally.as_ref().unwrap().statuses()), [(200, 6), (503, 3)].into());
}

#[test]
fn a_scanner_and_labels_without_end_leave_a_bounded_roll_up() {
    let mut rollup = Rollup::default();
    for n in 0..10_000 {
        let labels = vec![Label { key: "user".into(), value: n.to_string().into() }];
        let probe = Summary { endpoint: format!("GET /probe{n}"), ..request("/", 1, 404) };
        for summary in [Summary { labels, ..request("/", 1, 200) }, probe] {
            rollup.add(summary, Batch::default()).unwrap();
        }
    }
    let summary = stored(rollup).summary;
    let requests_of =
        |name: &str| summary.groups.iter().filter(|it| it.endpoint() == name).map(Summary::requests).sum::<u64>();
    assert!(summary.groups.len() < 3_000, "{}", summary.groups.len());
    assert_eq!((summary.requests(), requests_of("GET /")), (20_000, 10_000));
    assert_eq!(requests_of(endpoint::OTHERS), 10_000 - (MAX_ENDPOINTS as u64 - 1));
}
