//! Reads the sections, segments and symbols of a 64-bit ELF file.

use std::fs::File;
use std::ops::Range;

use object::read::elf::{Dyn, ElfFile64, ProgramHeader, Sym, SymbolTable};
use object::{CompressionFormat, LittleEndian, Object, ObjectSection, elf};

use super::bytes::Bytes;
use super::inflate::{inflate, inflate_xz};

/// A real file has one or two. The limit bounds the work that a crafted file can cause.
const MAX_CODE_SEGMENTS: usize = 64;

/// A mapped ELF file. Its headers are parsed anew for each question, which is cheap and spares the type a lifetime.
/// All addresses are link-time addresses.
#[derive(Clone, Debug)]
pub struct Elf {
    pub bytes: Bytes,
}

pub struct Section {
    pub address: u64,
    pub bytes: Bytes,
}

pub struct Segment {
    pub address: u64,
    /// The offsets of its bytes in the file.
    pub in_file: Range<u64>,
}

pub struct Symbol<'a> {
    pub name: &'a [u8],
    pub addresses: Range<u64>,
}

impl Elf {
    /// Returns `None` if the file cannot be mapped, or is not a little-endian 64-bit ELF file.
    pub fn map(file: &File) -> Option<Self> {
        let elf = Self { bytes: Bytes::map(file).ok()? };
        elf.parsed().is_some().then_some(elf)
    }

    pub fn parsed(&self) -> Option<ElfFile64<'_, LittleEndian>> {
        ElfFile64::parse(&*self.bytes).ok()
    }

    /// Returns the section, decompressed if need be. An empty section counts as missing.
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

    /// Returns the file's MiniDebugInfo: an ELF file within it, with the symbols that stripping has removed.
    pub fn mini_debug_info(&self) -> Option<Self> {
        Some(Self { bytes: Bytes::new(inflate_xz(&self.section(".gnu_debugdata")?.bytes)?) })
    }

    pub fn has_debug_information(&self) -> bool {
        self.parsed().is_some_and(|parsed| parsed.section_by_name(".debug_line").is_some())
    }

    /// Whether the file needs no shared library, and so holds its own copy of libc.
    pub fn is_statically_linked(&self) -> bool {
        let Some(parsed) = self.parsed() else { return false };
        let mut headers = parsed.elf_program_headers().iter();
        let dynamic = headers.find_map(|header| header.dynamic(LittleEndian, &*self.bytes).ok()?);
        !dynamic.unwrap_or_default().iter().any(|entry| entry.d_tag(LittleEndian) == elf::DT_NEEDED)
    }

    pub fn entry_point(&self) -> Option<u64> {
        Some(self.parsed()?.entry())
    }

    pub fn build_id(&self) -> Option<&[u8]> {
        self.parsed()?.build_id().ok()?
    }

    /// Returns the executable segments.
    pub fn code_segments(&self) -> Vec<Segment> {
        let Some(parsed) = self.parsed() else { return Vec::new() };
        let code = parsed.elf_program_headers().iter().filter(|segment| {
            segment.p_type(LittleEndian) == elf::PT_LOAD && segment.p_flags(LittleEndian) & elf::PF_X != 0
        });
        let segments = code.take(MAX_CODE_SEGMENTS).map(|header| {
            let (start, size) = header.file_range(LittleEndian);
            Segment { address: header.p_vaddr(LittleEndian), in_file: start..start.saturating_add(size) }
        });
        segments.collect()
    }

    /// Returns the offset in the file of the byte that is loaded at `address`.
    pub fn offset_of(&self, address: u64) -> Option<u64> {
        let parsed = self.parsed()?;
        let mut loaded =
            parsed.elf_program_headers().iter().filter(|header| header.p_type(LittleEndian) == elf::PT_LOAD);
        loaded.find_map(|segment| {
            let (start, size) = segment.file_range(LittleEndian);
            let within = address.checked_sub(segment.p_vaddr(LittleEndian)).filter(|&within| within < size)?;
            start.checked_add(within)
        })
    }

    /// Returns the bytes of the file that are loaded at `address`.
    pub fn bytes_at(&self, address: u64, length: u64) -> Option<&[u8]> {
        self.bytes.get(self.offset_of(address)? as usize..)?.get(..length as usize)
    }

    /// Returns the table of exported symbols, which stripping leaves, and then the full table.
    fn tables(&self) -> impl Iterator<Item = Table<'_>> {
        self.parsed().into_iter().flat_map(|parsed| [*parsed.elf_dynamic_symbol_table(), *parsed.elf_symbol_table()])
    }

    pub fn symbols(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.tables().flat_map(defined_symbols)
    }

    /// Is like `symbols`, for those that span `address`. It is far quicker, because it reads no other symbol's name.
    #[cfg(target_arch = "x86_64")]
    pub fn symbols_around(&self, address: u64) -> impl Iterator<Item = Symbol<'_>> {
        self.tables().flat_map(move |table| defined_symbols_where(table, move |addresses| addresses.contains(&address)))
    }

    pub fn exported_symbols(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.tables().take(1).flat_map(defined_symbols)
    }

    /// Returns the name of the function whose symbol spans `address`. The nearest symbol before it would be a wrong
    /// name in a stripped file.
    pub fn function_at(&self, address: u64) -> Option<&[u8]> {
        let sized = self.tables().find_map(|table| {
            let aliases = table.iter().filter(|symbol| {
                let within = address.checked_sub(symbol.st_value(LittleEndian));
                symbol.st_type() == elf::STT_FUNC && within.is_some_and(|within| within < symbol.st_size(LittleEndian))
            });
            let names = aliases.filter_map(|symbol| symbol.name(LittleEndian, table.strings()).ok());
            // A library's internal alias, such as `__open`, is less familiar than the public name.
            names.min_by_key(|name| name.starts_with(b"_"))
        });
        sized.or_else(|| self.unsized_function_at(address))
    }

    /// Functions in assembly often have symbols without a size, as most of musl's do. In the full table, such a function
    /// reaches up to the next symbol.
    fn unsized_function_at(&self, address: u64) -> Option<&[u8]> {
        /// A longer stretch is more likely to be code whose local symbols were stripped.
        const MAX_BYTES: u64 = 256;
        // A signal handler returns to the very start of a function, and its frame has the address before that.
        let last_start = address.checked_add(1)?;
        let table = *self.parsed()?.elf_symbol_table();
        let functions = table.iter().filter(|symbol| {
            let is_label = symbol.st_type() == elf::STT_NOTYPE && symbol.st_bind() == elf::STB_GLOBAL;
            let distance = last_start.checked_sub(symbol.st_value(LittleEndian));
            (symbol.st_type() == elf::STT_FUNC || is_label)
                && !symbol.is_undefined(LittleEndian)
                && distance.is_some_and(|distance| distance <= MAX_BYTES)
        });
        let nearest = functions.max_by_key(|symbol| symbol.st_value(LittleEndian))?;
        let name = nearest.name(LittleEndian, table.strings()).ok()?;
        let is_signal_return = name == b"__restore_rt" && nearest.st_value(LittleEndian) == last_start;
        (nearest.st_size(LittleEndian) == 0 || is_signal_return).then_some(name)
    }
}

type Table<'a> = SymbolTable<'a, elf::FileHeader64<LittleEndian>>;

fn defined_symbols(table: Table<'_>) -> impl Iterator<Item = Symbol<'_>> {
    defined_symbols_where(table, |_| true)
}

fn defined_symbols_where(
    table: Table<'_>,
    is_wanted: impl Fn(&Range<u64>) -> bool,
) -> impl Iterator<Item = Symbol<'_>> {
    table.iter().filter(|symbol| !symbol.is_undefined(LittleEndian)).filter_map(move |symbol| {
        let start = symbol.st_value(LittleEndian);
        let addresses = Some(start..start.checked_add(symbol.st_size(LittleEndian))?).filter(&is_wanted)?;
        Some(Symbol { name: symbol.name(LittleEndian, table.strings()).ok()?, addresses })
    })
}
