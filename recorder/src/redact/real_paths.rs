//! Checks the masks against the paths of Debian's applications. The model of words has not seen DokuWiki or Laravel.

use std::collections::BTreeSet;
use std::process::Command;

/// The distinct lines that a shell command prints in an application's directory.
fn lines(directory: &str, command: &str) -> BTreeSet<String> {
    let output = Command::new("sh").args(["-c", command]).current_dir(directory).output();
    let output = output.unwrap_or_else(|cause| panic!("{directory}: {cause}. Run scripts/setup test."));
    String::from_utf8_lossy(&output.stdout).lines().map(String::from).collect()
}

/// With `--nocapture`, this prints each share.
#[test]
fn nineteen_real_paths_in_twenty_stay_whole() {
    let files =
        "find -L . -name '*.php' -o -name '*.js' -o -name '*.css' -o -name '*.png' -o -name '*.txt' | cut -c 2-";
    let sources = [
        ("wordpress", "files", files),
        ("wordpress", "admin pages", "ls *.php wp-admin/*.php wp-admin/network/*.php"),
        ("wordpress", "actions", r"grep -ohP 'function wp_ajax_\K\w+' -r wp-admin | tr _ -"),
        (
            "wordpress",
            "REST routes",
            r#"grep -ohP "rest_base\s*= '\K[\w/-]+" -r wp-includes | sed s,^,/wp-json/wp/v2/,"#,
        ),
        ("mediawiki", "files", files),
        (
            "mediawiki",
            "special pages",
            r#"grep -oP "^\t'\w+' +=> \[ '\K[A-Z][\w/]+" languages/messages/MessagesEn.php | sed s,^,/wiki/Special:,"#,
        ),
        (
            "mediawiki",
            "German special pages",
            r#"grep -oP "^\t'\w+' +=> \[ '\K[A-Z][^']+" languages/messages/MessagesDe.php | sed s,^,/wiki/Spezial:,"#,
        ),
        (
            "mediawiki",
            "API modules",
            r#"grep -ohP "^\t\t'\K[a-z]+(?=' => \[)" includes/api/ApiMain.php includes/api/ApiQuery.php"#,
        ),
        ("dokuwiki", "files", files),
        ("dokuwiki", "pages and actions", "ls inc/lang/en inc/Action lib/exe | tr A-Z a-z"),
        ("php/Illuminate", "files", files),
        (
            "php/Illuminate",
            "names as routes",
            r"grep -ohP 'public function \K[a-z]\w+' -r Auth Foundation | sed -E 's/[A-Z]/-\L&/g'",
        ),
    ];
    let mut failures = Vec::new();
    for (application, kind, command) in sources {
        let paths = lines(&format!("/usr/share/{application}"), command);
        let masked = Vec::from_iter(paths.iter().filter(|it| super::request_url(it.as_bytes(), b"") != it.as_bytes()));
        println!("{application}, {kind}: {} of {} masked", masked.len(), paths.len());
        if paths.len() < 20 || masked.len() > paths.len() / 20 {
            failures.push(format!("{application}, {kind}: {masked:?}"));
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}
