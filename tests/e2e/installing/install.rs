use super::machine::Machine;

#[test]
fn on_debian_it_reaches_every_sapi_repeats_and_undoes_itself() {
    let machine = Machine::start();
    machine.sh("printf '[daemon]\\r\\nUser = \"$pool\" ; the shop\\r\\nlisten = /run/php/shop\\r\\n' >/etc/php/$V/fpm/pool.d/shop.conf");
    machine.remember();
    machine.sh("umask 077; /mnt/build/prof install --user nobody");
    machine.sh("php -m | grep -qx prof; php-fpm$V -m | grep -qx prof; test -e /etc/php/$V/apache2/conf.d/20-prof.ini");
    let owners = machine.sh("cd /var/lib/prof; stat -c '%n %U %a' . *");
    assert_eq!(owners, ". root 755\ndaemon daemon 700\nnobody nobody 700\nwww-data www-data 700\n");
    machine.assert_draws_a_flame_graph("/mnt/build/prof");

    assert_eq!(machine.sh("/mnt/build/prof install").matches("prof: ").count(), 1, "it says that it changed nothing");
    for _ in 0..2 {
        machine.sh("/mnt/build/prof install --uninstall");
        machine.assert_as_remembered();
    }
}

#[test]
fn settings_and_profiles_are_never_lost() {
    let machine = Machine::start();
    machine.sh("/mnt/build/prof install; touch /var/lib/prof/www-data/a.prof");
    machine.sh("printf '; caf\\351\\nprof.period=5ms\\n' >>/etc/php/$V/mods-available/prof.ini; cp /etc/php/$V/mods-available/prof.ini mine");
    machine.sh("/mnt/build/prof install; /mnt/build/prof install --uninstall");
    machine.sh("cmp mine /etc/php/$V/mods-available/prof.ini.saved; test -e /var/lib/prof/www-data/a.prof");
    assert!(!machine.sh("php -v").contains("prof"));
}

#[test]
fn without_the_right_it_says_so_and_changes_nothing() {
    let machine = Machine::start();
    machine.remember();
    let output = machine.try_sh("setpriv --reuid nobody /mnt/build/prof install");
    assert!(!output.status.success() && output.stderr.contains("with sudo"), "{output:?}");
    assert!(machine.try_sh("/mnt/build/prof install --user no-such-user").stderr.contains("there is no user"));
    machine.assert_as_remembered();
}

/// As in Docker's images and a PHP built from source.
#[test]
fn a_plain_conf_d_gets_one_file_unless_another_loads_prof() {
    let machine = Machine::start();
    let sh = |script: &str| machine.sh(&format!("export PHP_INI_SCAN_DIR=/tmp/conf.d; {script}"));
    assert!(sh("/mnt/build/prof install; ls conf.d; php -m | grep -qx prof").starts_with("prof.ini\n"));
    sh("/mnt/build/prof install --uninstall; rmdir conf.d; test ! -e $EXT/prof.so");

    sh("mkdir conf.d; cp /mnt/build/prof.so $EXT; echo zend_extension=prof >conf.d/docker-php-ext-prof.ini");
    assert!(sh("/mnt/build/prof install; test ! -e conf.d/prof.ini").contains("docker-php-ext-prof.ini:1 loads it"));
    sh("/mnt/build/prof install --uninstall; php -m | grep -qx prof");

    let output = machine.try_sh("PHP_INI_SCAN_DIR= /mnt/build/prof install");
    assert!(output.stderr.contains("zend_extension=\"/mnt/build/prof.so\""), "{output:?}");
}
