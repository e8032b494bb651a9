//! Sections, segments and symbols of a 64-bit ELF file.

use std::fs::File;
use std::ops::Range;

use object::read::elf::{ElfFile64, ProgramHeader, Sym, SymbolTable};
use object::{CompressionFormat, LittleEndian, Object, ObjectSection, elf};

use super::inflate::inflate;
use crate::stack::symbols::bytes::Bytes;

const MOST_CODE_SEGMENTS: usize = 64;

#[derive(Clone, Debug)]
pub struct Elf {
    pub bytes: Bytes,
}

pub struct Section {
    pub address: u64,
    pub bytes: Bytes,
}

pub struct Symbol<'a> {
    pub name: &'a [u8],
    pub addresses: Range<u64>,
}

impl Elf {
    pub fn map(file: &File) -> Option<Self> {
        let elf = Self { bytes: Bytes::map(file).ok()? };
        elf.parsed().is_some().then_some(elf)
    }

    pub fn parsed(&self) -> Option<ElfFile64<'_, LittleEndian>> {
        ElfFile64::parse(&*self.bytes).ok()
    }

    /// Decompressed if need be.
    pub fn section(&self, name: &str) -> Option<Section> {
        let parsed = self.parsed()?;
        let section = parsed.section_by_name(name)?;
        let stored = section.compressed_file_range().ok().filter(|stored| stored.compressed_size > 0)?;
        let bytes = if stored.format == CompressionFormat::None {
            self.bytes.slice(stored.offset, stored.compressed_size)?
        } else {
            Bytes::new(inflate(section.compressed_data().ok()?)?)
        };
        Some(Section { address: section.address(), bytes })
    }

    pub fn has_debug_information(&self) -> bool {
        self.parsed().is_some_and(|parsed| parsed.section_by_name(".debug_line").is_some())
    }

    pub fn build_id(&self) -> Option<&[u8]> {
        self.parsed()?.build_id().ok()?
    }

    /// The executable segments, as their link-time address and their place in the file.
    pub fn code_segments(&self) -> Vec<(u64, Range<u64>)> {
        let Some(parsed) = self.parsed() else { return Vec::new() };
        let code = parsed.elf_program_headers().iter().filter(|segment| {
            segment.p_type(LittleEndian) == elf::PT_LOAD && segment.p_flags(LittleEndian) & elf::PF_X != 0
        });
        let place = |(start, size): (u64, u64)| start..start.saturating_add(size);
        code.take(MOST_CODE_SEGMENTS).map(|it| (it.p_vaddr(LittleEndian), place(it.file_range(LittleEndian)))).collect()
    }

    /// The file offset of a link-time address.
    pub fn offset_of(&self, address: u64) -> Option<u64> {
        let parsed = self.parsed()?;
        let mut loaded = parsed.elf_program_headers().iter().filter(|it| it.p_type(LittleEndian) == elf::PT_LOAD);
        loaded.find_map(|segment| {
            let (start, size) = segment.file_range(LittleEndian);
            start.checked_add(address.checked_sub(segment.p_vaddr(LittleEndian)).filter(|&within| within < size)?)
        })
    }

    /// What the file holds for a link-time address.
    pub fn bytes_at(&self, address: u64, length: u64) -> Option<&[u8]> {
        self.bytes.get(self.offset_of(address)? as usize..)?.get(..length as usize)
    }

    /// The table of exports, which stripping leaves, and then the full one.
    fn tables(&self) -> impl Iterator<Item = Table<'_>> {
        self.parsed().into_iter().flat_map(|parsed| [*parsed.elf_dynamic_symbol_table(), *parsed.elf_symbol_table()])
    }

    pub fn symbols(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.tables().flat_map(defined_symbols)
    }

    pub fn exported_symbols(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.tables().take(1).flat_map(defined_symbols)
    }

    /// Only a symbol that spans the address counts: the nearest one before it would be a wrong name.
    pub fn function_at(&self, address: u64) -> Option<&[u8]> {
        self.tables().find_map(|table| {
            let aliases = table.iter().filter(|symbol| {
                let within = address.checked_sub(symbol.st_value(LittleEndian));
                symbol.st_type() == elf::STT_FUNC && within.is_some_and(|within| within < symbol.st_size(LittleEndian))
            });
            let names = aliases.filter_map(|symbol| symbol.name(LittleEndian, table.strings()).ok());
            names.min_by_key(|name| name.starts_with(b"_"))
        })
    }
}

type Table<'a> = SymbolTable<'a, elf::FileHeader64<LittleEndian>>;

fn defined_symbols(table: Table<'_>) -> impl Iterator<Item = Symbol<'_>> {
    table.iter().filter(|symbol| !symbol.is_undefined(LittleEndian)).filter_map(move |symbol| {
        let start = symbol.st_value(LittleEndian);
        let addresses = start..start.checked_add(symbol.st_size(LittleEndian))?;
        Some(Symbol { name: symbol.name(LittleEndian, table.strings()).ok()?, addresses })
    })
}
