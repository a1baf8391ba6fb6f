//! `opcode` mode: exact counts for oplines, and time per line.

use std::collections::BTreeMap;

use prof_tests::*;

const LOOP: &str = "
function add_up($to) {
    $sum = 0;
    for ($i = 0; $i < $to; $i++) {
        if ($i % 4 === 0) {
            $sum = $sum + $i * (2 + PHP_INT_SIZE);
        }
    }
    return $sum;
}
echo add_up(1000);";

/// Each opline of a function, in order: its line, its opcode and how often it ran.
fn oplines(profile: &Recorded, function: &str) -> Vec<(u32, String, u64)> {
    let (stacks, function) = (&profile.profile.stacks, profile.function(function));
    let mut oplines = BTreeMap::new();
    for frame in stacks.frames().iter().filter(|frame| stacks[frame.function] == *function) {
        if let Some(op) = frame.op {
            oplines.insert(op.index, (frame.line, stacks[op.opcode].trim_start_matches("ZEND_").to_owned(), 0));
        }
    }
    for (node, count) in profile.values(Metric::Ops).filter(|&(node, _)| stacks.function_of(node) == function) {
        oplines.get_mut(&stacks[stacks[node].frame].op.unwrap().index).unwrap().2 += count;
    }
    oplines.into_values().collect()
}

fn count(profile: &Recorded, function: &str, opcode: &str) -> u64 {
    oplines(profile, function).iter().filter(|(_, name, _)| name == opcode).map(|&(_, _, count)| count).sum()
}

#[test]
fn a_loop_of_known_length_gives_exact_counts() {
    let profile = Php::code(LOOP).mode(Mode::Opcode).run_unchanged().profile();
    let oplines = oplines(&profile, "add_up");
    for (line, opcode, count) in [(4, "IS_SMALLER", 1001), (5, "MOD", 1000), (6, "MUL", 250), (9, "RETURN", 1)] {
        assert!(oplines.contains(&(line, opcode.into(), count)), "no {count} of {opcode} in {oplines:?}");
    }
    // The return that the compiler adds.
    assert_eq!(oplines.last().unwrap().2, 0);
}

#[test]
fn counts_stay_exact_past_the_width_of_a_counter() {
    for rounds in [65_535, 65_536, 300_000] {
        let profile = Php::code(&LOOP.replace("1000", &rounds.to_string())).mode(Mode::Opcode).profile();
        let counts = ["MOD", "IS_SMALLER", "JMPNZ"].map(|opcode| count(&profile, "add_up", opcode));
        assert_eq!(counts, [rounds, rounds + 1, rounds + 1]);
    }
}

#[test]
fn its_oplines_are_those_of_phps_own_dump() {
    for (php, stage, optimized) in [(Php::code(LOOP), 0x10000, false), (Php::code(LOOP).opcache(), 0x20000, true)] {
        let dump = Php::code(LOOP).bare().opcache().ini("opcache.opt_debug_level", stage).run();
        let listing = dump.stderr.split("\n\n").find(|part| part.trim_start().starts_with("add_up:")).unwrap();
        let is_opcode = |word: &&str| word.len() > 1 && word.bytes().all(|it| it.is_ascii_uppercase() || it == b'_');
        let lines = listing.lines().filter(|line| line.starts_with(['0', 'L']) && !line.starts_with("LIVE"));
        let expected: Vec<_> = lines.filter_map(|line| line.split_whitespace().find(is_opcode)).collect();

        let profile = php.mode(Mode::Opcode).profile();
        let found: Vec<_> = oplines(&profile, "add_up").into_iter().map(|(_, opcode, _)| opcode).collect();
        assert_eq!(found, expected);
        assert_eq!((profile.summary().optimized, count(&profile, "add_up", "MOD")), (optimized, 1000));
    }
}

#[test]
fn counts_belong_to_whole_stacks() {
    let code = format!(
        "{LOOP} function once() {{ add_up(50); }} function twice() {{ add_up(50); add_up(50); }} once(); twice();"
    );
    let profile = Php::code(&code).mode(Mode::Opcode).profile();
    let [once, twice] =
        ["once", "twice"].map(|caller| profile.own(Metric::Ops, &format!("*main.php > {caller} > add_up")));
    assert!(once > 200 && twice == 2 * once, "{profile:?}");
}

#[test]
fn exceptions_generators_recursion_and_eval_are_counted() {
    let code = r#"
        function fail($n) { if ($n % 2) { throw new Exception; } return $n * 3; }
        function guard() { for ($i = 0; $i < 10; $i++) { try { fail($i); } catch (Exception $e) { $x = $i << 1; } finally { $y = $i >> 1; } } }
        function steps() { for ($i = 0; $i < 7; $i++) { yield $i * 3; } }
        function relay() { yield from steps(); }
        function down($n) { return $n ? 3 * down($n - 1) : 1; }
        guard(); down(12);
        foreach (relay() as $_) {}
        for ($i = 0; $i < 6; $i++) { eval('$z = $i * 3;'); }"#;
    let profile = Php::code(code).mode(Mode::Opcode).profile();
    for (function, opcode, times) in [
        ("fail", "THROW", 5),
        ("fail", "MUL", 5),
        ("guard", "CATCH", 5),
        ("guard", "SL", 5),
        ("guard", "SR", 10),
        ("steps", "YIELD", 7),
        ("steps", "MUL", 7),
        ("relay", "YIELD_FROM", 1),
        ("down", "MUL", 12),
        ("*eval()'d code", "MUL", 6),
    ] {
        assert_eq!(count(&profile, function, opcode), times, "{opcode} in {function}: {profile:?}");
    }
}

#[test]
fn two_pieces_of_code_from_one_place_keep_their_own_oplines() {
    let code = r#"foreach (['$z = $i * 3;', '$z = $i % 7; $z = $z << 2; $z = $z << 1;'] as $i => $code) { eval($code); }
        $short = fn ($n) => $n * 3; $long = function ($n) { $n = $n % 7; $n = $n << 2; return $n << 1; };
        $short(1); $long(1);"#;
    let profile = Php::code(code).mode(Mode::Opcode).profile();
    let stacks = &profile.profile.stacks;
    let opcode = |node| &stacks[stacks[stacks[node as prof_profile::NodeId].frame].op.unwrap().opcode];
    let runs = |name| profile.values(Metric::Ops).filter(|it| opcode(it.0).ends_with(name)).map(|it| it.1).sum::<u64>();
    assert_eq!(["MUL", "MOD", "SL"].map(runs), [2, 2, 4]);
}

#[test]
fn lines_that_cost_one_three_and_six_get_those_shares() {
    require!(Native);
    let code = "function lines($end) { for ($spent = [0, 0, 0]; ($a = hrtime(true)) < $end;) {
            for ($i = 0; $i < 2000; $i++) {} $b = hrtime(true);
            for ($i = 0; $i < 6000; $i++) {} $c = hrtime(true);
            for ($i = 0; $i < 12000; $i++) {} $d = hrtime(true);
            $spent = [$spent[0] + $b - $a, $spent[1] + $c - $b, $spent[2] + $d - $c];
        } return $spent; }
        report(lines(hrtime(true) + $argv[1] * 1e9));";
    for mode in [Mode::Opcode, Mode::Sample] {
        assert_converges(0.05, |seconds| {
            let ran = Php::code(code).arg(seconds).mode(mode).run().clean();
            let (truth, lines) = (ran.numbers::<3>(), ran.profile().by_line(Metric::Wall, "lines"));
            let (true_sum, sum) = (truth.iter().sum::<u64>() as f64, lines.values().sum::<u64>() as f64);
            let share = |line| *lines.get(&line).unwrap_or(&0) as f64 / sum;
            (2..).zip(truth).map(|(line, ns)| (share(line) - ns as f64 / true_sum).abs()).fold(0.0, f64::max)
        });
    }
}

#[test]
fn it_chains_to_another_extensions_handler() {
    let php = Php::code(&format!("{LOOP} echo ' ', multiplications();")).helper().env("HOOK_MULTIPLY", "1");
    let ran = php.mode(Mode::Opcode).run_unchanged();
    assert!(ran.stdout.ends_with(" 250"), "{}", ran.stdout);
    assert_eq!(count(&ran.profile(), "add_up", "MUL"), 250);
}

#[test]
fn hooked_code_never_reaches_the_file_cache() {
    for only in [0, 1] {
        let php = Php::code(LOOP).opcache().ini("opcache.file_cache_only", only);
        let cache = php.scratch.mkdir("cache", 0o700);
        let php = php.ini("opcache.file_cache", cache.display());
        // Into an empty cache, then out of a full one.
        let runs = [true, false, true, false].map(|profiled| {
            let php = if profiled { php.clone().mode(Mode::Opcode) } else { php.clone() };
            php.run().clean().stdout.clone()
        });
        assert_eq!(runs, ["1245000"; 4]);
        assert_eq!(php.clone().bare().run().clean().stdout, "1245000");
        for profile in php.scratch.profiles().finished(2) {
            assert_eq!(count(&profile, "add_up", "MOD"), 1000);
        }
    }
}

#[test]
fn with_the_jit_configured_the_script_gains_no_warning() {
    let ran = Php::code(LOOP).jit().ini("display_errors", 1).mode(Mode::Opcode).run_unchanged();
    assert_eq!(count(&ran.profile(), "add_up", "MOD"), 1000);
}
