//! The scripts of the release workflow that need no image.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use prof_tests::*;

/// Stands for GitHub's command. It prints what it is asked to change, with the sums of any files.
const GH: &str = r#"#!/bin/sh
case "$1 $2" in
    "run view") printf %s "$FAILED" ;;
    "release view") [ -n "$HAS_DRAFT" ] ;;
    *) echo "$@"; for word; do case $word in */SHA256SUMS) cat "$word" ;; esac; done ;;
esac
"#;

fn publish(files: &[&str], variables: &[(&str, &str)]) -> Output {
    let scratch = Scratch::default();
    fs::set_permissions(scratch.write("gh", GH), fs::Permissions::from_mode(0o755)).unwrap();
    fs::create_dir(scratch.join("builds")).unwrap();
    for file in files.iter().map(|name| scratch.join("builds").join(name)) {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, "built").unwrap();
    }
    let mut command = clean_command(checkout().join("packaging/publish"));
    command.env("PATH", format!("{}:/usr/bin:/bin", scratch.path().display())).envs(variables.iter().copied());
    run(command.arg(scratch.join("builds")).args(["v1", "7"]))
}

#[test]
fn a_build_that_fails_is_named_and_holds_up_no_other() {
    let files = ["a/prof-a.tar.gz", "a/prof-musl-static", "b/prof-musl-static", "c/prof-glibc-static"];
    let drafted = publish(&files, &[("FAILED", "- PHP 7.4 cli")]).ok().stdout;
    assert!(drafted.starts_with("release create v1 --draft") && drafted.contains("missing:\n\n- PHP 7.4 cli"));
    let summed: Vec<_> = drafted.lines().filter_map(|line| Some(line.split_once("  ")?.1)).collect();
    assert_eq!(summed, ["prof-a.tar.gz", "prof-musl-static"]);

    let again = publish(&files, &[("HAS_DRAFT", "1")]).ok().stdout;
    assert!(again.contains("release upload v1 --clobber") && !again.contains("missing"), "{again}");

    let empty = publish(&[], &[]);
    assert!(!empty.status.success() && empty.stdout.is_empty(), "{empty:?}");
}

#[test]
fn the_static_command_names_the_licence_of_its_c_library() {
    let notices = |libc| run(clean_command(checkout().join("packaging/libc-notices")).arg(libc)).ok().stdout;
    let glibc = notices("glibc");
    assert!(glibc.contains("linked statically") && glibc.contains("GNU LESSER GENERAL PUBLIC LICENSE"));
    assert!(notices("musl").contains("Rich Felker"));
}
