//! Sections, segments and symbols of a 64-bit ELF file.

use std::fs::File;
use std::ops::Range;

use object::read::elf::{ElfFile64, ProgramHeader, Sym};
use object::{CompressionFormat, LittleEndian, Object, ObjectSection, elf};

use super::bytes::Bytes;

/// A larger compressed section is left unread, since its header alone can claim any size.
const LARGEST_INFLATED_SECTION: u64 = 1 << 30;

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
    pub is_function: bool,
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
        } else if stored.uncompressed_size <= LARGEST_INFLATED_SECTION {
            Bytes::new(section.uncompressed_data().ok()?.into_owned())
        } else {
            return None;
        };
        Some(Section { address: section.address(), bytes })
    }

    pub fn has_debug_information(&self) -> bool {
        self.parsed().is_some_and(|parsed| parsed.section_by_name(".debug_line").is_some())
    }

    pub fn build_id(&self) -> Option<&[u8]> {
        self.parsed()?.build_id().ok()?
    }

    /// What to add to a file offset in the executable part `mapped` to get its link-time address.
    pub fn address_less_offset(&self, mapped: &Range<u64>) -> Option<u64> {
        let parsed = self.parsed()?;
        let segment = parsed.elf_program_headers().iter().find(|segment| {
            let (start, size) = segment.file_range(LittleEndian);
            segment.p_type(LittleEndian) == elf::PT_LOAD
                && segment.p_flags(LittleEndian) & elf::PF_X != 0
                && start < mapped.end
                && mapped.start < start.saturating_add(size)
        })?;
        Some(segment.p_vaddr(LittleEndian).wrapping_sub(segment.p_offset(LittleEndian)))
    }

    /// The defined symbols of both tables.
    pub fn symbols(&self) -> impl Iterator<Item = Symbol<'_>> {
        let tables = self.parsed().map(|parsed| [*parsed.elf_dynamic_symbol_table(), *parsed.elf_symbol_table()]);
        tables.into_iter().flatten().flat_map(|table| {
            table.iter().filter(|symbol| !symbol.is_undefined(LittleEndian)).filter_map(move |symbol| {
                let start = symbol.st_value(LittleEndian);
                Some(Symbol {
                    name: symbol.name(LittleEndian, table.strings()).ok()?,
                    addresses: start..start.checked_add(symbol.st_size(LittleEndian))?,
                    is_function: symbol.st_type() == elf::STT_FUNC,
                })
            })
        })
    }
}
