use std::fs;
use std::process::Command;

use prof_tests::*;

use super::machine::Machine;

fn with_cargo(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env("PHP_CONFIG", &installation().php_config).env_remove("MAKEFLAGS");
    command
}

#[test]
fn the_deb_and_the_tarball_each_end_with_a_flame_graph() {
    let machine = Machine::start();
    let dist = Scratch::default();
    run(with_cargo("packaging/dist").current_dir(checkout()).arg(built("prof").parent().unwrap()).arg(dist.path()))
        .ok();
    machine.receive(dist.path());
    machine.sh("rm -r /mnt/build; umount /mnt/checkout");
    machine.remember();

    machine.sh(
        "dpkg -i php$V-prof_*.deb; grep -q 'COMMON DEVELOPMENT AND DISTRIBUTION' /usr/share/doc/php$V-prof/copyright",
    );
    machine.assert_draws_a_flame_graph("prof");
    machine.sh("phpdismod prof; dpkg -i php$V-prof_*.deb; ! php -m | grep -qx prof");
    machine.sh("dpkg -r php$V-prof");
    machine.assert_as_remembered();

    // The two steps of packaging/Dockerfile.
    let dockerfile = fs::read_to_string(checkout().join("packaging/Dockerfile")).unwrap();
    let step = dockerfile.lines().find_map(|line| line.strip_prefix("RUN ")).unwrap();
    machine.sh(&format!("mount -t tmpfs -o mode=755 none /opt; tar -xzf prof-*.tar.gz -C /opt; {step}"));
    machine.assert_draws_a_flame_graph("prof");
    machine.sh("grep -q 'inferno v.* (CDDL-1.0)' /opt/prof-*/THIRD-PARTY.txt");
}

#[test]
fn make_install_honours_destdir_and_prefix_and_undoes_itself() {
    let machine = Machine::start();
    let make = "make -s -C /mnt/checkout BUILD=/mnt/build SUDO_USER=someone";
    let staged = machine
        .sh(&format!("{make} install DESTDIR='/tmp/a b' PREFIX=/opt >/dev/null; cd 'a b'; find . -type f | sort"));
    assert_eq!(staged, format!("./opt/bin/prof\n.{}/prof.so\n", installation().extension_dir.display()));

    machine.remember();
    machine.sh(&format!("{make} install; prof install"));
    machine.assert_draws_a_flame_graph("prof");
    machine.sh(&format!("{make} uninstall"));
    machine.assert_as_remembered();
}

#[test]
fn pie_finds_the_build_where_composer_json_says() {
    let manifest: serde_json::Value =
        serde_json::from_slice(&fs::read(checkout().join("composer.json")).unwrap()).unwrap();
    assert_eq!(manifest["type"], "php-ext-zend");
    assert!(checkout().join(manifest["php-ext"]["build-path"].as_str().unwrap()).join("config.m4").exists());
}
