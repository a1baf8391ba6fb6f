//! What a profile says of a request, and what it never stores. Statements and URLs are in `waits`.

use prof_tests::*;

const SECRET: &str = "k9Xq27ZbT4mW81vLc5Rd";

fn nothing_secret_in_a_request_is_stored(mode: Mode) {
    require!(Fpm);
    let site = Site::default().ini("prof.enable", 1).ini("prof.mode", mode.name());
    let site = site.pool(&format!("env[DB_PASSWORD] = {SECRET}")).web(&format!("fastcgi_param API_TOKEN {SECRET};"));
    let server = site.page("login.php", "function check($password) { work(); } check($_GET['token']);").fpm();
    let (cookie, bearer) = (format!("session={SECRET}"), format!("Bearer {SECRET}"));
    let url = format!("/login.php/reset/{SECRET}/confirm?token={SECRET}&action=edit&page={SECRET}&{SECRET}");
    server.send("GET", &url, &[("Cookie", &cookie), ("Authorization", &bearer), ("Referer", &url)]).ok();
    let url = server.profiles().finished(1)[0].url();
    assert!(url.starts_with("/login.php/reset/") && url.contains("/confirm?action=edit"), "{url}");
    server.scratch.assert_keeps_secret(SECRET, &server.full_log());
}

#[test]
fn paths_lose_their_tokens_and_keep_their_words() {
    require!(Fpm);
    let server = Site::default().ini("prof.enable", 1).ini("prof.keep_params", "view, tab").fpm();
    let tokens = [
        "d41d8cd98f00b204e9800998ecf8427e",
        "123e4567-e89b-12d3-a456-426614174000",
        "eyJhbGciOiJIUzI1NiJ9.eyJpZCI6MX0.c2lnbmF0dXJl",
        "x7Kq9ZpL2",
        "9f86d081",
        "K4TD-7QXA",
        "4111-1111-1111-1111",
        "mhqzrwkdutpxvbne",
        "jane@example.com",
        "jane%40example.com",
    ];
    let words = ["/pid.php/api/v2/order-confirmation", "/pid.php/wp-admin/admin-ajax.php?view=list_all&tab=2"];
    for url in
        tokens.map(|token| format!("/pid.php/a/{token}/b?view={token}&action=edit")).iter().map(|it| &**it).chain(words)
    {
        server.get(url).ok();
    }
    let urls: Vec<_> = server.profiles().finished(tokens.len() + words.len()).iter().map(Recorded::url).collect();
    for (url, token) in urls.iter().zip(tokens) {
        assert!(url.starts_with("/pid.php/a/") && !url.contains(&token[..4]) && !url.contains("action"), "{url}");
    }
    assert_eq!(urls[tokens.len()..], words);
}

#[test]
fn of_a_command_line_only_a_tools_subcommand_is_stored() {
    let password = format!("--password={SECRET}");
    let cases: [(&[&str], &str); 6] = [
        (&["artisan", "queue:work", &password, SECRET], "queue:work"),
        (&["composer", "install"], "install"),
        (&["artisan", "--token", SECRET], ""),
        (&["artisan", SECRET], ""),
        (&["login.php", "hunter", SECRET], ""),
        (&["-r", &format!("$password = '{SECRET}';")], ""),
    ];
    for (args, command) in cases {
        let php = Php::with_args(args).env("DB_PASSWORD", SECRET).mode(Mode::Trace);
        let ran =
            ["artisan", "composer", "login.php"].iter().fold(php, |php, name| php.file(name, "<?php")).run().clean();
        assert_eq!(ran.profile().summary().command, command, "{args:?}");
        ran.scratch.assert_keeps_secret(SECRET, &ran.stderr);
    }
}

in_every_mode!(nothing_secret_in_a_request_is_stored);
