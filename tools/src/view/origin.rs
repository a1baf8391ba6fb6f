//! Whose code a function is, as far as its path tells.

use prof_profile::{FunctionId, Kind, Stacks};

use super::View;
use crate::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Category {
    /// The user's code, templates and spans, and their plugins and themes.
    Application,
    /// Composer's and the system's packages, and the core of a platform such as WordPress.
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

/// The part that a file of PHP code plays.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Application,
    /// A plugin, theme, skin or module.
    Extension,
    Library,
    /// A platform's core or a framework, which runs the other code and works on its behalf.
    Framework,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    pub role: Role,
    /// `twig/twig`, `plugin akismet` or `WordPress core`; `None` for the application.
    pub package: Option<String>,
}

/// An application that is installed whole, and changed through plugins.
struct Platform {
    core: &'static str,
    /// A path that holds one of these shows where the platform's root is.
    marks: &'static [&'static str],
    /// What belongs to the core, by how its path starts below the root.
    core_paths: &'static [&'static str],
    /// The folders of its extensions, and what one of those is called.
    extensions: &'static [(&'static str, &'static str)],
}

const PLATFORMS: [Platform; 4] = [
    Platform {
        core: "WordPress core",
        marks: &["/wp-includes/", "/wp-admin/", "/wp-settings.php", "/wp-load.php", "/wp-blog-header.php"],
        core_paths: &["wp-", "index.php", "xmlrpc.php"],
        extensions: &[("/plugins/", "plugin"), ("/mu-plugins/", "plugin"), ("/themes/", "theme")],
    },
    Platform {
        core: "MediaWiki core",
        marks: &["/includes/WebStart.php", "/includes/MediaWikiServices.php", "/maintenance/doMaintenance.php"],
        core_paths: &[
            "includes/",
            "languages/",
            "maintenance/",
            "resources/",
            "index.php",
            "api.php",
            "load.php",
            "autoload.php",
        ],
        extensions: &[("/extensions/", "extension"), ("/extensions-core/", "extension"), ("/skins/", "skin")],
    },
    Platform {
        core: "DokuWiki core",
        marks: &["/doku.php", "/inc/pageutils.php"],
        core_paths: &["inc/", "lib/exe/", "bin/", "doku.php", "feed.php"],
        extensions: &[("/lib/plugins/", "plugin"), ("/lib/tpl/", "template")],
    },
    Platform {
        core: "Drupal core",
        marks: &["/core/lib/Drupal/"],
        core_paths: &["core/", "index.php"],
        extensions: &[("/modules/contrib/", "module"), ("/modules/custom/", "module"), ("/themes/custom/", "theme")],
    },
];
/// The user's, although their names are like those of WordPress's own files.
const NOT_CORE: [&str; 2] = ["wp-config", "wp-content/"];

/// The packages that are frameworks, by how their names start.
const FRAMEWORKS: &str = "composer laravel/framework illuminate/ Illuminate symfony/http-kernel Symfony/HttpKernel \
    symfony/event-dispatcher Symfony/EventDispatcher symfony/console Symfony/Console symfony/dependency-injection \
    Symfony/DependencyInjection symfony/framework-bundle symfony/runtime slim/slim Slim cakephp/cakephp yiisoft/yii2 \
    laminas/laminas-mvc laminas/laminas-stratigility magento/framework codeigniter4/framework phpunit/phpunit PHPUnit";

/// The platforms that are installed among some files.
#[derive(Default)]
pub(super) struct Layout {
    /// Each root, without a final slash, and its platform.
    roots: Vec<(String, &'static Platform)>,
}

impl Layout {
    pub fn of(stacks: &Stacks) -> Self {
        /// A profile is free to claim any number.
        const MAX_ROOTS: usize = 256;
        let mut roots: Vec<(String, &Platform)> = Vec::new();
        for path in stacks.files().iter().map(|file| String::from_utf8_lossy(&file.path)) {
            for platform in &PLATFORMS {
                let Some((root, _)) = platform.marks.iter().find_map(|mark| path.split_once(mark)) else { continue };
                let is_known = roots.iter().any(|(known, its)| known == root && its.core == platform.core);
                if !is_known && roots.len() < MAX_ROOTS {
                    roots.push((root.to_owned(), platform));
                }
            }
        }
        Self { roots }
    }

    pub fn origin(&self, path: &[u8]) -> Origin {
        let path = String::from_utf8_lossy(path);
        let named = |role, package: String| Origin { role, package: Some(text::safe(package)) };
        let below_roots =
            || self.roots.iter().filter_map(|(root, it)| Some((path.strip_prefix(root)?.strip_prefix('/')?, it)));
        let starts = |below: &str, starts: &[&str]| starts.iter().any(|start| below.starts_with(start));
        let core = below_roots().find(|(below, it)| starts(below, it.core_paths) && !starts(below, &NOT_CORE));
        if let Some((_, platform)) = core {
            return named(Role::Framework, platform.core.into());
        }
        // Extensions may lie outside the root, and may bring packages of their own.
        let own_part = path.split("/vendor/").next().unwrap_or_default();
        let in_content = own_part.find("/wp-content/").and_then(|at| extension(&own_part[at..], &PLATFORMS[0]));
        let below_root = || {
            below_roots()
                .find_map(|(below, it)| extension(&own_part[own_part.len().min(path.len() - below.len() - 1)..], it))
        };
        let elsewhere =
            || self.roots.iter().filter(|_| below_roots().next().is_none()).find_map(|(_, it)| extension(own_part, it));
        if let Some(name) = in_content.or_else(below_root).or_else(elsewhere) {
            return named(Role::Extension, name);
        }
        match library(&path) {
            Some(name) if is_framework(&name) => named(Role::Framework, name),
            Some(name) => named(Role::Library, name),
            None if path.contains("/var/cache/") && path.contains("Container") => {
                named(Role::Framework, "Symfony's container".into())
            }
            None => Origin::default(),
        }
    }
}

fn extension(path: &str, platform: &Platform) -> Option<String> {
    let found = platform.extensions.iter().filter_map(|(folder, sort)| Some((path.split_once(folder)?.1, sort)));
    let (below, sort) = found.max_by_key(|(below, _)| below.len())?;
    Some(format!("{sort} {}", below.split('/').next()?.trim_end_matches(".php")))
}

fn is_framework(package: &str) -> bool {
    FRAMEWORKS.split(' ').any(|name| package == name || name.ends_with('/') && package.starts_with(name))
}

fn library(path: &str) -> Option<String> {
    if let Some((_, below)) = path.rsplit_once("/vendor/").filter(|(above, _)| !above.ends_with("/views")) {
        // Composer's `vendor/composer/../twig/twig/` is resolved before PHP names a file, except inside a phar.
        let below = below.trim_start_matches("composer/../");
        return Some(match below.split('/').collect::<Vec<_>>()[..] {
            [vendor, package, _, ..] => format!("{vendor}/{package}"),
            _ => "composer".to_owned(),
        });
    }
    let below = path.strip_prefix("/usr/share/php/")?;
    Some(match below.split('/').collect::<Vec<_>>()[..] {
        ["Symfony", "Component" | "Bridge" | "Contracts", part, _, ..] => format!("Symfony/{part}"),
        _ => below.split(['/', '.']).next().unwrap_or(below).to_owned(),
    })
}

/// By `FileId`.
pub(super) fn of_files(stacks: &Stacks, layout: &Layout) -> Vec<Origin> {
    let mut origins = Vec::from_iter(stacks.files().iter().map(|file| layout.origin(&file.path)));
    // Without a cache, Twig evaluates a template, which PHP then names after a line of Twig's.
    let templates = stacks.functions().iter().filter(|function| function.name.starts_with(b"__TwigTemplate_"));
    templates.filter_map(|function| function.file).for_each(|file| origins[file.index()] = Origin::default());
    origins
}

impl View {
    pub fn category(&self, function: FunctionId) -> Category {
        match (self.stacks[function].kind, self.role(function)) {
            (Kind::Builtin, _) => Category::Builtin,
            (Kind::Holder | Kind::Type, _) if self.stacks[function].file.is_none() => Category::Builtin,
            (Kind::Engine | Kind::Context, _) => Category::Engine,
            (kind, _) if kind.is_external() => Category::External,
            (_, Role::Library | Role::Framework) => Category::Vendor,
            (_, Role::Application | Role::Extension) => Category::Application,
        }
    }

    /// Whether it is a function, a file or a template that is written in PHP or compiled to it.
    pub fn is_code(&self, function: FunctionId) -> bool {
        matches!(self.stacks[function].kind, Kind::User | Kind::Script | Kind::View)
    }

    pub fn role(&self, function: FunctionId) -> Role {
        self.stacks[function].file.map_or(Role::Application, |file| self.origins[file.index()].role)
    }

    /// `twig/twig`, `plugin akismet`, `theme twentyten` or `WordPress core`; `None` for other code.
    pub fn package(&self, function: FunctionId) -> Option<String> {
        self.origins[self.stacks[function].file?.index()].package.clone()
    }

    /// Whether a file, which need not be in any stack, is one that the user can change.
    pub fn is_own_path(&self, path: &[u8]) -> bool {
        matches!(self.layout.origin(path).role, Role::Application | Role::Extension)
    }
}

#[cfg(test)]
mod tests {
    use prof_profile::SourceFile;

    use super::*;

    #[test]
    fn paths_tell_the_package() {
        use Role::*;
        let cases = [
            ("/app/src/Vendor/Shop.php", Application, ""),
            ("/app/resources/views/vendor/mail/html/button.blade.php", Application, ""),
            ("/app/vendor/twig/twig/src/Lexer.php", Library, "twig/twig"),
            ("/app/vendor/composer/ClassLoader.php", Framework, "composer"),
            ("/app/vendor/laravel/framework/src/Router.php", Framework, "laravel/framework"),
            ("phar:///bin/tool/vendor/composer/../psr/log/Log.php", Library, "psr/log"),
            ("/usr/share/php/Twig/Lexer.php", Library, "Twig"),
            ("/usr/share/php/Symfony/Component/Yaml/Parser.php", Library, "Symfony/Yaml"),
            ("/www/wp-includes/load.php", Framework, "WordPress core"),
            ("/www/index.php", Framework, "WordPress core"),
            ("/www/wp-config.php", Application, ""),
            ("/www/wp-content/plugins/hello.php", Extension, "plugin hello"),
            ("/www/wp-content/plugins/shop/vendor/a/b/c.php", Extension, "plugin shop"),
            ("/www/wp-content/themes/plain/plugins/a/index.php", Extension, "theme plain"),
            ("/bedrock/web/app/plugins/shop/shop.php", Extension, "plugin shop"),
            ("/wiki/includes/WebStart.php", Framework, "MediaWiki core"),
            ("/wiki/includes/skins/Skin.php", Framework, "MediaWiki core"),
            ("/wiki/extensions/Cite/src/Cite.php", Extension, "extension Cite"),
            ("/wiki/vendor/wikimedia/less/extensions/a/Less.php", Library, "wikimedia/less"),
            ("/wiki/LocalSettings.php", Application, ""),
        ];
        let mut stacks = Stacks::default();
        cases.iter().for_each(|(path, ..)| _ = stacks.file(SourceFile { path: path.as_bytes().into(), stamp: None }));
        let layout = Layout::of(&stacks);
        for (path, role, package) in cases {
            let origin = layout.origin(path.as_bytes());
            assert_eq!((origin.role, origin.package.as_deref().unwrap_or("")), (role, package), "{path}");
        }
    }
}
