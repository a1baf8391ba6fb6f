//! Joins scripts, styles and data into a page. The sources are used as they are, so building needs no Node.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::text;

/// What every page is held to: it loads nothing, and its scripts cannot turn a string into markup or code.
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:; \
                          base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'";

const ICON: &str = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E\
                    %3Cpath fill='%23f08c33' d='M0 1h16v4H0zm0 5h11v4H0zm0 5h6v4H0z'/%3E%3C/svg%3E";

macro_rules! embed {
    ($folder:literal, $extension:literal: $($name:literal)*) => {
        &[$(include_str!(concat!("../../web/", $folder, "/", $name, $extension))),*]
    };
}

/// `packed` is what `data::pack` returns.
pub fn report_page(title: &str, packed: &[u8]) -> String {
    let scripts = embed!("src", ".js":
        "dom" "format" "theme" "widgets" "drag" "boxes" "box-canvas" "names" "requests" "search" "state" "data" "costs"
        "owners" "relations" "app" "graphs" "strip" "tiles" "findings" "summary" "functions" "source" "details"
        "controls" "report" "start-report");
    page(title, POLICY, embed!("style", ".css": "base" "widgets" "report"), scripts, &BASE64_STANDARD.encode(packed))
}

/// `listing` is JSON.
pub fn list_page(listing: &str) -> String {
    let policy = format!("{POLICY}; connect-src 'self'");
    let scripts = embed!("src", ".js": "dom" "format" "list");
    page("Profiles", &policy, embed!("style", ".css": "base"), scripts, &listing.replace('<', "\\u003c"))
}

/// What goes into a flame graph's SVG.
pub fn svg_style_and_script() -> (&'static str, String) {
    (include_str!("../../web/style/svg.css"), bundle(embed!("src", ".js": "search" "svg")))
}

/// `data` must hold no `<`.
fn page(title: &str, policy: &str, styles: &[&str], modules: &[&str], data: &str) -> String {
    let (title, style, script) = (text::xml(title), styles.concat(), bundle(modules));
    format!(
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title} · prof</title>
<link rel="icon" href="{ICON}">
<style>
{style}</style>
</head>
<body>
<p class="notice">Loading. This page needs JavaScript: if it stays like this, save it and open it in a browser.</p>
<script id="data" type="text/plain">{data}</script>
<script type="module">
{script}</script>
</body>
</html>
"#
    )
}

/// Makes one module of several by dropping their imports. Each must come after those that it needs while it loads,
/// and no two may declare the same name.
fn bundle(modules: &[&str]) -> String {
    let mut in_import = false;
    let mut script = String::new();
    for line in modules.iter().flat_map(|module| module.lines()) {
        if in_import || line.starts_with("import ") {
            in_import = !line.ends_with(';');
        } else {
            script.extend([line.strip_prefix("export ").unwrap_or(line), "\n"]);
        }
    }
    script
}
