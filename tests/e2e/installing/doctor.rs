//! Each test breaks an installation, and applies the very line that `prof doctor` gives.

use super::machine::Machine;

const POOL: &str = "/etc/php/$V/fpm/pool.d/www.conf";
const START_FPM: &str =
    "setsid php-fpm$V -F >/dev/null 2>&1 </dev/null & until [ -S /run/php/php$V-fpm.sock ]; do sleep 0.02; done";

fn healthy() -> Machine {
    let machine = Machine::start();
    machine.sh("cp /mnt/build/* /usr/local/bin; prof install; prof doctor");
    machine
}

/// Asserts that `doctor` finds a problem with these words, and none once its fix is applied.
#[track_caller]
fn assert_cured(machine: &Machine, doctor: &str, words: &str) {
    let fix = fix_for(machine, doctor, words).replace("sudo ", "");
    match fix.strip_prefix("add to ").and_then(|rest| rest.split_once(": ")) {
        Some((place, line)) => machine.sh(&format!("echo '{line}' >>{}", place.rsplit(' ').next().unwrap())),
        None => machine.sh(&fix),
    };
    machine.sh(doctor);
}

#[track_caller]
fn fix_for(machine: &Machine, doctor: &str, words: &str) -> String {
    let output = machine.try_sh(doctor);
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    let mut lines = output.stdout.lines().map(str::trim);
    assert!(lines.any(|line| line.starts_with("problem") && line.contains(words)), "{}", output.stdout);
    lines.next().unwrap().strip_prefix("fix  ").unwrap().to_owned()
}

#[test]
fn it_finds_why_prof_is_not_loaded() {
    let machine = healthy();
    machine.sh("phpdismod -s fpm prof");
    assert_cured(&machine, "prof doctor", "no ini file of this SAPI");
    machine.sh("sed -i 's/API4202/API4201/g' $EXT/prof.so");
    assert_cured(&machine, "prof doctor", "built for another PHP");
    machine.sh("sed -i 's/^zend_extension/extension/' /etc/php/$V/mods-available/prof.ini");
    assert!(fix_for(&machine, "prof doctor", "`extension=`").ends_with("to: zend_extension=prof.so"));
}

#[test]
fn it_finds_a_server_that_has_not_been_restarted() {
    let machine = Machine::start();
    machine.sh(START_FPM);
    assert!(machine.sh("/mnt/build/prof install").contains("restart FPM"));
    assert_eq!(fix_for(&machine, "/mnt/build/prof doctor", "the running server has not loaded it"), "restart FPM");
}

#[test]
fn it_finds_settings_that_do_not_arrive() {
    let machine = healthy();
    assert_cured(&machine, "PROF_ENABLE=1 prof doctor", "PROF_ENABLE is set, but clear_env");
    let unit = "/etc/systemd/system/php$V-fpm.service.d";
    machine
        .sh(&format!("mkdir -p {unit}; printf '[Service]\\nEnvironment=\"A=1\" \"PROF_MODE=alloc\"' >{unit}/a.conf"));
    assert_cured(&machine, "prof doctor", "PROF_MODE is set, but clear_env");

    assert!(machine.sh("prof doctor --mode trace").contains("a traced request runs without opcache"));
    machine.sh(&format!("echo 'php_admin_flag[prof.allow_trace] = on' >>{POOL}"));
    assert_cured(&machine, "prof doctor", "a pool sets it too late");
    machine.sh("prof doctor --mode trace");

    assert!(machine.sh("PROF_ENABLE=2 prof doctor || true").contains("profiling is on"));
    fix_for(&machine, "PROF_ALLOW_TRACE=off PROF_MODE=trace prof doctor", "tracing is not allowed");
}

#[test]
fn it_finds_conflicting_extensions() {
    let machine = healthy();
    for name in ["xdebug", "pcov"] {
        machine.sh(&format!("phpenmod {name}; echo >>/etc/php/$V/mods-available/{name}.ini"));
        assert_cured(&machine, "prof doctor", &format!("{name} is active"));
    }
}

#[test]
fn it_finds_directories_that_do_not_work() {
    let machine = healthy();
    assert!(machine.sh("setpriv --reuid nobody prof doctor").contains("sudo -u www-data prof list"));
    machine.sh("chown daemon /var/lib/prof/www-data");
    assert_cured(&machine, "prof doctor", "belongs to another user");
    machine.sh("rm -r /var/lib/prof; mkdir /tmp/prof-$(id -u www-data)");
    assert_cured(&machine, "prof doctor", "is refused");
    machine.sh(&format!("mkdir '/var/my profiles'; echo 'php_admin_value[prof.dir] = /var/my profiles' >>{POOL}"));
    assert_cured(&machine, "prof doctor", "www-data cannot write");
    machine.sh("truncate -s 2G '/var/my profiles/a.prof'");
    assert_cured(&machine, "prof doctor", "profiling has paused");
}

#[test]
fn it_finds_a_private_tmp() {
    let machine = healthy();
    let unit = "/etc/systemd/system/php$V-fpm.service.d";
    machine.sh(&format!("rm -r /var/lib/prof; mkdir -p {unit}; printf '[Service]\\nPrivateTmp=true' >{unit}/a.conf"));
    assert_cured(&machine, "prof doctor", "private /tmp");

    machine.sh(&format!("rm -r /var/lib/prof {unit}; unshare --mount sh -c 'mount -t tmpfs none /tmp; {START_FPM}'"));
    assert_cured(&machine, "prof doctor", "private /tmp");
}
