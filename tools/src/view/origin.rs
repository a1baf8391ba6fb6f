//! Whose code a function is.

use prof_profile::{FunctionId, Kind};

use super::View;
use crate::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Category {
    /// The user's code and spans, and WordPress's plugins and themes.
    Application,
    /// Composer's and the system's packages, and WordPress's core.
    Vendor,
    Builtin,
    Engine,
    /// A statement or an HTTP call.
    External,
}

impl Category {
    pub const ALL: [Self; 5] = [Self::Application, Self::Vendor, Self::Builtin, Self::Engine, Self::External];

    pub fn name(self) -> &'static str {
        ["application", "vendor", "built-in", "engine", "external"][self as usize]
    }
}

impl View {
    pub fn category(&self, function: FunctionId) -> Category {
        match self.stacks[function].kind {
            Kind::Builtin => Category::Builtin,
            Kind::Engine => Category::Engine,
            Kind::Query | Kind::Http | Kind::Command | Kind::Request | Kind::Wait => Category::External,
            Kind::Context => Category::Engine,
            Kind::Holder | Kind::Type if self.stacks[function].file.is_none() => Category::Builtin,
            Kind::User | Kind::Script | Kind::View | Kind::Span | Kind::Holder | Kind::Type | Kind::Origin => {
                match self.path(function) {
                    Some(path) if library(&path).is_some() => Category::Vendor,
                    _ => Category::Application,
                }
            }
        }
    }

    /// `twig/twig`, `plugin akismet`, `theme twentyten` or `WordPress core`; `None` for other code.
    pub fn package(&self, function: FunctionId) -> Option<String> {
        let path = text::safe(&self.stacks[self.stacks[function].file?].path);
        extension(&path).or_else(|| library(&path))
    }
}

/// The WordPress plugin or theme that a file belongs to.
fn extension(path: &str) -> Option<String> {
    let (_, below) = path.split_once("/wp-content/")?;
    let mut parts = below.split('/');
    let sort = match parts.next()? {
        "plugins" | "mu-plugins" => "plugin",
        "themes" => "theme",
        _ => return None,
    };
    Some(format!("{sort} {}", parts.next()?.trim_end_matches(".php")))
}

fn library(path: &str) -> Option<String> {
    if let Some((_, below)) = path.rsplit_once("/vendor/") {
        // Composer's `vendor/composer/../twig/twig/` is resolved before PHP names a file, except inside a phar.
        let below = below.trim_start_matches("composer/../");
        return Some(match below.split('/').collect::<Vec<_>>()[..] {
            [vendor, package, _, ..] => format!("{vendor}/{package}"),
            _ => "composer".to_owned(),
        });
    }
    if let Some(below) = path.strip_prefix("/usr/share/php/") {
        return Some(match below.split('/').collect::<Vec<_>>()[..] {
            ["Symfony", "Component" | "Bridge" | "Contracts", part, _, ..] => format!("Symfony/{part}"),
            _ => below.split(['/', '.']).next().unwrap_or(below).to_owned(),
        });
    }
    let is_core = ["/wp-includes/", "/wp-admin/"].iter().any(|dir| path.contains(dir))
        || ["/wp-settings.php", "/wp-load.php", "/wp-blog-header.php"].iter().any(|file| path.ends_with(file));
    is_core.then(|| "WordPress core".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_tell_the_package() {
        for (path, package) in [
            ("/app/src/Vendor/Shop.php", None),
            ("/app/vendor/twig/twig/src/Lexer.php", Some("twig/twig")),
            ("/app/vendor/composer/ClassLoader.php", Some("composer")),
            ("phar:///bin/tool/vendor/composer/../psr/log/Log.php", Some("psr/log")),
            ("/usr/share/php/Twig/Lexer.php", Some("Twig")),
            ("/usr/share/php/Symfony/Component/Yaml/Parser.php", Some("Symfony/Yaml")),
            ("/www/wp-includes/load.php", Some("WordPress core")),
            ("/www/wp-content/plugins/hello.php", Some("plugin hello")),
            ("/www/wp-content/plugins/shop/vendor/a/b/c.php", Some("plugin shop")),
            ("/www/wp-content/themes/plain/index.php", Some("theme plain")),
        ] {
            assert_eq!(extension(path).or_else(|| library(path)).as_deref(), package, "{path}");
        }
    }
}
