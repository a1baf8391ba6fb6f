//! Debian's WordPress and MediaWiki.

use prof_tests::*;

use super::{endpoints, for_frameworks};

/// A site of `scripts/wordpress`, which runs on Debian's PHP, until this is dropped.
struct WordPress {
    scratch: Scratch,
    url: String,
    /// The database is in its process group.
    _starter: Process,
}

fn script(action: &str, scratch: &Scratch) -> std::process::Command {
    let mut script = clean_command(checkout().join("scripts/wordpress"));
    script.arg(action).arg(scratch.path()).env("HOME", scratch.path());
    script
}

impl WordPress {
    fn start() -> Self {
        let (scratch, extension) = (Scratch::default(), format!("zend_extension={}", built("prof.so").display()));
        let mut starter = Process::spawn(script("start", &scratch).args(["-d", &extension]));
        Self { scratch, url: starter.wait().ok().stdout.trim().to_owned(), _starter: starter }
    }
}

impl Drop for WordPress {
    fn drop(&mut self) {
        run(&mut script("stop", &self.scratch));
    }
}

#[test]
fn wordpress_has_hooks_templates_and_actions() {
    require!(Debian);
    let site = WordPress::start();
    let plugin = "<?php function slow($text) { usleep(30000); return $text; } add_filter('the_content', 'slow');";
    site.scratch.write("wordpress/wp-content/mu-plugins/slow.php", plugin);
    let cases = [
        ("/?p=4", "GET single"),
        ("/?s=heron", "GET search"),
        ("/?feed=rss2", "GET feed"),
        ("/?rest_route=/wp/v2/posts/4", "GET /wp-json/wp/v2/posts/{id}"),
        ("/wp-admin/admin-ajax.php?action=heartbeat", "GET /wp-admin/admin-ajax.php?action=heartbeat"),
        ("/?p=4&embed=1", "GET embed.php"),
    ];
    for (path, _) in cases {
        run(clean_command("curl").args(["-s", &format!("{}{path}&prof=1", site.url)])).ok();
    }
    assert_eq!(endpoints(&site.scratch.profiles(), cases.len()), cases.map(|(_, endpoint)| endpoint));
    let post = &site.scratch.profiles().all()[0];
    post.assert_has(&["apply_filters > [hook] the_content > WP_Hook::apply_filters > slow"]);
    assert!(post.summary().queries > Some(5), "{post:?}");
}

#[test]
fn mediawiki_has_hooks_actions_and_special_pages() {
    require!(Fpm, Since(80100), Extension("intl"), Extension("mbstring"));
    let site = for_frameworks(Site::default()).opcache().ini("prof.enable", 1);
    let (root, data) = (site.scratch.path().display().to_string(), site.scratch.mkdir("data", 0o777));
    let options = [format!("--confpath={root}"), format!("--dbpath={}", data.display())];
    let install = Php::with_args(["/usr/share/mediawiki/maintenance/install.php", "--dbtype=sqlite", "--scriptpath="]);
    let install = install.args(options).args(["--skins=Vector", "--pass=nobody-logs-in-here", "Notes", "admin"]);
    for_frameworks(install).bare().run().ok();
    let settings = site.scratch.read("LocalSettings.php")
        + "$wgJobRunRate = 0; $wgPingback = false; $wgDebugLogGroups = []; $wgDBerrorLog = false;
           $wgCacheDirectory = __DIR__ . '/data'; $wgHooks['BeforePageDisplay'][] = function () { work(); };";
    site.scratch.write("LocalSettings.php", settings);
    run(clean_command("chmod").args(["-R", "a+rwX", &root])).ok();
    let entry = |name| {
        let start = format!("define('MW_CONFIG_FILE', '{root}/LocalSettings.php'); chdir('/usr/share/mediawiki');");
        format!("{start} require './{name}';")
    };
    let server = site.page("index.php", &entry("index.php")).page("api.php", &entry("api.php")).fpm();
    let cases = [
        ("/index.php?title=Main_Page&action=history", "GET action=history"),
        ("/index.php?title=Special:BlankPage/ann", "GET Special:BlankPage"),
        ("/api.php?action=query&format=json", "GET /api.php?action=query"),
    ];
    cases.iter().for_each(|(path, _)| _ = server.get(path).ok());
    assert_eq!(endpoints(&server.profiles(), cases.len()), cases.map(|(_, endpoint)| endpoint));
    server.profiles().all()[0].assert_has(&["[hook] BeforePageDisplay"]);
}
