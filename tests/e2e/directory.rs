//! Where profiles go, and what happens when they cannot.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown, symlink};
use std::path::{Path, PathBuf};

use prof_tests::*;

fn short_run() -> Php {
    Php::code("work(); echo 'ran';").mode(Mode::Sample)
}

fn mode_of(path: &Path) -> u32 {
    path.metadata().unwrap().mode() & 0o777
}

#[track_caller]
fn assert_refused(php: Php, dir: &Path, cause: &str) {
    let ran = php.run().ok();
    assert_eq!(ran.stdout, "ran");
    ran.assert_logged(&[dir.to_str().unwrap(), cause]);
    assert!(ProfileDir(dir.into()).paths().is_empty());
}

/// A run with no `dir` whose temporary directory is its own, and the default directory in that.
fn with_default_dir() -> (Php, PathBuf) {
    let user = run(clean_command("id").arg("-un")).stdout;
    if Path::new(prof_profile::dir::SYSTEM_DIR).join(user.trim()).exists() {
        skip("a user for whom `prof install` has made no directory");
    }
    let php = short_run().unset("dir");
    let tmp = php.scratch.mkdir("tmp", 0o1777);
    (php.env("TMPDIR", &tmp), tmp.join(format!("prof-{}", prof_profile::dir::current_user())))
}

#[test]
fn the_default_directory_is_private() {
    let (php, dir) = with_default_dir();
    let _ran = php.run().clean();
    assert_eq!([mode_of(&dir), mode_of(&ProfileDir(dir).only().path)], [0o700, 0o600]);
}

#[test]
fn a_default_directory_that_is_a_symlink_is_refused() {
    let (php, dir) = with_default_dir();
    symlink(php.scratch.mkdir("elsewhere", 0o700), &dir).unwrap();
    assert_refused(php, &dir, "link");
}

#[test]
fn a_default_directory_of_another_user_is_refused() {
    require!(Root);
    let (php, dir) = with_default_dir();
    fs::create_dir(&dir).unwrap();
    chown(&dir, Some(54321), None).unwrap();
    assert_refused(php, &dir, "another user");
}

#[test]
fn a_missing_directory_is_created_where_the_script_started() {
    let ran = Php::code("chdir('/'); work();").mode(Mode::Sample).set("dir", "a b/c").run().clean();
    ProfileDir(ran.scratch.join("a b/c")).only().assert_has(&["work"]);
}

#[test]
fn a_file_takes_the_read_bits_of_its_directory() {
    for (dir_mode, file_mode) in [(0o700, 0o600), (0o750, 0o640), (0o777, 0o644)] {
        let php = Php::code("umask(0077);").mode(Mode::Sample);
        php.scratch.mkdir("profiles", dir_mode);
        assert_eq!(mode_of(&php.run().clean().profile().path), file_mode);
    }
}

#[test]
fn a_directory_that_is_a_file_logs_one_line() {
    let php = short_run();
    let dir = php.scratch.write("profiles", "mine");
    assert_refused(php.clone(), &dir, "");
    assert_eq!(php.scratch.read("profiles"), "mine");
}

#[test]
fn a_read_only_directory_logs_one_line() {
    let mut php = short_run();
    if is_root() {
        php = php.through(["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]);
    }
    let dir = php.scratch.mkdir("profiles", 0o500);
    assert_refused(php, &dir, "Permission denied");
}

#[test]
fn a_full_disk_logs_one_line() {
    require!(Mounts);
    let fill = "mount -t tmpfs -o size=16k none profiles && head -c 16k /dev/zero >profiles/filler && exec \"$@\"";
    let php = short_run().through(["unshare", "-rm", "sh", "-c", fill, "sh"]);
    let dir = php.scratch.mkdir("profiles", 0o700);
    assert_refused(php, &dir, "No space left");
}

#[test]
fn a_limit_on_file_size_does_not_kill_the_script() {
    let php = Php::code("spin(200); work(); echo 'ran';").mode(Mode::Opcode).through(["prlimit", "--fsize=600"]);
    let ran = php.run().ok();
    assert_eq!(ran.stdout, "ran");
    ran.assert_logged(&["too large"]);
    // The first chunk may have fitted.
    assert!(ran.profiles().all().iter().all(|profile| profile.state() != State::Finished));
}

#[test]
fn a_daemon_that_closes_its_standard_streams_never_prints_into_the_profile() {
    let code = "
        fclose(STDIN); fclose(STDOUT); fclose(STDERR);
        while (!glob('profiles/*.prof')) { usleep(10000); }
        error_log('noise');
        file_put_contents('links', implode(array_map(fn ($fd) => @readlink(\"/proc/self/fd/$fd\"), [0, 1, 2])));";
    let ran = Php::code(code).mode(Mode::Sample).run().ok();
    assert!(!ran.scratch.read("links").contains("profiles"), "{}", ran.scratch.read("links"));
    assert_eq!(ran.profile().state(), State::Finished);
}
