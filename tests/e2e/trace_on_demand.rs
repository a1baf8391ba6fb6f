//! A trace of one request, in a pool that has no hooks on calls.

use prof_tests::*;

const TRACED: &str = "/page.php?prof_enable=1&prof_mode=trace";

fn pool(code: &str) -> Server {
    Site::default().jit().page("page.php", code).fpm()
}

#[test]
fn that_request_has_exact_counts_and_the_others_keep_their_cached_code() {
    require!(Fpm);
    let code = "function tiny($n) { return $n; } function steps() { yield tiny(1); yield tiny(2); }
        function job() { for ($i = 0; $i < 500; $i++) { tiny($i); md5(\"$i\"); } array_map('tiny', [1, 2]); foreach (steps() as $_) {} }
        job(); eval('tiny(3);'); echo (int) opcache_is_script_cached(__FILE__);";
    let server = pool(code);
    for round in 1..=2 {
        assert_eq!(server.get("/page.php").ok().body, "1");
        server.get(TRACED).ok();
        let profile = server.profiles().finished(round).pop().unwrap();
        if installation().zts {
            assert!(profile.mode() == Mode::Sample && profile.warns_of("prof.allow_trace"), "{profile:?}");
            continue;
        }
        let calls = ["job > tiny", "job > md5", "array_map > tiny", "steps > tiny", "tiny"].map(|it| profile.calls(it));
        assert_eq!(calls, [500, 500, 2, 2, 505], "{profile:?}");
        assert!(profile.warns_of("opcache off") && profile.summary().compiled_afresh, "{profile:?}");
        // Compiling a file stands apart. Compiling what `eval` is given is the program's own work.
        assert_eq!(profile.stacks_in("[compile] > *lib.php").iter().map(Vec::len).collect::<Vec<_>>(), [2]);
        profile.assert_has(&["*page.php > [compile] > *eval()'d code"]);
    }
}

#[test]
fn deep_recursion_and_a_fatal_error_leave_the_worker_whole() {
    require!(Fpm);
    let code = "function down($n) { return $n ? down($n - 1) + 1 : (isset($_GET['die']) ? no_such_function() : 0); }
        function after() {} echo down(200000); after();";
    let server = pool(code);
    let worker = server.get("/pid.php").ok().body;
    assert_eq!(server.get(TRACED).ok().body, "200000");
    assert_eq!(server.get(&format!("{TRACED}&die")).status, 500);
    assert_eq!([server.get("/page.php").ok().body, server.get("/pid.php").ok().body], ["200000".into(), worker]);
    let profile = &server.profiles().finished(2)[0];
    assert!(installation().zts || profile.warns_of("were not counted") && profile.calls("after") == 1, "{profile:?}");
}
