//! Apache with mod_php, which starts PHP several times in one process.

use prof_tests::*;

fn set_env_profiles_one_page_across_graceful_restarts(mode: Mode) {
    require!(Apache);
    let rule = format!("<Files work.php>\nSetEnv PROF_ENABLE 1\nSetEnv PROF_MODE {}\n</Files>", mode.name());
    let server = Site::default().jit().ini("prof.allow_trace", 1).web(&rule).apache();
    for round in 1..=3 {
        if round > 1 {
            server.reload();
        }
        for _ in 0..2 {
            assert_eq!(server.get("/work.php?page=2").ok().body, server.get("/pid.php").ok().body);
        }
        for profile in server.profiles().finished(2 * round) {
            assert_eq!(
                (profile.mode(), &*profile.url(), profile.summary().status),
                (mode, "/work.php?page=2", Some(200))
            );
            profile.assert_has(&["*work.php > handle > work"]);
        }
    }
    assert_eq!(proc_status(server.master.pid(), "Threads"), 1);
    server.assert_healthy();
}

#[test]
fn settings_come_from_admin_values_then_set_env_then_the_environment() {
    require!(Apache);
    let site = Site::default().ini("prof.enable", 1).ini("prof.period", "2ms").env("PROF_PERIOD", "3ms");
    let site = site.web("<Files ~ (set|admin).php>\nSetEnv PROF_PERIOD 4ms\n</Files>");
    let site = site.web("<Files admin.php>\nphp_admin_value prof.period 5ms\n</Files>");
    let server = site.page("set.php", "").page("admin.php", "").apache();
    for page in ["/admin.php", "/set.php", "/pid.php"] {
        server.get(page).ok();
    }
    let periods: Vec<_> = server.profiles().finished(3).iter().map(|it| it.summary().period_ns / MS).collect();
    assert_eq!(periods, [5, 4, 3]);
}

in_every_mode!(set_env_profiles_one_page_across_graceful_restarts);
