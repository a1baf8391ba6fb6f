//! The PHP under test, what it offers, and the build that belongs to it.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::{clean_command, run, skip};

/// Something that not every PHP of the matrix has.
#[derive(Clone, Copy, Debug)]
pub enum Feature {
    /// A `PHP_VERSION_ID` or a later one.
    Since(u32),
    /// Built in, or in the extension directory.
    Extension(&'static str),
    Fpm,
    Apache,
    Zts,
    /// Not ZTS.
    Unthreaded,
    /// Debian's PHP, which the applications and the packages are made for.
    Debian,
    Root,
    /// A private mount namespace.
    Mounts,
    /// Root with mount and process namespaces of its own, which root in a container usually lacks.
    Namespaces,
    /// No `PROF_TEST_WRAPPER`, which changes timing, threads, signals and memory.
    Native,
    /// Not a debug build of PHP, which adds to the size of each allocation.
    Release,
    /// Not musl.
    Glibc,
}

pub struct Installation {
    pub php_config: PathBuf,
    pub binary: PathBuf,
    /// `PHP_VERSION_ID`.
    pub version: u32,
    pub zts: bool,
    pub debug: bool,
    pub extension_dir: PathBuf,
    pub fpm: Option<PathBuf>,
    pub apache_module: Option<PathBuf>,
    /// `libphp.so`.
    pub embed: Option<PathBuf>,
    /// The extensions compiled into the command-line binary, in lower case.
    built_in: Vec<String>,
    /// Debian's PHP, on which no test may be skipped.
    pub is_reference: bool,
}

pub fn installation() -> &'static Installation {
    static FOUND: LazyLock<Installation> = LazyLock::new(Installation::find);
    &FOUND
}

/// The root of the repository.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A file that `make` built: `prof.so`, `prof_module.so` or `prof`.
pub fn built(name: &str) -> PathBuf {
    let path = checkout().join(std::env::var_os("PROF_BUILD").unwrap_or("build".into())).join(name);
    assert!(path.exists(), "{} is missing: run `make`, or set PROF_BUILD", path.display());
    path
}

pub fn is_root() -> bool {
    prof_profile::dir::current_user() == 0
}

impl Installation {
    fn find() -> Self {
        let php_config = PathBuf::from(std::env::var_os("PHP_CONFIG").unwrap_or("php-config".into()));
        let ask = |option| run(clean_command(&php_config).arg(option)).ok().stdout.trim().to_owned();
        let (binary, prefix) = (PathBuf::from(ask("--php-binary")), PathBuf::from(ask("--prefix")));
        let code = "echo json_encode([PHP_VERSION_ID, !!PHP_ZTS, !!PHP_DEBUG, get_loaded_extensions()]);";
        let facts = run(clean_command(&binary).args(["-n", "-r", code])).ok().stdout;
        let (version, zts, debug, built_in): (u32, bool, bool, Vec<String>) = serde_json::from_str(&facts).unwrap();

        let branch = format!("{}.{}", version / 10000, version / 100 % 100);
        let first = |names: &[&str]| names.iter().map(|name| prefix.join(name)).find(|path| path.exists());
        Self {
            fpm: first(&[&format!("sbin/php-fpm{branch}"), "sbin/php-fpm"]),
            apache_module: first(&[&format!("lib/apache2/modules/libphp{branch}.so")]),
            embed: first(&[&format!("lib/libphp{branch}.so"), "lib/libphp.so"]),
            extension_dir: ask("--extension-dir").into(),
            built_in: built_in.iter().map(|name| name.to_lowercase().replace("zend ", "")).collect(),
            is_reference: prefix == Path::new("/usr") && branch == "8.2",
            php_config,
            binary,
            version,
            zts,
            debug,
        }
    }

    pub fn has(&self, feature: Feature) -> bool {
        match feature {
            Feature::Since(version) => self.version >= version,
            Feature::Extension(name) => self.is_built_in(name) || self.shared_extension(name).exists(),
            Feature::Fpm => self.fpm.is_some(),
            Feature::Apache => self.apache_module.is_some(),
            Feature::Zts => self.zts,
            Feature::Unthreaded => !self.zts,
            Feature::Debian => self.is_reference,
            Feature::Root => is_root(),
            Feature::Mounts => run(clean_command("unshare").args(["-rm", "true"])).status.success(),
            Feature::Namespaces => {
                is_root() && run(clean_command("unshare").args(["--mount", "--pid", "--fork", "true"])).status.success()
            }
            Feature::Release => !self.debug,
            Feature::Glibc => std::fs::read(&self.binary).unwrap().windows(9).any(|text| text == b"libc.so.6"),
            Feature::Native => !crate::is_wrapped(),
        }
    }

    /// Skips the test for want of a feature, or fails where the feature should be there.
    pub fn require(&self, feature: Feature) {
        if !self.has(feature) {
            let installable = matches!(feature, Feature::Extension(_) | Feature::Fpm | Feature::Apache);
            assert!(!(self.is_reference && installable), "Debian's PHP lacks {feature:?}: run scripts/setup");
            skip(&format!("{feature:?}"));
        }
    }

    /// The ini entry that loads an extension, unless it is built in.
    pub fn loader(&self, name: &str) -> Option<(String, String)> {
        let key = if matches!(name, "opcache" | "xdebug") { "zend_extension" } else { "extension" };
        (!self.is_built_in(name)).then(|| (key.into(), self.shared_extension(name).display().to_string()))
    }

    fn is_built_in(&self, name: &str) -> bool {
        self.built_in.iter().any(|known| known == name)
    }

    fn shared_extension(&self, name: &str) -> PathBuf {
        self.extension_dir.join(format!("{name}.so"))
    }
}
