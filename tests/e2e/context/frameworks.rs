//! Debian's Laravel, Symfony, Slim and PHPUnit.

use std::collections::BTreeSet;

use prof_tests::*;

use super::{counts, endpoints, for_frameworks};

const LARAVEL: &str = include_str!("../../php/apps/laravel.php");
const SYMFONY: &str = include_str!("../../php/apps/symfony.php");

/// A site whose page `/app.php` is an application.
fn serve(application: &str, mode: Mode) -> Server {
    let site = for_frameworks(Site::default()).opcache().ini("prof.enable", 1).ini("prof.mode", mode.name());
    site.scratch.mkdir("www/bootstrap/cache", 0o777);
    site.scratch.write("www/views/shop/cart.blade.php", "<h1>Cart</h1>\n@include('shop.line')");
    site.scratch.write("www/views/shop/line.blade.php", "@php(work())");
    site.page("app.php", application.trim_start_matches("<?php")).fpm()
}

fn laravel_has_views_events_models_and_counted_queries(mode: Mode) {
    require!(Fpm, Since(80100), Extension("mbstring"));
    let server = serve(LARAVEL, mode);
    // The second request finds its views compiled and cached.
    (0..2).for_each(|_| _ = server.get("/app.php/cart").ok());
    for profile in server.profiles().finished(2) {
        assert_eq!(profile.summary().endpoint(), "GET /cart");
        profile.assert_has(&["[view] shop/cart.blade.php", "[view] shop/line.blade.php > work", "[event] OrderShown"]);
        profile.assert_has(&["Order::all > Order::query", "Customer::all > Customer::query"]);
        let find = r#"select * from "orders" where "orders"."id" = ? limit ?"#;
        assert_eq!(profile.own(counts(&profile), find), 25, "{profile:?}");
        assert_eq!(profile.summary().queries, Some(28));
    }
}

#[test]
fn requests_to_four_routes_have_four_endpoints() {
    require!(Fpm, Since(80100), Extension("mbstring"));
    let (server, count) = (serve(LARAVEL, Mode::Sample), soak(60, 2000));
    let mut random = fastrand::Rng::with_seed(1);
    for request in 0..count {
        let (id, name) = (random.u32(..), String::from_iter((0..5).map(|_| random.lowercase())));
        let paths =
            [format!("/orders/{id}"), format!("/orders/{name}/lines/{id}"), format!("/people/{name}"), "/".into()];
        server.get(&format!("/app.php{}", paths[request % 4])).ok();
    }
    let expected = ["GET /", "GET /orders/{order}", "GET /orders/{order}/lines/{line}", "GET /people/{name}"];
    assert_eq!(Vec::from_iter(BTreeSet::from_iter(endpoints(&server.profiles(), count))), expected);
}

#[test]
fn symfony_has_routes_events_views_and_counted_queries() {
    require!(Fpm, Since(80100), Extension("pdo_sqlite"));
    let server = serve(SYMFONY, Mode::Sample);
    server.get("/app.php/cart").ok();
    // With no body, the headers leave only when the request's objects are gone.
    server.get("/app.php/orders/17/ann%20lee.json");
    assert_eq!(endpoints(&server.profiles(), 2), ["GET /cart", "GET /orders/{id}/{name}.{_format}"]);
    let cart = &server.profiles().all()[0];
    cart.assert_has(&["[event] kernel.request", "[view] cart.html.twig > work"]);
    assert_eq!(cart.own(Metric::Waits, "SELECT ? AS price"), 12);
}

#[test]
fn slim_has_routes() {
    require!(Fpm, Since(80100));
    let code = "require '/usr/share/php/Slim/autoload.php'; $app = new Slim\\App();
        $app->get('/other', fn () => 'ok');
        $app->group('/people', fn () => $app->get('/{name:[a-z]+}', fn () => 'ok'));
        $app->run();";
    let server = serve(code, Mode::Sample);
    server.get("/app.php/people/ann").ok();
    assert_eq!(endpoints(&server.profiles(), 1), ["GET /people/{name}"]);
}

fn a_worker_has_jobs_and_can_leave_a_profile_for_each(mode: Mode) {
    require!(Since(80100), Extension("mbstring"));
    for application in [LARAVEL, SYMFONY] {
        let php = || for_frameworks(Php::code(application.trim_start_matches("<?php"))).mode(mode);
        php().profile().assert_has(&["[job] SendInvoice", "[job] ResizePhoto"]);
        for php in [php(), php().jit()] {
            let ran = php.set("per_job", "1").run().clean();
            assert_eq!(endpoints(&ran.profiles(), 3), ["SendInvoice", "ResizePhoto", "SendInvoice"]);
            ran.profiles().all()[1].assert_has(&["[job] ResizePhoto", "work"]);
            ran.profiles().all()[1].assert_lacks(&["[job] SendInvoice"]);
        }
    }
}

#[test]
fn phpunit_has_tests_with_their_set_up_and_data_sets() {
    require!(Since(80100), Extension("mbstring"));
    let test = "<?php require 'lib.php'; final class CartTest extends PHPUnit\\Framework\\TestCase {
            private $name = 'wrong';
            protected function setUp(): void { work(); }
            function testTotal() { $this->assertTrue(true); }
            /** @dataProvider prices */ function testPrice($price) { $this->assertTrue(true); }
            static function prices() { return [[1], [2], 'ann@example.org' => [3]]; }
        }";
    let php = Php::with_args(["/usr/bin/phpunit", "--no-configuration", "--do-not-cache-result", "CartTest.php"]);
    let profile = for_frameworks(php).file("CartTest.php", test).mode(Mode::Sample).run().ok().profile();
    let tests = ["testTotal", "testPrice#0", "testPrice#1", "testPrice"];
    tests.into_iter().for_each(|test| profile.assert_has(&[&format!("[test] CartTest::{test} > CartTest::setUp")]));
}

in_modes_with_context!(
    laravel_has_views_events_models_and_counted_queries,
    a_worker_has_jobs_and_can_leave_a_profile_for_each
);
