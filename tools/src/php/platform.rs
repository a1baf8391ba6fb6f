//! The processor and the C library that a program or a shared library was built for.

use std::fmt;
use std::fs::File;
use std::path::Path;

use elf::ElfStream;
use elf::abi::{DT_NEEDED, EM_AARCH64, EM_X86_64};
use elf::endian::AnyEndian;

#[derive(PartialEq)]
pub struct Platform {
    machine: u16,
    libc: &'static str,
}

impl Platform {
    /// `None` unless this is an ELF file that loads glibc or musl.
    pub fn of(path: &Path) -> Option<Self> {
        let mut file = ElfStream::<AnyEndian, _>::open_stream(File::open(path).ok()?).ok()?;
        let needed = Vec::from_iter(file.dynamic().ok()??.into_iter().filter(|entry| entry.d_tag == DT_NEEDED));
        let (_, names) = file.dynamic_symbol_table().ok()??;
        let libc = needed.iter().find_map(|entry| libc_named(names.get(entry.d_val() as usize).ok()?))?;
        Some(Self { machine: file.ehdr.e_machine, libc })
    }
}

fn libc_named(library: &str) -> Option<&'static str> {
    match library {
        "libc.so.6" => Some("glibc"),
        // Alpine has the longer name.
        _ if library == "libc.so" || library.starts_with("libc.musl-") => Some("musl"),
        _ => None,
    }
}

/// In the words of the tarballs' names.
impl fmt::Display for Platform {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.machine {
            EM_X86_64 => write!(formatter, "x86_64-{}", self.libc),
            EM_AARCH64 => write!(formatter, "aarch64-{}", self.libc),
            other => write!(formatter, "ELF machine {other}, {}", self.libc),
        }
    }
}
