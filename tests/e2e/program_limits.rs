//! We use up none of the program's limits, and keep to them where the script asks us for something.

use prof_tests::*;

fn little_address_space_is_added(mode: Mode) {
    require!(Native);
    let code = r"function size() { preg_match('/VmSize:\s*(\d+)/', file_get_contents('/proc/self/status'), $it); return $it[1] * 1024; }
        work(); usleep(150000); work(); checkpoint('ready'); work(); report([size()]);";
    let php = Php::code(code).mode(mode).set("allow_attach", "1").set("max_disk", "10M");
    let ([bare], [ours]) = (php.clone().bare().run().numbers(), php.run().clean().numbers());
    assert!(ours < bare + 32 * MB, "{} MB more", (ours - bare) / MB);
}

#[test]
fn attaching_adds_little_address_space() {
    require!(Native);
    let mut php = Php::code("echo 'ready'; for (;;) { spin(1); }").set("allow_attach", "1").spawn();
    php.wait_for_output("ready");
    let before = proc_status(php.pid(), "VmSize");
    crate::attach::attach(php.pid(), Mode::Sample, 200);
    php.profiles().finished(1);
    assert!(proc_status(php.pid(), "VmSize") < before + (8 << 10));
}

fn a_program_that_takes_all_address_space_dies_of_its_own_error(mode: Mode) {
    require!(Native);
    let code = "ini_set('memory_limit', '-1'); work();
        for ($i = 0;; $i++) { $kept[] = str_repeat('x', 1 << 20); eval(\"function f$i() { spin(0.2); } f$i();\"); }";
    let ran = Php::code(code).mode(mode).through(["prlimit", "--as=400000000"]).run();
    assert!(ran.status.code().is_some() && ran.stderr.contains("Out of memory"), "{:?}", *ran);
}

/// The nanoseconds of CPU time that our threads have used, and how often they have woken.
const OUR_COST: &str = "function our_cost() {
        $sum = [0, 0];
        foreach (glob('/proc/self/task/*') as $task) {
            if (strpos(file_get_contents(\"$task/comm\"), 'prof-') === 0) {
                [$ns, , $runs] = explode(' ', file_get_contents(\"$task/schedstat\"));
                $sum = [$sum[0] + $ns, $sum[1] + (int) $runs];
            }
        }
        return $sum;
    }";

fn our_threads_sleep_while_php_does(mode: Mode) {
    require!(Native);
    let code = format!(
        "{OUR_COST} function nap() {{ sleep(1); }} function after() {{ spin(60); }}
        usleep(900000); $before = our_cost()[1]; $slept = lap('nap') + lap('nap'); $woken = our_cost()[1] - $before;
        report([$woken, $slept, lap('after')]);"
    );
    let ran = Php::code(&code).mode(mode).run().clean();
    let (profile, [woken, slept, worked]) = (ran.profile(), ran.numbers());
    // At each period they would wake 2,000 times.
    assert!(woken < 150, "{woken}");
    assert_near("the wait", profile.total(Metric::Wall, "nap"), slept, 0.03);
    assert_near("the work after it", profile.total(Metric::Wall, "after") + profile.run().correction_ns, worked, 0.4);
}

#[test]
fn our_threads_cpu_time_does_not_count_against_the_time_limit() {
    require!(Native);
    // From the limit of a second, the script takes what is left once our threads have used 0.4 s.
    let code = format!(
        "{OUR_COST} function own_cpu() {{ return (int) file_get_contents('/proc/thread-self/schedstat'); }}
        set_time_limit(1); $start = own_cpu();
        while (our_cost()[0] < 4e8 && own_cpu() - $start < 6e8) {{ for ($i = 0; $i < 50; $i++) {{ usleep(900); }} }}
        while (own_cpu() - $start < 7.5e8) {{ spin(1); }}
        echo 'alive'; for (;;) {{}}"
    );
    let ran = Php::code(&code).mode(Mode::Sample).set("period", FASTEST).run();
    if !installation().zts {
        assert_eq!(ran.stdout, "alive");
    }
    assert_eq!(ran.profile().summary().outcome(), Outcome::TimeLimit);
}

#[test]
fn a_script_cannot_choose_a_directory_outside_open_basedir() {
    let code = r"$outside = $argv[1];
        $answers = [Prof\start(['dir' => $outside])];
        putenv('PROF_DIR=' . $outside); $answers[] = Prof\start();
        $answers[] = Prof\start(['dir' => __DIR__ . '/inside']);
        report($answers);";
    let (php, elsewhere) = (Php::code(code), Scratch::default());
    let allowed = format!("{}:{}", php.scratch.path().display(), checkout().join("tests/php").display());
    let ran = php.ini("open_basedir", &allowed).arg(elsewhere.join("a/b").display()).run().ok();
    assert_eq!(ran.json(), json!([false, false, true]));
    assert!(
        ran.stderr.contains("open_basedir restriction in effect") && !elsewhere.join("a").exists(),
        "{}",
        ran.stderr
    );
    ProfileDir(ran.scratch.join("inside")).only();

    // The administrator's directory may lie anywhere.
    let php = Php::code(r"Prof\start();").set("dir", elsewhere.profiles().0);
    let allowed = format!("{}:{}", php.scratch.path().display(), checkout().join("tests/php").display());
    php.ini("open_basedir", allowed).run().clean();
    elsewhere.profiles().only();
}

#[test]
fn memory_levels_off_with_ever_new_files() {
    require!(Native);
    let code = "class Source {
            public $context, $rest = '<?php mt_rand();';
            function stream_open() { return true; } function stream_stat() { return []; } function stream_set_option() {}
            function stream_read() { [$rest, $this->rest] = [$this->rest, '']; return $rest; }
            function stream_eof() { return $this->rest === ''; }
        }
        stream_wrapper_register('made', 'Source');
        for ($i = 1; $i <= 180000; $i++) {
            include \"made:///some/long/path/to/file/$i.php\";
            if ($i % 90000 === 0) { $sizes[] = resident() - memory_get_usage(true); }
        }
        report($sizes);";
    let ran = Php::code(code).mode(Mode::Sample).ini("memory_limit", "-1").run().clean();
    let (profile, [halfway, end]) = (ran.profile(), ran.numbers());
    // Compacting the file may fall into either half.
    assert!(end < halfway + 40 * MB && end < 120 * MB, "{halfway} then {end}");
    assert!(profile.profile.stacks.files().len() <= 50_000 && profile.warns_of("50000 files"), "{profile:?}");
}

in_every_mode!(
    little_address_space_is_added,
    a_program_that_takes_all_address_space_dies_of_its_own_error,
    our_threads_sleep_while_php_does
);
