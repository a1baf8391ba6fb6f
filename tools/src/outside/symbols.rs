//! The symbols that a program or library exports, read from the process's own memory. So they are there for a stripped
//! binary, for one in a container, and for one that an upgrade has deleted.

use std::ops::Range;

use elf::abi::{DT_GNU_HASH, DT_JMPREL, DT_NULL, DT_RELA, DT_STRTAB, DT_SYMTAB, DT_VERSYM, PT_DYNAMIC, PT_LOAD};
use elf::dynamic::DynamicTable;
use elf::endian::NativeEndian;
use elf::file::{Class::ELF64, FileHeader, parse_ident};
use elf::hash::GnuHashTable;
use elf::segment::SegmentTable;
use elf::string_table::StringTable;
use elf::symbol::SymbolTable;

use super::remote::Remote;

const PAGE: usize = 4096;
/// No more of a table is read.
const MAX_TABLE: usize = 4 << 20;

pub struct Symbols {
    /// What the loader has added to the file's addresses.
    bias: usize,
    hashes: Vec<u8>,
    symbols: Vec<u8>,
    names: Vec<u8>,
}

impl Symbols {
    /// Of the 64-bit ELF file whose first page is at `base`.
    pub fn at(remote: Remote, base: usize) -> Option<Self> {
        let first_page = remote.bytes(base, PAGE).ok()?;
        let (ident, tail) = first_page.split_at_checked(elf::abi::EI_NIDENT)?;
        let header = FileHeader::parse_tail(parse_ident::<NativeEndian>(ident).ok()?, tail).ok()?;
        (header.class == ELF64).then_some(())?;
        let segments = SegmentTable::new(NativeEndian, ELF64, first_page.get(header.e_phoff as usize..)?);
        let segment = |kind| segments.iter().take(header.e_phnum.into()).find(|segment| segment.p_type == kind);
        let bias = base.wrapping_sub(segment(PT_LOAD)?.p_vaddr as usize & !(PAGE - 1));

        let dynamic = remote.bytes(bias.wrapping_add(segment(PT_DYNAMIC)?.p_vaddr as usize), PAGE).ok()?;
        let dynamic = DynamicTable::new(NativeEndian, ELF64, &dynamic);
        let start = |tag| {
            let entry = dynamic.iter().take_while(|entry| entry.d_tag != DT_NULL).find(|entry| entry.d_tag == tag)?;
            // glibc has added the bias to these, and musl has not.
            let address = entry.d_ptr() as usize;
            Some(if address < base { address.wrapping_add(bias) } else { address })
        };
        // Not every table states its length, but none reaches into the next.
        let starts = [DT_GNU_HASH, DT_SYMTAB, DT_STRTAB, DT_VERSYM, DT_RELA, DT_JMPREL].map(start);
        let table = |start: Option<usize>| {
            let lengths = starts.iter().filter_map(|&next| next?.checked_sub(start?)).filter(|&len| len > 0);
            remote.bytes(start?, lengths.fold(MAX_TABLE, usize::min)).ok()
        };
        Some(Self { bias, hashes: table(starts[0])?, symbols: table(starts[1])?, names: table(starts[2])? })
    }

    /// The addresses that a variable takes up, if this file defines it.
    pub fn find(&self, name: &str) -> Option<Range<usize>> {
        let (symbols, names) = (SymbolTable::new(NativeEndian, ELF64, &self.symbols), StringTable::new(&self.names));
        let hashes = GnuHashTable::new(NativeEndian, ELF64, &self.hashes).ok()?;
        let (_, symbol) = hashes.find(name.as_bytes(), &symbols, &names).ok()??;
        let start = self.bias.wrapping_add(symbol.st_value as usize);
        (!symbol.is_undefined()).then_some(start..start.checked_add(symbol.st_size as usize)?)
    }
}
