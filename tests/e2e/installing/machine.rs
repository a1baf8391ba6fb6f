//! This machine as a stranger's: what a test changes under /etc, /usr and /var is gone afterwards.

use prof_tests::*;

/// Leaves the checkout at /mnt/checkout, the build at /mnt/build, an empty /tmp, and a PHP that has never seen prof.
const SET_UP: &str = r#"
    cd "$1" && exec 3<. && cd "$2" && exec 4<.
    mount -t tmpfs -o mode=755 none /mnt
    mkdir /mnt/checkout /mnt/build
    mount --no-canonicalize --bind -o ro /proc/self/fd/3 /mnt/checkout
    cp /proc/self/fd/4/prof /proc/self/fd/4/prof.so /mnt/build
    for dir in etc usr var; do
        mkdir /mnt/$dir /mnt/$dir.work
        mount -t overlay -o lowerdir=/$dir,upperdir=/mnt/$dir,workdir=/mnt/$dir.work overlay /$dir
    done
    mount -t tmpfs none /tmp
    mount -t tmpfs -o mode=755 none /run
    mkdir /run/php
    rm -rf /var/lib/prof /usr/lib/php/*/prof.so /etc/php/*/*/*prof.ini /etc/php/*/*/conf.d/*-prof.ini
    phpdismod xdebug pcov
    echo ready
    exec cat
"#;

/// A PHP file whose flame graph holds `busy`.
const APPLICATION: &str = "<?php function busy() { for ($end = hrtime(true) + 3e7; hrtime(true) < $end;); } busy();";

const STATE: &str = "find /etc/php $EXT /var/lib/prof /usr/local/bin/prof /usr/bin/prof /var/lib/php/modules \
    ! -type d -exec cksum {} + -o ! -path '*/modules/*' -print 2>/dev/null | sort";

pub struct Machine(Process);

impl Machine {
    /// Skips the test unless Debian's PHP is under test.
    pub fn start() -> Self {
        require!(Apache, Namespaces);
        let mut unshare = clean_command("unshare");
        unshare.args(["--mount", "--pid", "--net", "--fork", "--mount-proc", "sh", "-ec", SET_UP, "sh"]);
        let mut init = Process::spawn(unshare.arg(checkout()).arg(built("prof").parent().unwrap()));
        init.wait_for_output("ready");
        let machine = Self(init);
        machine.sh(&format!("echo '{APPLICATION}' >/tmp/app.php"));
        machine
    }

    /// Copies the files of a directory into its /tmp.
    pub fn receive(&self, dir: &std::path::Path) {
        run(clean_command("cp").arg("-r").arg(dir.join(".")).arg(format!("/proc/{}/root/tmp", self.0.pid()))).ok();
    }

    /// Runs a script in /tmp. `$V` is PHP's version, such as 8.2, and `$EXT` its extension directory.
    #[track_caller]
    pub fn try_sh(&self, script: &str) -> Output {
        let namespaces = [("mount", "mnt"), ("pid", "pid_for_children"), ("net", "net")];
        let mut command = clean_command("nsenter");
        command.args(namespaces.map(|(option, file)| format!("--{option}=/proc/{}/ns/{file}", self.0.pid())));
        let version = installation().version;
        command.env("V", format!("{}.{}", version / 10000, version / 100 % 100));
        command.env("EXT", &installation().extension_dir).env("PATH", "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
        run(command.args(["sh", "-ec", &format!("cd /tmp; {script}")]))
    }

    /// What a script that must succeed prints, on both streams.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let output = self.try_sh(script).ok();
        output.stdout + &output.stderr
    }

    /// Notes the names and contents of everything that installing may touch.
    pub fn remember(&self) {
        self.sh(&format!("{STATE} >/run/state"));
    }

    #[track_caller]
    pub fn assert_as_remembered(&self) {
        self.sh(&format!("{STATE} | diff /run/state -"));
    }

    /// With PHP's own configuration, as the user of the web server.
    #[track_caller]
    pub fn assert_draws_a_flame_graph(&self, prof: &str) {
        let www_data = "setpriv --reuid www-data --regid www-data --clear-groups";
        self.sh(&format!("{www_data} env PROF_ENABLE=1 php app.php; ls /var/lib/prof/www-data/*.prof"));
        assert!(self.sh(&format!("{prof} flamegraph -o a.svg; cat a.svg; rm /var/lib/prof/*/*.prof")).contains("busy"));
        assert!(self.sh(&format!("{prof} run -o b.svg -- php -n app.php 2>/dev/null; cat b.svg")).contains("busy"));
        let explained =
            self.sh(&format!("rm -r prof-0; {prof} run -- php app.php 2>/dev/null; {prof} explain 2>/dev/null"));
        assert!(explained.starts_with("# `/tmp/app.php`"), "{explained}");
    }
}
