//! The manual's commands, run as they stand, and its links.
//!
//! The pages' examples are large enough to show a real change. Here they are made small, so the tests assert what is
//! exact, such as names and counts, and leave the statistics to each command's own tests.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::Path;

use prof_tests::*;

fn text(page: &str) -> String {
    fs::read_to_string(checkout().join(page)).unwrap()
}

/// The code blocks of one language in a page.
fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = text(page);
    let starts = text.split(&format!("```{language}\n")).skip(1).map(str::to_owned).collect::<Vec<_>>();
    assert!(!starts.is_empty(), "{page} has no {language}");
    starts.iter().map(|start| start.split("```").next().unwrap().to_owned()).collect()
}

/// The commands of a page, in the blocks that hold a text.
fn commands(page: &str, holding: &str) -> String {
    let found = String::from_iter(blocks(page, "sh").into_iter().filter(|block| block.contains(holding)));
    assert!(!found.is_empty(), "{page} has no command with {holding}");
    found
}

/// Replaces a text that must be there.
#[track_caller]
fn swap(commands: &str, old: &str, new: &str) -> String {
    assert!(commands.contains(old), "no {old} in {commands}");
    commands.replace(old, new)
}

/// Runs commands in a directory that looks like a built checkout, with `prof` and an unconfigured `php` on the path,
/// and gives all that they print. `sudo` does nothing, and `pgrep` finds only `$MASTER`.
#[track_caller]
fn shell(scratch: &Scratch, commands: &str) -> String {
    if !scratch.join("build").exists() {
        for folder in ["scripts", "bench", "examples"] {
            symlink(checkout().join(folder), scratch.join(folder)).unwrap();
        }
        symlink(built("prof").parent().unwrap(), scratch.join("build")).unwrap();
        symlink(&installation().binary, scratch.mkdir("bin", 0o755).join("php")).unwrap();
    }
    let mut bash = clean_command("bash");
    bash.current_dir(scratch.path()).env("PROF_DIR", scratch.profiles().0).env("HOME", scratch.path());
    bash.env("PHP_INI_SCAN_DIR", scratch.join("conf.d"));
    let setup = r#"exec 2>&1; PATH=$PWD/bin:$PWD/build:$PATH; sudo() { "$@"; }; pgrep() { echo "$MASTER"; }"#;
    run(bash.args(["-euc", &format!("{setup}\n{commands}")])).ok().stdout
}

#[track_caller]
fn assert_shows(output: &str, promises: &[&str]) {
    for promised in promises {
        assert!(output.contains(promised), "no {promised} in {output}");
    }
}

#[test]
fn a_slow_page_is_recorded_explained_and_fixed() {
    require!(Debian, Fpm, Native);
    let mut steps = blocks("docs/slow-page.md", "sh");
    // The scratch site stands last on the page.
    steps.rotate_right(1);
    // A profile is written just after its response, and nobody types as fast as this.
    let setup = r#"trap 'scripts/wordpress stop /tmp/site' EXIT; sent=0
        curl() { command curl "$@"; sent=$((sent + 1)); }
        finished() { prof list --json 2>/dev/null | grep -o '"state":"finished"' | wc -l; }
        sudo() { until [ "$(finished)" -ge $sent ]; do sleep 0.05; done; "$@"; }"#;
    let fix = r#"sed -i 's/\.= \$wpdb/.= $counts[$tag] ??= (string) $wpdb/; s/global \$wpdb;/& static $counts;/' \
        /tmp/site/wordpress/wp-content/mu-plugins/tag-counts.php; sleep 1; fixed="#;
    let steps = swap(&swap(&steps.concat(), "seq 20", "seq 4"), "fixed=", fix);
    let scratch = Scratch::default();
    let site = scratch.join("site");
    let output = shell(&scratch, &format!("{setup}\n{steps}").replace("/tmp/site", site.to_str().unwrap()));

    assert_shows(&output, &["tag-counts.php:6` (in `plugin tag-counts`)", "600 times per request"]);
    assert_shows(&output, &["$title .= $wpdb->get_var(", "10  render_block_core_post_title"]);
    assert_shows(&output, &["before: 4 requests of GET home", "after:  4 requests of GET home"]);
    assert!(scratch.read("report.html").contains("canvas"));
}

#[test]
fn a_slow_site_is_ranked_and_a_deploy_compared() {
    require!(Fpm, Native);
    let settings = swap(&blocks("docs/slow-site.md", "ini").concat(), "= 1m", "= 200ms");
    let settings = settings.lines().map(|line| line.split_once(" = ").unwrap());
    let page = "function related_posts() { usleep(1000 * $_GET['ms']); }
        Prof\\label('endpoint', 'GET ' . $_GET['name']); related_posts();";
    let site = settings.fold(Site::default(), |site, (name, value)| site.ini(name, value));
    let server = site.page("page.php", page).fpm();
    let visit = |name: &str, times: usize, ms: u32| {
        (0..times).for_each(|_| drop(server.get(&format!("/page.php?name={name}&ms={ms}"))));
    };
    let wait_for_requests = |count: u32| {
        let ranking = || shell(&server.scratch, "prof top --by endpoint 2>/dev/null || true");
        wait_for("the roll-ups", || ranking().starts_with(&format!("{count} requests")).then_some(()));
    };

    visit("home", 60, 2);
    visit("single", 10, 20);
    wait_for_requests(70);
    let output = shell(&server.scratch, &(commands("docs/slow-site.md", "") + &commands("README.md", "--endpoint")));
    assert_shows(&output, &["p99", "GET single", "`related_posts` at", "package", "usual: "]);

    let moment = shell(&server.scratch, "sleep 1; date -u '+%F %T'");
    visit("single", 5, 60);
    wait_for_requests(75);
    let comparison = swap(&commands("docs/deploy.md", "--at"), "2027-01-31 14:00", moment.trim());
    assert_shows(&shell(&server.scratch, &comparison), &["before: 70 requests", "after:  5 requests of GET single"]);
}

#[test]
fn a_script_is_drawn_and_compared_before_a_deploy() {
    require!(Native);
    let scratch = Scratch::default();
    scratch.write("app.php", "<?php function work() { usleep(20000); } work();");
    let output = shell(&scratch, &(commands("README.md", "app.php") + &commands("docs/deploy.md", "--repeat")));
    assert_shows(&output, &["before: 8 runs", "after:  8 runs"]);
    assert!(scratch.read("app.svg").contains("work"));
}

#[test]
fn a_leak_is_named_in_a_running_worker_and_at_a_death() {
    require!(Native);
    let code = "class Log { public $lines = []; } function job($log) { $log->lines[] = str_repeat('x', 1 << 16); }
        for ($log = new Log, print 'ready'; count($log->lines) < 8000; usleep(10000)) { job($log); }";
    let mut worker = Php::code(code).ini("memory_limit", "1G").set("allow_attach", "1").spawn();
    worker.wait_for_output("ready");
    let attach = swap(&commands("docs/leak.md", "attach"), "--for 1m", "--for 2s");
    let setup = format!("PID={}; PROF_DIR={}", worker.pid(), worker.profiles().0.display());
    assert_shows(&shell(&Scratch::default(), &format!("{setup}\n{attach}")), &["Log->lines", "/min"]);
    drop(worker);

    let death = swap(&commands("docs/leak.md", "memory_limit"), "leak.php", "leak.php || [ $? = 255 ]");
    assert_shows(&shell(&Scratch::default(), &death), &["$bus → Bus->listeners kept", "Importer->rows"]);
}

#[test]
fn a_full_pool_shows_its_lock_from_outside() {
    require!(Debian, Fpm, Root, Native);
    let page = "function count_visit() { flock(fopen(__FILE__, 'r'), LOCK_EX); } count_visit();";
    let server = Site::default().workers(3).page("visit.php", page).fpm();
    let in_shell = |commands: &str| shell(&server.scratch, &format!("MASTER={}\n{commands}", server.master.pid()));
    let output = std::thread::scope(|scope| {
        // The requests end when this is dropped, also by a panic.
        let lock = File::open(server.scratch.join("www/visit.php")).unwrap();
        lock.lock().unwrap();
        for _ in 0..3 {
            scope.spawn(|| server.get("/visit.php"));
        }
        let stacks = commands("README.md", "prof stacks");
        wait_for("a full pool", || in_shell(&stacks).contains("3 workers in flock").then_some(()));
        in_shell(&swap(&commands("docs/full-pool.md", ""), "--for 10s", "--for 1s"))
    });
    assert_shows(&output, &["3 workers: 3 busy", "from outside", "Waiting for a lock", "`count_visit` at"]);
}

#[test]
fn a_slow_test_is_ranked_and_breaks_its_budget() {
    require!(Debian, Native);
    let scratch = Scratch::default();
    let extensions = text("scripts/php-extensions.txt");
    let extensions = extensions.lines().filter_map(|name| installation().loader(name));
    scratch.write("conf.d/all.ini", String::from_iter(extensions.map(|(key, file)| format!("{key}={file}\n"))));
    scratch.write("prof.toml", blocks("docs/slow-tests.md", "toml").concat());
    scratch.write(
        "tests/CartTest.php",
        "<?php class CartTest extends PHPUnit\\Framework\\TestCase {
            function testSharedCart() { $this->assertNull(usleep(50000)); }
            function testLargeOrder() {
                for ($db = new PDO('sqlite::memory:'), $i = 0; $i < 50; $i++) { $db->query(\"SELECT $i\"); }
                $this->assertTrue(true);
            }
        }",
    );
    let steps = swap(&commands("docs/slow-tests.md", ""), "prof.toml profiles", "prof.toml profiles || echo exit $?");
    let output = shell(&scratch, &format!("mkdir -p vendor/bin; ln -s /usr/bin/phpunit vendor/bin\n{steps}"));
    assert_shows(&output, &["  CartTest::testSharedCart\n", "Filtered by --focus", "exit 1"]);
    assert_shows(&output, &[text("docs/slow-tests.md").lines().find(|line| line.starts_with("BROKEN")).unwrap()]);
}

#[test]
fn each_modes_commands_show_what_the_page_promises() {
    require!(Native);
    let scratch = Scratch::default();
    scratch.write(
        "app.php",
        "<?php namespace App; class PDO { static function query() { usleep(1000); } }
        class Cart { static function total() { for ($end = hrtime(true) + 5e7; hrtime(true) < $end;); } }
        Cart::total(); for ($i = 0; $i < 17; $i++) { PDO::query(); }",
    );
    scratch.write("import.php", "<?php function keep() { return str_repeat('x', 1 << 18); } for ($i = 0; $i < 300; $i++) { $all[] = keep(); usleep(10000); }");
    let output = shell(&scratch, &commands("docs/modes.md", ""));
    assert_shows(&output, &["static function total()", "17 calls", "DO_", "str_repeat", "/min"]);
    assert!(scratch.read("app.svg").contains("Cart::total"));
}

#[test]
fn the_worker_recipe_leaves_a_labelled_profile_for_each_slow_job() {
    let jobs = "class Job {
            public $name; public $us;
            function __construct($name, $us) { $this->name = $name; $this->us = $us; }
            function load() { usleep($this->us); } function handle($rows) {}
        }
        $queue = [new Job('SendInvoice', 250000), new Job('SendInvoice', 300000)];";
    let ran = Php::code(&format!("{jobs}\n{}", blocks("docs/api.md", "php").concat())).run().clean();
    for profile in ran.profiles().finished(2) {
        assert_eq!(profile.labels()["job"], "SendInvoice");
        profile.assert_has(&["load", "usleep"]);
    }
}

/// The path of each page, from the checkout.
fn pages() -> Vec<String> {
    let docs = fs::read_dir(checkout().join("docs")).unwrap();
    let docs = docs.map(|entry| format!("docs/{}", entry.unwrap().file_name().display()));
    let top = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md"].map(String::from);
    docs.filter(|name| name.ends_with(".md")).chain(top).collect()
}

/// A page without its code blocks.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// The anchors that GitHub gives to a page's headings.
fn anchors(page: &Path) -> BTreeSet<String> {
    let prose = prose(page).to_lowercase();
    let headings = prose.lines().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches('#').trim());
    let is_kept = |letter: &char| letter.is_alphanumeric() || "-_".contains(*letter);
    headings.map(|heading| heading.replace(' ', "-").chars().filter(is_kept).collect()).collect()
}

#[test]
fn every_link_resolves_and_the_readme_leads_to_every_page() {
    let mut faults = vec![];
    for page in pages() {
        let path = checkout().join(&page);
        let prose = prose(&path);
        let links = prose.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            if !target.exists() || !anchor.is_empty() && !anchors(&target).contains(anchor) {
                faults.push(format!("{page} links to {link}"));
            }
        }
        if page != "README.md" && !text("README.md").contains(&format!("]({page}")) {
            faults.push(format!("README.md does not link to {page}"));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

/// This covers the commands within sentences too, which no test runs.
#[test]
fn every_option_that_follows_a_command_is_in_its_help() {
    let help = |command: &str| run(clean_command(built("prof")).args(["help", command]));
    let mut used = BTreeSet::new();
    for page in pages().into_iter().filter(|page| page != "CHANGELOG.md") {
        for rest in text(&page).split("prof ").skip(1) {
            let line = rest.split(['`', '\n', '|', '#', '&', ';']).next().unwrap();
            let mut words = line.split(' ').take_while(|word| *word != "--");
            let command = words.next().unwrap_or_default();
            let options = words.filter(|word| word.starts_with("--") && word.ends_with(char::is_alphabetic));
            used.extend(options.map(|option| (command.to_owned(), option.to_owned(), page.clone())));
        }
    }
    assert!(used.len() > 30, "{used:?}");
    for (command, option, page) in used {
        assert!(help(&command).stdout.contains(&option), "{page} has prof {command} {option}");
    }
}
