//! Profiling one request on demand, for a client that knows the key.

use prof_tests::*;

const KEY: &str = "correct-horse-battery";

/// Asserts that none of these sets of headers gets a profile from a server whose next profile is that of `last`.
fn assert_ignored(server: &Server, attempts: &[&[(&str, &str)]], last: &str) {
    for headers in attempts {
        assert_eq!(server.send("GET", "/pid.php", headers).ok().id(), None, "{headers:?}");
    }
    server.get(last).ok();
    assert_eq!(server.profiles().finished(1)[0].url(), "/work.php");
}

fn assert_key_works(serve: fn(Site) -> Server) {
    // Neither of the limits applies to a keyed request.
    let site = Site::default().ini("prof.key", KEY).ini("prof.request_share", 0).ini("prof.min_duration", "1h");
    let server = serve(site.ini("prof.allow_trace", 1));
    let cookies = [format!("prof_key={KEY}"), format!("theme=dark; prof_mode=alloc; prof_key={KEY}; a=b")];
    let requests: [(&[_], _); 4] = [
        (&[("X-Prof-Key", KEY), ("X-Prof-Mode", "trace")], Mode::Trace),
        (&[("x-prof-key", KEY)], Mode::Sample),
        (&[("Cookie", &cookies[1])], Mode::Alloc),
        (&[("Cookie", &cookies[0])], Mode::Sample),
    ];
    for (headers, mode) in requests {
        assert_eq!(server.get("/pid.php").id(), None);
        let response = server.send("GET", "/work.php", headers).ok();
        let profile = server.profiles().by_id(response.id().unwrap_or_else(|| panic!("{headers:?}: {response:?}")));
        assert_eq!(profile.mode(), mode);
        profile.assert_has(&["handle > work"]);
    }
    server.profiles().finished(requests.len());
    server.scratch.assert_keeps_secret(KEY, &server.full_log());
    server.assert_healthy();
}

#[test]
fn a_header_or_cookie_profiles_a_request_under_fpm() {
    require!(Fpm);
    assert_key_works(Site::fpm);
}

#[test]
fn a_header_or_cookie_profiles_a_request_under_apache() {
    require!(Apache);
    assert_key_works(Site::apache);
}

#[test]
fn nothing_but_the_whole_key_will_do() {
    require!(Fpm);
    let server = Site::default().ini("prof.key", KEY).fpm();
    let (longer, upper, cookie) = (format!("{KEY}x"), KEY.to_uppercase(), format!("not_prof_key={KEY}"));
    let attempts: [&[_]; 7] = [
        &[("X-Prof-Key", "")],
        &[("X-Prof-Key", &KEY[..KEY.len() - 1])],
        &[("X-Prof-Key", &longer)],
        &[("X-Prof-Key", &upper)],
        &[("Cookie", &cookie)],
        &[("X-Prof-Mode", "sample")],
        &[("Prof-Enable", "1"), ("X-Prof-Enable", "1"), ("Cookie", "prof_enable=1")],
    ];
    assert_ignored(&server, &attempts, "/work.php?prof_enable=1");
    server.scratch.assert_keeps_secret(&KEY[..10], &server.full_log());
}

#[test]
fn there_is_no_default_key() {
    require!(Fpm);
    let attempts: [&[_]; 3] = [&[("X-Prof-Key", "")], &[("X-Prof-Key", KEY)], &[("Cookie", "prof_key=")]];
    assert_ignored(&Site::default().fpm(), &attempts, "/work.php?prof_enable=1");
}

#[test]
fn a_short_key_is_refused_without_being_logged() {
    require!(Fpm);
    let short = &KEY[..15];
    let server = Site::default().ini("prof.key", short).fpm();
    assert_ignored(&server, &[&[("X-Prof-Key", short)]], "/work.php?prof_enable=1");
    let log = server.log();
    assert!(log.len() == 1 && log[0].contains("16"), "{log:?}");
    server.scratch.assert_keeps_secret(short, &server.full_log());
}

#[test]
fn a_client_chooses_the_mode_and_nothing_else() {
    require!(Fpm);
    let server = Site::default().ini("prof.key", KEY).fpm();
    let elsewhere = server.scratch.join("elsewhere").display().to_string();
    let cookie = format!("prof_dir={elsewhere}; prof_period=9ms");
    let mut headers = vec![("X-Prof-Key", KEY), ("X-Prof-Id", "chosen"), ("Cookie", &cookie)];
    headers.extend([("X-Prof-Dir", &*elsewhere), ("Prof-Dir", &elsewhere), ("X-Prof-Period", "9ms")]);
    let response = server.send("GET", "/pid.php", &headers).ok();
    assert_ne!(response.id(), Some("chosen"));
    assert_eq!(server.profiles().by_id(response.id().unwrap()).summary().period_ns, MS);
    assert!(!server.scratch.join("elsewhere").exists());

    // A client that swaps the two values must not get the key into the log.
    server.send("GET", "/pid.php", &[("X-Prof-Key", KEY), ("X-Prof-Mode", KEY)]).ok();
    server.scratch.assert_keeps_secret(KEY, &server.full_log());
}

#[test]
fn a_response_to_a_client_without_the_key_names_no_profile() {
    require!(Fpm);
    let server = Site::default().ini("prof.key", KEY).ini("prof.enable", 1).fpm();
    assert_eq!(server.get("/pid.php").ok().id(), None);
    server.profiles().finished(1);
}
