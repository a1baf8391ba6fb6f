//! Code that has crashed other profilers, at the fastest period.

use prof_tests::*;

fn fastest(php: Php, mode: Mode) -> Php {
    php.mode(mode).set("period", FASTEST).set("alloc_interval", "1")
}

fn the_jit_compiles_generators_and_a_call_to_twenty_classes(mode: Mode) {
    let rounds = soak(3000, 300_000);
    let php = fastest(Php::script("megamorphic.php").arg(rounds).jit(), mode);
    let ([expected, has_jit], ran) = (php.clone().bare().run().clean().numbers(), php.run().clean());
    let ([sum, jit_is_on], profile) = (ran.numbers(), ran.profile());
    assert_eq!(sum, expected);
    assert_eq!(has_jit == 1, installation().has(Feature::Since(80000)));
    if mode != Mode::Opcode {
        assert_eq!(jit_is_on, has_jit);
    }
    if mode == Mode::Trace {
        assert_eq!([profile.calls("total > Shape1::area"), profile.calls("total > Shape3::__call")], [rounds; 2]);
    }
}

/// The tracing JIT of PHP 8.0 and 8.1 skips rounds of such a loop when it is interrupted.
fn the_jit_computes_the_same_sums(mode: Mode) {
    require!(Native);
    let php = Php::with_args([checkout().join("bench/workloads/calls.php")]).jit();
    assert_eq!(php.mode(mode).set("period", FASTEST).run().ok().stdout, "832040 18576102\n");
}

/// From PHP 8.4, an interrupt puts `$n` back to what it was when the loop was compiled.
fn the_jit_keeps_a_loops_counter(mode: Mode) {
    require!(Native);
    let code = "function run($tally) { for ($n = 1000000; $n--;) { new stdClass; if (++$tally->rounds > 2000000) { break; } } }
        class Tally { public $rounds = 0; } run($tally = new Tally); echo $tally->rounds;";
    assert_eq!(Php::code(code).jit().mode(mode).set("period", FASTEST).run().ok().stdout, "1000000");
}

fn churn(php: Php, mode: Mode) {
    let ran = fastest(php.arg(soak(0.5, 60.0)).ini("memory_limit", "-1"), mode).run().clean();
    assert_eq!(ran.stdout, "right");
    // A name that was read from freed memory would hardly be one of these.
    let profile = ran.profile();
    let expected = ["Magic::__call", "descend"];
    for name in profile.names(Kind::User) {
        assert!(
            name.starts_with("{closure:") || expected.contains(&&*name),
            "{name:?} in {:?}",
            profile.stacks_in(&name)
        );
    }
    for file in profile.profile.stacks.files().iter().map(|file| String::from_utf8_lossy(&file.path)) {
        assert!(file.starts_with('/') && file.contains(".php"), "{file:?}");
    }
    for name in profile.names(Kind::Builtin) {
        assert!(!name.is_empty() && name.bytes().all(|byte| byte.is_ascii_graphic()), "{name:?}");
    }
}

fn short_lived_code_on_all_cores(mode: Mode) {
    churn(Php::script("churn.php"), mode);
}

fn short_lived_code_on_one_core(mode: Mode) {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let allowed = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap();
    let core = allowed.trim().split([',', '-']).next().unwrap();
    churn(Php::script("churn.php").through(["taskset", "-c", core]), mode);
}

#[test]
fn short_lived_code_without_zends_allocator() {
    for mode in [Mode::Sample, Mode::Trace, Mode::Opcode] {
        churn(Php::script("churn.php").with_malloc(), mode);
    }
}

fn short_lived_code_under_the_jit(mode: Mode) {
    churn(Php::script("churn.php").jit(), mode);
}

in_every_mode!(
    the_jit_compiles_generators_and_a_call_to_twenty_classes,
    the_jit_computes_the_same_sums,
    the_jit_keeps_a_loops_counter,
    short_lived_code_on_all_cores,
    short_lived_code_on_one_core,
    short_lived_code_under_the_jit,
);
