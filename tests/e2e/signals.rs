//! At the fastest period, no wait is cut short and no signal is lost or lands on our threads.

use prof_tests::*;

fn fastest(code: &str, mode: Mode) -> Php {
    Php::code(code).mode(mode).set("period", FASTEST).set("allow_attach", "1")
}

fn waits_last_their_time(mode: Mode) {
    let code = "[$quiet, $other] = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);
        report([
            lap(fn () => usleep(50000)),
            lap(fn () => time_nanosleep(0, 50000000) === true || exit(1)),
            lap(function () use ($quiet) { $read = [$quiet]; stream_select($read, $no, $no, 0, 50000) === 0 || exit(2); }),
        ]);";
    let laps = fastest(code, mode).run().clean().numbers::<3>();
    assert!(laps.iter().all(|&lap| lap >= 50 * MS), "{laps:?}");
}

fn alarms_and_the_ends_of_children_reach_their_handlers(mode: Mode) {
    require!(Extension("pcntl"));
    let code = "pcntl_async_signals(true);
        $rang = $ended = 0;
        pcntl_signal(SIGALRM, function () use (&$rang) { $rang++; });
        pcntl_signal(SIGCHLD, function () use (&$ended) { while (pcntl_wait($status, WNOHANG) > 0) { $ended++; } });
        pcntl_alarm(1);
        for ($i = 1; $i <= 20; $i++) {
            $children[] = proc_open(['true'], [], $pipes);
            while ($ended < $i) {}
        }
        // A signal that landed on another thread would not end this sleep.
        while (!$rang) { sleep(600); }
        report([$rang, $ended]);";
    assert_eq!(fastest(code, mode).run().clean().numbers(), [1, 20]);
}

fn a_signal_that_php_blocks_stays_pending(mode: Mode) {
    require!(Extension("pcntl"));
    let code = "work(); pcntl_sigprocmask(SIG_BLOCK, [SIGUSR1]); checkpoint('ready'); work(); echo pcntl_sigwaitinfo([SIGUSR1]);";
    let mut php = fastest(code, mode).spawn();
    php.wait_for_output("ready");
    php.signal(Signal::USR1);
    assert_eq!(php.finish().clean().stdout, format!("ready\n{}", Signal::USR1.as_raw()));
}

#[test]
fn our_threads_block_every_signal_and_phps_mask_is_unchanged() {
    require!(Native);
    let code = r"work();
        foreach (glob('/proc/self/task/*/status') as $path) {
            preg_match('/^Name:\s*(\S+).*SigBlk:\s*(\w+)/s', file_get_contents($path), $match);
            echo $match[1], ' ', $match[2], PHP_EOL;
        }";
    let php = fastest(code, Mode::Sample);
    let (bare, ran) = (php.clone().bare().run(), php.run().clean());
    let ours: Vec<_> = ran.stdout.lines().filter(|line| Some(*line) != bare.stdout.lines().next()).collect();
    assert!(ours.len() == 3 && ran.stdout.lines().count() == 4, "{}", ran.stdout);
    for line in ours {
        let blocked = u64::from_str_radix(line.rsplit(' ').next().unwrap(), 16).unwrap();
        use libc::*;
        let signals = [SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGPIPE, SIGALRM, SIGTERM, SIGCHLD, SIGPROF];
        // musl keeps one more for itself.
        let realtime = SIGRTMIN() + i32::from(!installation().has(Feature::Glibc));
        assert!(signals.into_iter().chain([realtime]).all(|signal| blocked >> (signal - 1) & 1 == 1), "{line}");
    }
}

fn a_handler_waits_for_the_scripts_own_dispatch(mode: Mode) {
    require!(Extension("pcntl"), Extension("posix"), Native);
    let code = "pcntl_signal(SIGUSR1, function () { echo 'handled '; });
        posix_kill(getmypid(), SIGUSR1); spin(30); echo 'safe '; pcntl_signal_dispatch();
        pcntl_async_signals(true); posix_kill(getmypid(), SIGUSR1); spin(1); echo 'end';";
    assert_eq!(fastest(code, mode).extension("posix").run().clean().stdout, "safe handled handled end");
}

in_every_mode!(
    a_handler_waits_for_the_scripts_own_dispatch,
    waits_last_their_time,
    alarms_and_the_ends_of_children_reach_their_handlers,
    a_signal_that_php_blocks_stays_pending,
);
