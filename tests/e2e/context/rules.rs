//! How a rule reads a frame, on functions that have the names of WordPress's and on rules of the user's own.

use prof_tests::*;

const HOOKS: &str = "function do_action($name, $callback) { $callback(); }";

fn a_function_on_two_hooks_is_told_apart(mode: Mode) {
    let code = "function twice($name) { do_action($name, 'work'); } twice('first'); twice('sec' . 'ond' . $argv[1]);";
    for php in [Php::code(&format!("{HOOKS} {code}")), Php::code(&format!("{HOOKS} {code}")).jit()] {
        let profile = php.arg("").mode(mode).set("alloc_interval", "4096").profile();
        for hook in ["first", "second"] {
            let pattern = format!("twice > do_action > [hook] {hook} > work");
            assert!(profile.total(profile.main_metric(), &pattern) > 0, "{pattern}: {profile:?}");
        }
    }
}

#[test]
fn time_is_split_between_hooks_as_it_was_spent() {
    let code = "function step() { spin($GLOBALS['ms']); }
        for ($end = hrtime(true) + $argv[1] * 1e9, $heavy = $light = 0; hrtime(true) < $end;) {
            $ms = 0.9; $heavy += lap(fn () => do_action('heavy', 'step'));
            $ms = 0.1; $light += lap(fn () => do_action('light', 'step'));
        }
        report(['[hook] heavy' => $heavy, '[hook] light' => $light]);";
    assert_converges(0.03, |seconds| {
        let ran = Php::code(&format!("{HOOKS} {code}")).arg(seconds).mode(Mode::Sample).set("period", "200us").run();
        let (profile, truth) = (ran.profile(), ran.json());
        let share = |of: &dyn Fn(&str) -> f64| of("[hook] heavy") / (of("[hook] heavy") + of("[hook] light"));
        (share(&|hook| profile.total(Metric::Wall, hook) as f64) - share(&|hook| truth[hook].as_f64().unwrap())).abs()
    });
}

#[test]
fn a_hook_that_ends_before_php_answers_keeps_its_name() {
    let code = "function leaf() { global $text; return $text . $text; } $text = str_repeat('x', 200000);
        foreach (for_ticks(300) as $_) { for ($i = 0; $i < 200; $i++) { do_action('short', 'leaf'); } }";
    let profile = Php::code(&format!("{HOOKS} {code}")).mode(Mode::Sample).set("period", "200us").profile();
    let [named, all] = ["[hook] short > leaf", "leaf"].map(|it| profile.total(Metric::Wall, it));
    assert!(named > all / 10 * 9, "{profile:?}");
}

fn only_the_argument_that_was_passed_is_a_label(mode: Mode) {
    let code = r#"function do_action($name, $change) {
            if ($change === 1) { unset($name); }
            if ($change === 2) { $name = 'wrong'; }
            if ($change === 3) { change($name); }
            work();
        }
        function change(&$name) { $name = 'wrong'; }
        function apply_filters($name) { foreach (['wrong', 'wrong'] as $other) { work(); $name = $other; } }
        function do_action_ref_array($name) { include 'included.php'; }
        class Name { function __toString() { echo 'called'; return 'wrong'; } }
        foreach ([0, 1, 2, 3] as $change) { do_action($change ? 'right' : 'kept', $change); }
        foreach ([7, null, ['wrong'], new Name()] as $name) { do_action($name, 0); }
        apply_filters('right');
        do_action_ref_array(str_repeat('right', 1));"#;
    for php in [Php::code(code), Php::code(code).jit()] {
        let php = if mode == Mode::Alloc { php } else { php.with_malloc() };
        let php = php.file("included.php", "<?php unset($name); $other = str_repeat('wrong', 1); work();");
        let profile = php.mode(mode).run_unchanged().clean().profile();
        let names = profile.names(Kind::Context);
        assert!(names.iter().all(|name| !name.starts_with("[hook]") || !name.contains("wrong")), "{names:?}");
        assert!(names.iter().all(|name| name != "[hook] 7"), "{names:?}");
        profile.assert_has(&["do_action > [hook] kept > work", "do_action > work"]);
    }
}

pub fn reused_strings() -> Php {
    Php::code(&format!("require '{}';", checkout().join("tests/php/reused_strings.php").display()))
}

pub fn assert_has_only_true_names(profile: &Recorded) {
    profile.assert_has(&["option > apply_filters > [hook] option_slow > spin", "login"]);
    let names = [Kind::Context, Kind::Query].map(|kind| profile.names(kind)).concat();
    assert!(!names.iter().any(|name| name.contains("hunter")), "{names:?}");
}

/// With the JIT, some releases are never interrupted, and the ticker reads frames that may have gone.
#[test]
fn a_string_that_takes_the_place_of_a_name_is_never_stored() {
    let mut running = reused_strings().jit().mode(Mode::Sample).set("period", "100us").spawn();
    running.wait_for_output("ready");
    assert_has_only_true_names(&running.finish().clean().profile());
}

#[test]
fn names_are_masked_and_their_number_is_bounded() {
    let code = "foreach (['reset_x7Kq9ZpL2', 'mail:ann@example.org', 'save_post_' . $argc . '7'] as $name) { do_action($name, fn () => 0); }
        for ($i = 0; $i < 6000; $i++) { do_action(strtr(\"$i\", '0123456789', 'aeinorstld'), fn () => 0); }";
    let ran = Php::code(&format!("{HOOKS} {code}")).mode(Mode::Trace).run().clean();
    let profile = ran.profile();
    profile.assert_has(&["[hook] reset_*", "[hook] mail:*", "[hook] save_post_*", "[hook] *"]);
    assert!(profile.names(Kind::Context).len() < 4200 && profile.warns_of("names of hooks"));
    ran.scratch.assert_keeps_secret("x7Kq9ZpL2", &ran.stderr);
}

fn a_model_is_named_by_the_class_that_was_called(mode: Mode) {
    let code =
        "abstract class Model { static function all() { work(); } static function __callStatic($name, $_) { work(); } }
        class Order extends Model {} class User extends Model {}
        Order::all(); User::all(); User::where();";
    let profile = Php::code(code).mode(mode).profile();
    profile.assert_has(&["Order::all > work", "User::all > work", "User::where > work"]);
    // A tick that is answered only after the call has returned knows just the class that declares the method.
    if mode == Mode::Trace {
        profile.assert_lacks(&["Model::all > work"]);
    }
}

#[test]
fn a_pattern_that_is_a_literal_is_a_frame() {
    let code = r"$text = str_repeat('ab ', 30000); $other = '/(b )+c' . $argc . '/';
        foreach (for_ticks(200) as $_) {
            preg_match_all('/(a)b/', substr($text, strlen(trim(' ')))); preg_replace('/b\s/', '', $text); preg_match($other, $text);
        }";
    for mode in [Mode::Sample, Mode::Trace] {
        require!(Since(if mode == Mode::Trace { 80200 } else { 70400 }));
        for php in [Php::code(code), Php::code(code).opcache()] {
            let profile = php.mode(mode).profile();
            profile.assert_has(&["preg_match_all > [regex] /(a)b/", r"preg_replace > [regex] /b\s/"]);
            assert!(profile.names(Kind::Context).iter().all(|name| !name.contains("(b )")), "{profile:?}");
        }
    }
}

#[test]
fn a_user_adds_rules_and_a_bad_one_is_logged() {
    let rules = "# The shop's own\r\nShop\\Bus::send  command  this.name \"/\" arg0::class\r\nrender hook\r\n";
    let code = r"class Pay {} require 'bus.php'; (new Shop\Child())->send(new Pay());";
    let bus = r"<?php namespace Shop; class Bus { private $name = 'billing'; function send($command) { \work(); } }
        class Child extends Bus { private $name = 'wrong'; }";
    let php = Php::code(code).file("bus.php", bus).file("shop.rules", rules);
    let ran = php.set("context", "shop.rules").mode(Mode::Sample).run().ok();
    ran.profile().assert_has(&["Shop\\Bus::send > [command] billing/Pay > work"]);
    ran.assert_logged(&["shop.rules:3", "must follow hook"]);

    let ran = Php::code(&format!("{HOOKS} do_action('init', 'work');")).set("context", "none").mode(Mode::Sample).run();
    ran.profile().assert_has(&["[hook] init"]);
    ran.assert_logged(&["prof.context", "none", "No such file"]);
}

#[test]
fn a_user_adds_rules_for_endpoints() {
    let rules = r#"Router::$current endpoint "/" this.page if this.found
        Route endpoint this.pattern::route if this.rank=2
        $pages endpoint "page " this.shown"#;
    let page = "<?php class Router { static $current; }
        class Route { private $pattern = 'orders/{id:\\d+}'; public $rank; function __construct($rank) { $this->rank = $rank; } }
        class Subroute extends Route {}
        function route() { $routes = [new Route(1), new Subroute(2)]; header('Vary: Accept'); return $routes; }
        if (isset($_GET['static'])) { Router::$current = (object) ['page' => 'cart', 'found' => true]; }
        if (isset($_GET['object'])) { route(); }
        if (isset($_GET['global'])) { $pages = ['shown' => 'home']; }";
    let address = free_address();
    let php = Php::with_args(["-S", &address.to_string(), "app.php"]).file("app.php", page).file("shop.rules", rules);
    let mut site = php.opcache().set("context", "shop.rules").mode(Mode::Sample).spawn();
    site.wait_until(|| std::net::TcpStream::connect(address).is_ok());
    for query in ["static&object", "object&global", "global", "none"] {
        run(clean_command("curl").args(["-s", &format!("http://{address}/17?{query}")])).ok();
    }
    assert_eq!(super::endpoints(&site.profiles(), 4), ["GET /cart", "GET /orders/{id}", "GET page home", "GET /{id}"]);
}

#[test]
fn a_value_that_is_moving_in_memory_is_not_followed() {
    let code = "class Log { public $text = 'a'; function add() { $this->text .= str_repeat('b', 3 << 20); } }
        for ($log = new Log(), $i = 0; $i < 12; $i++) { $log->add(); $others[] = str_repeat('c', 3 << 20); } echo 'alive';";
    let php = Php::code(code).file("log.rules", "Log::add text this.text").set("context", "log.rules");
    let ran = php.ini("memory_limit", -1).mode(Mode::Alloc).run().clean();
    assert_eq!(ran.stdout, "alive");
    assert!(ran.profile().total(Metric::Alloc, "Log::add") > 60 * MB);
}

#[test]
fn a_console_tool_has_its_command_as_the_endpoint() {
    for (line, endpoint) in [("drush @prod -y cron", "drush cron"), ("wp plugin update akismet", "wp plugin update")] {
        let php = Php::with_args(line.split(' ')).file("drush", "<?php").file("wp", "<?php");
        assert_eq!(php.mode(Mode::Sample).profile().summary().endpoint(), endpoint);
    }
}

in_modes_with_context!(
    a_function_on_two_hooks_is_told_apart,
    only_the_argument_that_was_passed_is_a_label,
    a_model_is_named_by_the_class_that_was_called,
);
