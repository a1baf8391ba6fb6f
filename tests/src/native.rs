//! The C programs in `tests/c`, compiled for the PHP under test.

use std::path::PathBuf;

use crate::{Scratch, checkout, clean_command, installation, run};

impl Scratch {
    /// Compiles `tests/c/<name>.c` into a program here.
    pub fn program(&self, name: &str, flags: &[&str]) -> PathBuf {
        let includes = run(clean_command(&installation().php_config).arg("--includes")).ok().stdout;
        let (source, output) = (checkout().join(format!("tests/c/{name}.c")), self.join(name));
        let mut cc = clean_command(std::env::var_os("PROF_TEST_CC").unwrap_or("cc".into()));
        cc.args(["-g", "-Wall", "-D_GNU_SOURCE="]).args(includes.replace("-I", "-isystem").split_whitespace());
        run(cc.arg(source).args(flags).arg("-o").arg(&output)).ok();
        output
    }

    /// Compiles `tests/c/<name>.c` into a shared library here.
    pub fn library(&self, name: &str) -> PathBuf {
        self.program(name, &["-shared", "-fPIC"])
    }
}
