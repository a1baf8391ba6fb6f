//! `prof clean`.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use prof_profile::{Batch, Summary, Writer};
use prof_tests::*;

/// Named by its age. Its writer is alive while the result is held.
fn profile(dir: &Scratch, days: u64) -> Writer {
    let summary = Summary { id: format!("{days}d"), script: vec![b'x'; 10_000], ..Summary::default() };
    let writer = Writer::create(dir.path(), &summary, &Batch::default()).unwrap();
    set_age(writer.path().to_owned(), days);
    writer
}

fn set_age(path: PathBuf, days: u64) {
    File::open(path).unwrap().set_modified(SystemTime::now() - Duration::from_secs(days * 86_400)).unwrap();
}

fn clean(dir: &Scratch, options: &[&str]) -> Output {
    run(clean_command(built("prof")).arg("clean").args(options).env("PROF_DIR", dir.path()))
}

fn left_after(dir: &Scratch, options: &[&str]) -> Vec<String> {
    clean(dir, options).ok();
    let entries = fs::read_dir(dir.path()).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn the_oldest_go_by_age_or_by_size() {
    let dir = Scratch::default();
    [1, 2, 3, 9].into_iter().for_each(|days| drop(profile(&dir, days)));
    assert_eq!(clean(&dir, &[]).status.code(), Some(2), "it needs a rule");
    let listed = clean(&dir, &["--older-than", "7d", "--dry-run"]).ok().stdout;
    assert!(listed.trim_end() == dir.join("9d.prof").to_str().unwrap() && dir.join("9d.prof").exists(), "{listed}");
    assert_eq!(left_after(&dir, &["--older-than", "7d"]), ["1d.prof", "2d.prof", "3d.prof"]);
    assert_eq!(left_after(&dir, &["--max-size", "24kb"]), ["1d.prof", "2d.prof"]);
    assert_eq!(left_after(&dir, &["--max-size", "1G", "--older-than", "36h"]), ["1d.prof"]);
}

#[test]
fn only_profiles_whose_writer_has_gone_are_deleted() {
    let (dir, elsewhere) = (Scratch::default(), Scratch::default());
    let _running = profile(&dir, 2);
    profile(&dir, 1);
    symlink(profile(&elsewhere, 3).path(), dir.join("link.prof")).unwrap();
    dir.write("python.prof", "another tool's");
    dir.write("new.prof-draft", "");
    set_age(dir.write("stale.prof-draft", ""), 1);
    let planned = clean(&dir, &["--all", "--dry-run"]).ok().stdout;
    assert_eq!(planned.lines().count(), 1, "{planned}");
    assert_eq!(left_after(&dir, &["--all"]), ["2d.prof", "link.prof", "new.prof-draft", "python.prof"]);
    assert!(elsewhere.join("3d.prof").exists());
}
