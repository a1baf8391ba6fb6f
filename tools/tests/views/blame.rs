//! Which line and which package a cost is put on, and what it is counted over.

use prof_profile::{Metric, Mode};
use serde_json::json;

use crate::support::*;

#[test]
fn a_builtin_is_split_by_the_lines_that_call_it() {
    let stack = |name, line| format!("/app/index.php #9 > {name} @/app/a.php:{line} #{line} > usleep");
    let place = Place::of(Sketch::new(Mode::Sample).waiting(&[
        (&stack("lock", 3), 90),
        (&stack("fraud", 4), 70),
        (&stack("mail", 5), 40),
    ]));
    assert_has(&place.prof("top"), "usleep 45.0% from /app/a.php:3");
    let findings = place.json("explain")["findings"].clone();
    assert_eq!(json!([0, 1, 2].map(|at| &findings[at]["share"])), json!([0.45, 0.35, 0.2]));
}

#[test]
fn a_plugin_is_charged_for_what_it_makes_the_core_do() {
    const BOOT: &str = "/www/index.php #1 > /www/wp-config.php #9 > /www/wp-settings.php #5";
    const QUERY: &str = "wpdb::query @/www/wp-includes/db.php:1 #2 > mysqli_query > SELECT SLEEP(?)";
    let place = Place::of(
        Sketch::new(Mode::Sample)
            .waiting(&[(&format!("{BOOT} > /www/wp-content/mu-plugins/slow.php #4 > {QUERY}"), 600)])
            .computing(&[
                (&format!("{BOOT} > [compile] > /www/wp-content/mu-plugins/slow.php"), 10),
                (&format!("{BOOT} > init @/www/wp-includes/init.php:1 #2 > md5"), 150),
            ]),
    );
    let costs = place.costs("--by package");
    assert_eq!([costs["plugin slow"][0], costs["WordPress core"][0]], [600 * MS, 160 * MS]);
    assert_has(&place.prof("top"), "SELECT SLEEP(?) from /www/wp-content/mu-plugins/slow.php:4");
    assert_has(&place.prof("top"), "md5 from /www/wp-includes/init.php:2");
}

#[test]
fn a_middleware_is_not_blamed_for_what_it_passes_on() {
    const LARAVEL: &str = "/app/vendor/laravel/framework/src";
    let next = format!("{{closure:Pipeline.php:9}} @{LARAVEL}/Pipeline.php:9 #10");
    let auth = format!(
        "/app/index.php #5 > Http\\Kernel::handle @{LARAVEL}/Kernel.php:1 #2 > {next} > Auth::handle @/app/Auth.php:3"
    );
    let query = |table| format!("Model::get @{LARAVEL}/Model.php:1 #2 > PDO::query > SELECT * FROM {table}");
    let place = Place::of(Sketch::new(Mode::Sample).waiting(&[
        (&format!("{auth} #4 > {}", query("users")), 100),
        (&format!("{auth} #5 > {next} > {}", query("sessions")), 200),
        (&format!("{auth} #5 > {next} > /app/views/cart.php #14 > {}", query("items")), 300),
    ]));
    let text = place.prof("top");
    assert_has(&text, "users from /app/Auth.php:4");
    assert_has(&text, &format!("sessions from {LARAVEL}/Model.php:2"));
    assert_has(&text, "items from /app/views/cart.php:14");
    let costs = place.costs("--by package");
    assert_eq!([costs["application"][0], costs["laravel/framework"][0]], [400 * MS, 200 * MS]);
}

#[test]
fn a_run_with_forks_has_its_own_duration() {
    let place = Place::new();
    for (pid, start_ms, ms) in [(1, 0, 1500), (2, 100, 20), (3, 200, 20)] {
        let sketch = Sketch::new(Mode::Sample).waiting(&[("/app/index.php #1 > usleep", ms)]);
        sketch.and(|it| (it.run, it.pid, it.started_ns) = ("run".into(), pid, (1000 + start_ms) * MS)).save(&place);
    }
    assert_has(&place.prof("top ."), "1.50 s wall, 0 ns CPU in 3 processes");
    assert_eq!(place.json("explain .")["requests"], 1);
}

#[test]
fn calls_are_a_mean_over_the_requests_that_counted_them() {
    const STATEMENT: &str = "/app/index.php > PDO::query > SELECT ?";
    let place = Place::new();
    for _ in 0..2 {
        Sketch::new(Mode::Trace)
            .url("/")
            .with(Metric::Calls, &[(STATEMENT, 12)])
            .waiting(&[(STATEMENT, 10)])
            .save(&place);
        Sketch::new(Mode::Sample).url("/").waiting(&[(STATEMENT, 10)]).save(&place);
    }
    assert_eq!(place.json("top .")["repeats"][0]["calls_per_request"], 12);
    assert_has(&place.prof("top ."), "40.0 ms wall in all (10.0 ms per request)");
    assert_has(&place.prof("top . -m calls"), "summed over the 2 of 4 requests that recorded them");
    assert_has(&place.prof("explain ."), "12 times per request, which takes 10.0 ms per request");
    assert_has(&place.prof("explain . --focus PDO::query"), "before the filters, 40.0 ms wall");
}

#[test]
fn a_theme_is_not_blamed_for_having_the_page_rendered() {
    let stack = |line, callee| {
        format!("/www/wp-content/themes/a/index.php #{line} > {callee} @/www/wp-includes/a.php:1 #2 > md5")
    };
    let place =
        Place::of(Sketch::new(Mode::Sample).computing(&[(&stack(1, "wp_head"), 100), (&stack(2, "wp_kses"), 200)]));
    let costs = place.costs("--by package");
    assert_eq!([costs["theme a"][0], costs["WordPress core"][0]], [200 * MS, 100 * MS]);
}
