//! Builds the bindings in `src/zend` for the PHP that `$PHP_CONFIG` names.

use std::path::{Path, PathBuf};
use std::process::{Command, exit};
use std::{env, fs};

/// What PHP can do, and the version from which it can.
const CAPABILITIES: [(&str, u32); 18] = [
    ("php_observers", 80000),
    ("php_union_types", 80000),
    ("php_string_filenames", 80100),
    ("php_fibers", 80100),
    ("php_inner_functions", 80100),
    ("php_mutable_class_data", 80100),
    ("php_packed_zvals", 80200),
    ("php_direct_map_pointers", 80200),
    ("php_observes_builtins", 80200),
    ("php_late_observers", 80200),
    ("php_flags_called_closures", 80200),
    ("php_compile_position", 80200),
    ("php_late_fiber_cleanup", 80202),
    ("php_frameless_calls", 80400),
    ("php_lazy_objects", 80400),
    ("php_builtin_cache_slots", 80400),
    ("php_ticks_in_shutdown", 80500),
    ("php_error_backtraces", 80500),
];
const SUPPORTED: std::ops::Range<u32> = 70400..80600;

fn main() {
    let root = Path::new(&env::var_os("CARGO_MANIFEST_DIR").expect("cargo sets it")).join("../..");
    let (wrapper, shim) = (root.join("wrapper.h"), root.join("src/zend/shim.c"));
    let includes = php_config("--includes");
    let includes: Vec<&str> = includes.split_whitespace().collect();
    let config_path = Path::new(&php_config("--include-dir")).join("main/php_config.h");
    let config = fs::read_to_string(&config_path).unwrap_or_else(|cause| {
        fail(&format!("cannot read {}: {cause}. Install PHP's headers (php-dev).", config_path.display()))
    });
    println!("cargo::rerun-if-env-changed=PHP_CONFIG");
    for path in [&wrapper, &shim, &config_path] {
        println!("cargo::rerun-if-changed={}", path.display());
    }

    let version: u32 = php_config("--vernum").parse().expect("php-config prints a number");
    if !SUPPORTED.contains(&version) {
        fail(&format!("prof supports PHP 7.4 to 8.5, and php-config is for {}.", php_config("--version")));
    }
    let is_defined = |name: &str| config.lines().any(|line| line.trim() == format!("#define {name} 1"));
    let builds = [("php_zts", is_defined("ZTS")), ("php_debug", is_defined("ZEND_DEBUG"))];
    for (name, holds) in CAPABILITIES.map(|(name, since)| (name, version >= since)).into_iter().chain(builds) {
        println!("cargo::rustc-check-cfg=cfg({name})");
        if holds {
            println!("cargo::rustc-cfg={name}");
        }
    }

    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    bindgen::builder()
        .header(wrapper.to_string_lossy())
        .clang_args(&includes)
        .clang_arg("-D_GNU_SOURCE")
        .allowlist_function(
            "_?(zend|php|sapi|prof|tsrm|zval|virtual_cwd)_.*|gc_enabled|execute_(ex|internal)|display_ini_entries|_call_user_.*",
        )
        .allowlist_var("_?(ZEND|PHP|PROF|IS|E|EG|GC|MODULE|OP|HASH|Z)_.*|(zend|sapi|gc|module)_.*|.*_globals(_offset)?")
        .allowlist_type("_?(zend|sapi|php_core|php_output)_.*")
        .blocklist_function("zend_(strtod|gcvt|ecvt|fcvt|dtoa|freedtoa)")
        .derive_debug(false)
        .layout_tests(false)
        .generate_comments(false)
        .generate_cstr(true)
        .prepend_enum_name(false)
        .formatter(bindgen::Formatter::None)
        .generate()
        .unwrap_or_else(|cause| fail(&format!("cannot read PHP's headers: {cause}")))
        .write_to_file(out.join("bindings.rs"))
        .expect("cargo's output directory is writable");

    let mut compiler = cc::Build::new();
    for include in includes {
        compiler.flag(include);
    }
    compiler.include(root).define("_GNU_SOURCE", None).warnings(false).file(shim).compile("prof_shim");
}

fn php_config(option: &str) -> String {
    let program = env::var_os("PHP_CONFIG").unwrap_or_else(|| "php-config".into());
    match Command::new(&program).arg(option).output() {
        Ok(output) if output.status.success() => String::from_utf8_lossy(&output.stdout).trim().to_owned(),
        _ => fail(&format!("cannot run {}. Install php-dev, or set PHP_CONFIG to its path.", program.display())),
    }
}

fn fail(message: &str) -> ! {
    eprintln!("error: {message}");
    exit(1)
}
