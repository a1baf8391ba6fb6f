//! Profiles that version 0.1 wrote, which every later version must go on reading. Never record them again.

use prof_tests::Metric::{Alloc, Allocs, Calls, Compiled, Cpu, Live, Ops, Peak, Wall};
use prof_tests::*;

#[track_caller]
fn open(mode: Mode, sums: &[(Metric, u64)]) -> Recorded {
    let profile = Recorded::open(&checkout().join(format!("tests/fixtures/{}.prof", mode.name())));
    assert_eq!((profile.mode(), profile.state()), (mode, State::Finished));
    assert_eq!((&*profile.summary().script, &*profile.summary().sapi), (&b"/app/app.php"[..], "cli"));
    assert_eq!(Vec::from_iter(sums.iter().map(|&(metric, _)| (metric, profile.sum(metric)))), sums);
    profile
}

#[test]
fn sample() {
    let profile = open(Mode::Sample, &[(Wall, 21_350_459), (Compiled, 1872)]);
    assert_eq!(profile.labels()["job"], "fixture");
    assert!(profile.own(Wall, "/app/app.php > main > usleep") > 19 * MS);
    assert!(profile.by_line(Wall, "main").contains_key(&16) && !profile.run().timeline.samples.is_empty());
}

#[test]
fn trace() {
    let profile = open(Mode::Trace, &[(Wall, 20_997_693), (Cpu, 923_889), (Calls, 108)]);
    assert_eq!(profile.calls("/app/app.php > main > step"), 100);
}

#[test]
fn opcode() {
    let profile = open(Mode::Opcode, &[(Wall, 21_105_900), (Ops, 1031)]);
    assert_eq!(profile.by_line(Ops, "step"), [(8, 100), (9, 300)].into());
}

#[test]
fn alloc() {
    let profile = open(Mode::Alloc, &[(Alloc, 1_157_819), (Allocs, 297), (Live, 1_111_513), (Peak, 1_113_781)]);
    assert_near("live", profile.own(Live, "/app/app.php > keep > str_repeat"), MB, 0.01);
}

#[test]
fn spans() {
    let profile = open(Mode::Spans, &[(Wall, 20_913_981), (Calls, 2)]);
    assert_eq!(profile.function("main").kind, Kind::Span);
}
