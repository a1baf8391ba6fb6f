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

const REPORT_MODULES: &[&str] = embed!("src", ".js":
    "dom" "format" "theme" "widgets" "drag" "boxes" "box-canvas" "names" "requests" "search" "state" "data" "costs"
    "owners" "relations" "app" "lanes" "graphs" "strip" "tiles" "findings" "summary" "functions" "source" "details" "controls"
    "report");
/// An endpoint's page is a report, so these come on top of a report's.
const SITE_MODULES: &[&str] = embed!("src", ".js": "traffic" "charts" "site" "endpoint-table" "endpoint" "overview" "sides" "compare" "list" "start-site");
const REPORT_STYLES: &[&str] = embed!("style", ".css": "base" "widgets" "report");

/// What `data::pack` returns, as a page can hold it.
pub fn as_text(packed: &[u8]) -> String {
    BASE64_STANDARD.encode(packed)
}

pub fn report_page(title: &str, packed: &[u8]) -> String {
    let modules = [REPORT_MODULES, embed!("src", ".js": "start-report")].concat();
    page(title, POLICY, REPORT_STYLES, &modules, &as_text(packed))
}

/// Only a page that a server sends may ask for more.
pub fn site_page(title: &str, json: &str, is_served: bool) -> String {
    let policy = if is_served { format!("{POLICY}; connect-src 'self'") } else { POLICY.to_owned() };
    let styles = [REPORT_STYLES, embed!("style", ".css": "site")].concat();
    page(title, &policy, &styles, &[REPORT_MODULES, SITE_MODULES].concat(), &json.replace('<', "\\u003c"))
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
